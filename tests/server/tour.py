"""One tenant's visit to every route, in an order in which each succeeds.

What the responses hold is for each family's own tests.
"""

from tests.server.flows import (
    after,
    calling,
    delegating,
    exchange,
    history,
    message,
    new_agent,
    new_session,
    until,
)
from tests.support.provider import Call, Stream
from tests.support.receiver import SECRET

SKILL = [("review/SKILL.md", b"---\nname: review\ndescription: Reviews.\n---\nLook closely.")]


def with_the_sdk(client, provider, closed):
    _sessions(client, provider)
    _resources(client, closed)
    _agents(client)
    _environments(client.beta.environments)
    _work(client)
    _deployments(client, provider)
    _skills(client.beta.skills)
    _memory_stores(client.beta.memory_stores)
    _vaults(client.beta.vaults, closed)
    _dreams(client, provider)


def _sessions(client, provider):
    provider.script(delegating("clerk", lambda request: "Done."))
    sessions, threads = client.beta.sessions, client.beta.sessions.threads
    session = new_session(client, "office")
    exchange(client, session, "Go")
    history(client, session)
    _, member = threads.list(session.id)
    threads.retrieve(member.id, session_id=session.id)
    threads.events.list(member.id, session_id=session.id)
    with threads.events.stream(member.id, session_id=session.id, **after(0)) as stream:
        until(stream, "agent.message")
    threads.archive(member.id, session_id=session.id)
    sessions.update(session.id, title="Toured")
    sessions.retrieve(session.id)
    sessions.list()
    sessions.archive(session.id)
    sessions.delete(session.id)


def _resources(client, closed):
    files, resources = client.beta.files, client.beta.sessions.resources
    file = files.upload(file=("a.txt", b"A"))
    repository = {"type": "github_repository", "url": f"{closed}r", "authorization_token": "old"}
    session = new_session(client, resources=[repository]).id
    added = resources.add(session, type="file", file_id=file.id)
    first, _ = resources.list(session)
    resources.update(first.id, session_id=session, authorization_token="new")
    resources.retrieve(added.id, session_id=session)
    resources.delete(added.id, session_id=session)
    files.list()
    files.retrieve_metadata(file.id)
    files.download(file.id)
    files.delete(file.id)


def _agents(client):
    agents, id = client.beta.agents, new_agent(client).id
    agents.update(id, name="Toured")
    agents.retrieve(id)
    agents.versions.list(id)
    agents.list()
    agents.archive(id)


def _environments(environments):
    id = environments.create(name="New").id
    environments.update(id, name="Toured")
    environments.retrieve(id)
    environments.list()
    environments.archive(id)
    environments.delete(id)


def _work(client):
    id = client.beta.environments.create(name="Ours", config={"type": "self_hosted"}).id
    new_session(client, environment_id=id)
    work = client.beta.environments.work
    item = work.poll(id).id
    work.ack(item, environment_id=id)
    work.heartbeat(item, environment_id=id)
    work.update(item, environment_id=id, metadata={"toured": "yes"})
    work.retrieve(item, environment_id=id)
    work.list(id)
    work.stats(id)
    work.stop(item, environment_id=id, force=True)


def _deployments(client, provider):
    provider.script(lambda request: "Done.")
    deployments, fields = client.beta.deployments, {"name": "New", "environment_id": "default"}
    id = deployments.create(agent="clerk", initial_events=[message("Go")], **fields).id
    deployments.update(id, name="Toured")
    deployments.pause(id)
    deployments.unpause(id)
    run = deployments.run(id)
    with client.beta.sessions.events.stream(run.session_id, **after(0)) as stream:
        until(stream)
    client.beta.deployment_runs.retrieve(run.id)
    client.beta.deployment_runs.list()
    deployments.retrieve(id)
    deployments.list()
    deployments.archive(id)


def _skills(skills):
    id = skills.create(files=SKILL).id
    version = skills.versions.create(id, files=SKILL).id
    skills.versions.retrieve(version, skill_id=id)
    skills.versions.download(version, skill_id=id)
    skills.versions.list(id)
    skills.versions.delete(version, skill_id=id)
    skills.retrieve(id)
    skills.list()
    skills.delete(id)


def _memory_stores(stores):
    id = stores.create(name="new").id
    memory = stores.memories.create(id, path="/a", content="Old")
    stores.memories.update(memory.id, memory_store_id=id, content="New")
    stores.memories.retrieve(memory.id, memory_store_id=id)
    stores.memories.list(id)
    stores.memory_versions.retrieve(memory.memory_version_id, memory_store_id=id)
    stores.memory_versions.redact(memory.memory_version_id, memory_store_id=id)
    stores.memories.delete(memory.id, memory_store_id=id)
    stores.memory_versions.list(id)
    stores.update(id, name="toured")
    stores.retrieve(id)
    stores.list()
    stores.archive(id)
    stores.delete(id)


def _vaults(vaults, closed):
    id, credentials = vaults.create(display_name="New").id, vaults.credentials
    auth = {"type": "mcp_oauth", "mcp_server_url": closed, "access_token": "hush"}
    credential = credentials.create(id, auth=auth).id
    credentials.update(credential, vault_id=id, display_name="Toured")
    credentials.mcp_oauth_validate(credential, vault_id=id)
    credentials.retrieve(credential, vault_id=id)
    credentials.list(id)
    credentials.archive(credential, vault_id=id)
    credentials.delete(credential, vault_id=id)
    vaults.update(id, display_name="Toured")
    vaults.retrieve(id)
    vaults.list()
    vaults.archive(id)
    vaults.delete(id)


def _dreams(client, provider):
    provider.script(lambda _: Stream("Slow", end="stall"))
    dreams, store = client.beta.dreams, client.beta.memory_stores.create(name="notes")
    inputs = [
        {"type": "memory_store", "memory_store_id": store.id},
        {"type": "sessions", "session_ids": [new_session(client).id]},
    ]
    id = dreams.create(inputs=inputs, model="default").id
    assert provider.stalled.wait(60)
    provider.stalled.clear()
    dreams.retrieve(id)
    dreams.list()
    dreams.cancel(id)
    dreams.archive(id)


def with_plain_http(http, client, provider):
    """The routes that the SDK does not know."""
    provider.script(
        calling(Call("book", {"city": "A"}), Call("book", {"city": "B"}), Call("ask_user"))
    )
    session = new_session(client, "clerk")
    own = f"/v1/retinue/sessions/{session.id}"
    first, second, third = exchange(client, session, "Go")[-1].stop_reason.event_ids
    for path in ("/metrics", "/openapi.json", "/v1/retinue/sessions", "/v1/retinue/tickets", own):
        http.get(path)
    for part in ("manifest", "events", "tickets"):
        http.get(f"{own}/{part}")
    with http.stream("GET", f"{own}/events/stream"):
        pass
    turn = f"{own}/turns/{http.get(f'{own}/turns').json()['data'][0]['id']}"
    http.get(turn)
    provider.script(Stream("Slow", end="stall"))
    http.post(f"{own}/tickets/{first}/approve")
    http.post(f"{own}/tickets/{second}/deny")
    http.post(f"{own}/tickets/{third}/result", json={"content": "Yes."})
    assert provider.stalled.wait(60)
    http.post(f"{turn}/steer", json={"instruction": "Hurry.", "delivery": "after_current"})
    http.post(f"{turn}/interrupt")
    http.get(f"{turn}/requests")
    provider.script(lambda _: Stream("Slow", end="stall"))
    again = http.post(f"{turn}/retry").json()["id"]
    http.post(f"{own}/turns/{again}/interrupt")
    http.post(f"{turn}/rewind")
    http.post(f"{own}/turns", json={"content": "Afresh."})
    http.post(f"{own}/branch")
    hook = {"url": provider.url, "secret": SECRET, "types": ["flow.advanced"]}
    hook = f"/v1/retinue/webhooks/{http.post('/v1/retinue/webhooks', json=hook).json()['id']}"
    for path in "/v1/retinue/webhooks", hook, f"{hook}/undelivered":
        http.get(path)
    http.post(f"{hook}/resend")
    http.delete(hook)
    run = {"threadId": "thread", "runId": "run", "messages": []}
    agent = f"/v1/retinue/agents/{new_agent(client).id}"
    http.post(f"{agent}/ag-ui", json=run)
    http.post(f"{agent}/ag-ui/stop", json={"threadId": "thread"})
    http.post(f"{own}/tokens")
    provider.script(lambda _: "Hello.")
    message = {"id": "1", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}
    http.post(f"{agent}/ai-sdk", json={"id": "chat", "messages": [message]})
    http.get(f"{agent}/ai-sdk/chat/messages")
    http.get(f"{agent}/ai-sdk/chat/stream")
    http.post(f"{agent}/ai-sdk/chat/stop")
