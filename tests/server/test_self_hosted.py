"""Self-hosted environments: the queue, what its keys open, and the SDK's own worker."""

import json
import os
import signal
import subprocess
import sys
import uuid
from base64 import urlsafe_b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import anthropic
import pytest
from anthropic.types.beta.environments import BetaHeartbeatPreconditionFailedError

from tests.server.flows import (
    LOOKUP,
    TOOLSET,
    calling,
    confirmation,
    eventually,
    exchange,
    history,
    message,
    new_agent,
    new_session,
    of,
    said,
    send,
    types,
)
from tests.server.tour import SKILL
from tests.support.provider import Call
from tests.support.server import ROOT, ServerProcess

SELF_HOSTED = {"type": "self_hosted"}


@pytest.fixture
def tenant():
    return f"tenant-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def key(server, tenant):
    return server.new_key(tenant)


@pytest.fixture
def place(client):
    return client.beta.environments.create(name="Ours", config=SELF_HOSTED).id


def hosted(client, place, tools=(TOOLSET,), skills=(), **fields):
    agent = new_agent(client, tools=tools, skills=skills)
    return new_session(client, agent, environment_id=place, **fields)


def result(id, text):
    content = [{"type": "text", "text": text}]
    return {"type": "user.tool_result", "tool_use_id": id, "content": content}


def token_of(item):
    return json.loads(urlsafe_b64decode(item.secret))["sessions_token"]


@contextmanager
def worker(server, place, key, folder):
    command = [sys.executable, "-m", "tests.server.worker", place, folder]
    env = os.environ | {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_ENVIRONMENT_KEY": key}
    with subprocess.Popen(command, cwd=ROOT, env=env) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_sdks_worker_is_killed_in_a_call_and_another_takes_over(
    server, client, tenant, place, tmp_path
):
    work, key = client.beta.environments.work, server.new_key(tenant, environment=place)
    skill = {"type": "custom", "skill_id": client.beta.skills.create(files=SKILL).id}
    command = "test -e began || { echo $$ > pid; mv pid began; exec sleep 60; }; ls skills/review"
    steps = [
        Call("bash", {"command": command}),
        Call("write", {"file_path": "note", "content": "Kept."}),
        Call("read", {"file_path": "note"}),
    ]

    def script(request):
        made = len(request.of("call"))
        return steps[made] if made < len(steps) else "Done."

    server.provider.script(script)
    session = hosted(client, place, skills=[skill], initial_events=[message("Go")])
    with worker(server, place, key, tmp_path):
        eventually((tmp_path / "began").exists)
    with suppress(ProcessLookupError):
        os.kill(int((tmp_path / "began").read_text()), signal.SIGKILL)
    [item] = work.list(place)
    assert item.state == "active" and not of(history(client, session), "user.tool_result")
    work.heartbeat(item.id, environment_id=place, desired_ttl_seconds=1)  # In place of 300 s.
    with worker(server, place, key, tmp_path):
        eventually(lambda: work.retrieve(item.id, environment_id=place).state == "stopped")
        events = history(client, session)
        assert [each.name for each in of(events, "agent.tool_use")] == ["bash", "write", "read"]
        listed, _, read = (each.content[0].text for each in of(events, "user.tool_result"))
        assert "SKILL.md" in listed and "Kept." in read and said(events) == ["Done."]
        steps.append(Call("glob", {"pattern": "no*"}))
        send(client, session, message("Again"))
        eventually(lambda: len(said(history(client, session))) == 2)
    assert "note" in of(history(client, session), "user.tool_result")[-1].content[0].text
    assert len(list(work.list(place))) == 2


def test_a_call_that_asks_is_confirmed_and_then_answered(server, client, place):
    asking = {**TOOLSET, "default_config": {"permission_policy": {"type": "always_ask"}}}
    server.provider.script(calling(Call("bash", {"command": "ls"}), Call("lookup", {"word": "a"})))
    session = hosted(client, place, tools=[asking, LOOKUP])
    events = exchange(client, session, "Go")
    [use], [custom] = of(events, "agent.tool_use"), of(events, "agent.custom_tool_use")
    assert use.evaluated_permission == "ask"
    with pytest.raises(anthropic.BadRequestError):
        send(client, session, result(use.id, "Too soon"))
    send(client, session, confirmation(use.id))
    assert types(send(client, session, result(use.id, "a.txt"))) == ["user.tool_result"]
    answer = {"type": "user.custom_tool_result", "custom_tool_use_id": custom.id}
    send(client, session, answer | {"content": [{"type": "text", "text": "A"}]})
    assert eventually(lambda: said(history(client, session))) == ["a.txt | A"]


def test_a_result_that_outruns_the_driver_waits_for_it(database, provider, tmp_path):
    asking = {**TOOLSET, "default_config": {"permission_policy": {"type": "always_ask"}}}
    provider.script(calling(Call("bash", {"command": "ls"})))
    driver = ServerProcess(database, provider, tmp_path)
    with (
        ServerProcess(database, provider, tmp_path, "--no-drive", api_key="key") as front,
        front.client("key") as client,
        ThreadPoolExecutor(1) as thread,
    ):
        place = client.beta.environments.create(name="Ours", config=SELF_HOSTED).id
        session = hosted(client, place, tools=[asking])
        with driver:
            [id] = exchange(client, session, "Go")[-1].stop_reason.event_ids
        send(client, session, confirmation(id))
        patient = client.with_options(max_retries=5)
        sent = thread.submit(send, patient, session, result(id, "a.txt"))
        with driver:
            assert types(sent.result()) == ["user.tool_result"]
            assert eventually(lambda: said(history(client, session))) == ["a.txt"]


def test_an_item_is_leased_to_one_worker_at_a_time(server, client, place):
    work, at = client.beta.environments.work, {"environment_id": place}
    assert work.poll(place, block_ms=1) is None
    session = hosted(client, place)
    assert (work.stats(place).depth, work.stats(place).workers_polling) == (1, 0)
    lost = work.poll(place, anthropic_worker_id="one")
    assert (lost.data.id, work.poll(place)) == (session.id, None)
    stats = work.stats(place)
    assert (stats.depth, stats.pending, stats.workers_polling) == (0, 1, 1)
    item = work.poll(place, reclaim_older_than_ms=0)
    assert item.id == lost.id and work.ack(item.id, **at).state == "starting"
    first = work.heartbeat(item.id, expected_last_heartbeat="NO_HEARTBEAT", **at)
    with pytest.raises(BetaHeartbeatPreconditionFailedError) as moved:
        work.heartbeat(item.id, expected_last_heartbeat="NO_HEARTBEAT", **at)
    assert moved.value.details.current_state.last_heartbeat == first.last_heartbeat
    with server.client(token_of(lost)) as former:
        with pytest.raises(BetaHeartbeatPreconditionFailedError):
            former.beta.environments.work.heartbeat(item.id, **at)
        with pytest.raises(anthropic.AuthenticationError):
            former.beta.environments.work.stop(item.id, force=True, **at)
    assert work.heartbeat(
        item.id, expected_last_heartbeat=first.last_heartbeat, **at
    ).lease_extended
    assert work.update(item.id, metadata={"pod": "7"}, **at).metadata == {"pod": "7"}
    assert work.stop(item.id, **at).state == "stopping"
    assert not work.heartbeat(item.id, expected_last_heartbeat="stale", **at).lease_extended
    assert work.stop(item.id, force=True, **at).stopped_at
    with pytest.raises(anthropic.ConflictError):
        work.stop(item.id, **at)
    client.beta.sessions.delete(session.id)
    assert list(work.list(place)) == []


def test_a_call_whose_worker_has_left_queues_its_session_once(server, client, place):
    work = client.beta.environments.work
    server.provider.script(calling(Call("bash", {"command": "ls"})))
    exchange(client, hosted(client, place), "Go")
    for _ in range(2):
        work.stop(work.poll(place).id, environment_id=place, force=True)
    assert work.poll(place) is None


def test_a_workers_keys_open_only_its_work(server, client, tenant, place):
    beta, other = client.beta, client.beta.environments.create(name="B", config=SELF_HOSTED).id
    used, unused = (beta.skills.create(files=SKILL).id for _ in range(2))
    writable, readable, apart = (beta.memory_stores.create(name=n).id for n in "abc")
    stores = [
        {"type": "memory_store", "memory_store_id": writable},
        {"type": "memory_store", "memory_store_id": readable, "access": "read_only"},
    ]
    own = hosted(client, place, skills=[{"type": "custom", "skill_id": used}], resources=stores).id
    neighbour, stranger = hosted(client, place).id, hosted(client, other).id
    key = server.new_key(tenant, environment=place)
    with server.client(key) as poller:
        item = poller.beta.environments.work.poll(place)
    queue, memory = f"/v1/environments/{place}/work", {"path": "/a", "content": "A"}
    expected = [  # for the environment's key, and for the item's token
        (f"{queue}/stats", None, 200, 403),
        (f"{queue}/{item.id}", None, 200, 200),
        (f"/v1/environments/{other}/work/poll", None, 403, 403),
        (f"/v1/sessions/{own}/events", None, 200, 200),
        (f"/v1/sessions/{neighbour}", None, 200, 403),
        (f"/v1/sessions/{stranger}", None, 403, 403),
        (f"/v1/sessions/{own}", {"title": "Mine"}, 403, 403),
        (f"/v1/sessions/{own}/events", {"events": [message("Hi")]}, 403, 403),
        (f"/v1/skills/{used}/versions/latest", None, 200, 200),
        (f"/v1/skills/{unused}/versions/latest", None, 403, 403),
        (f"/v1/memory_stores/{writable}/memories", memory, 403, 200),
        (f"/v1/memory_stores/{readable}/memories", None, 403, 200),
        (f"/v1/memory_stores/{readable}/memories", memory, 403, 403),
        (f"/v1/memory_stores/{apart}/memories", None, 403, 403),
        *((path, None, 403, 403) for path in ("/v1/agents", "/v1/retinue/sessions", "/metrics")),
    ]
    with server.http(key) as by_key, server.http(token_of(item)) as by_token:
        for path, body, *statuses in expected:
            method = "POST" if body else "GET"
            got = [each.request(method, path, json=body).status_code for each in (by_key, by_token)]
            assert got == statuses, (method, path)

        async def revoke(keys):
            await keys.revoke((await keys.find(key)).id)

        server.with_keys(revoke)
        for each in by_key, by_token:
            assert each.get(f"{queue}/{item.id}").status_code == 401


@pytest.mark.sqlite
def test_what_a_worker_could_not_have_is_refused(server, client, place):
    file = {"type": "file", "file_id": client.beta.files.upload(file=("a.txt", b"A")).id}
    for attempt, why in (
        (lambda: hosted(client, place, resources=[file]), "cannot mount a file"),
        (lambda: client.beta.sessions.resources.add(hosted(client, place).id, **file), "mount"),
        (lambda: new_session(client, "clerk", environment_id=place), "server's file"),
        (lambda: send(client, new_session(client), result("call", "A")), "self_hosted"),
    ):
        with pytest.raises(anthropic.BadRequestError, match=why):
            attempt()


def test_a_message_sent_with_a_sessions_token_queues_it_too(server, client, http, place):
    work, session = client.beta.environments.work, hosted(client, place)
    work.stop(work.poll(place).id, environment_id=place)
    token = http.post(f"/v1/retinue/sessions/{session.id}/tokens", json={}).json()["token"]
    server.provider.script("Hello.")
    with server.client(token) as browser:
        exchange(browser, session, "Hi")
    assert work.poll(place).data.id == session.id


@pytest.mark.sqlite
def test_a_worker_cannot_read_a_file_by_naming_it_in_a_result(server, client, tenant, place):
    file = client.beta.files.upload(file=("a.txt", b"Private", "text/plain"))
    server.provider.script(Call("bash", {"command": "ls"}), "Done.")
    session = hosted(client, place)
    [use] = of(exchange(client, session, "Go"), "agent.tool_use")
    named = {"type": "document", "source": {"type": "file", "file_id": file.id}}
    key = server.new_key(tenant, environment=place)
    with server.client(key) as poller:
        token = token_of(poller.beta.environments.work.poll(place))
    for secret in key, token:
        with server.client(secret) as sender, pytest.raises(anthropic.PermissionDeniedError):
            send(sender, session, result(use.id, "") | {"content": [named]})
    assert not of(history(client, session), "user.tool_result")
