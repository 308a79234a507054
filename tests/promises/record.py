"""`python -m tests.promises.record NAME` stores a database of each engine under `stored/`.

Each archive has the database, its folder, and what the library and the server read from it.
"""

import asyncio
import io
import json
import lzma
import os
import subprocess
import sys
import tarfile
import tempfile
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai.exceptions import ModelHTTPError

from retinue import (
    App,
    AppClosed,
    Budget,
    Expert,
    File,
    Image,
    Listener,
    Memory,
    Repository,
    Sandbox,
    Secret,
    Skill,
    TurnFailed,
    tool,
    workspace_tools,
)
from retinue.app.edge import wiring_of
from retinue.core.commands import SaveWorkspace
from retinue.core.facts import Snapshot
from retinue.testing import Crash, ScriptedModel, call
from tests.promises import cast
from tests.promises.reading import read_library
from tests.server import flows
from tests.support import postgres
from tests.support.files import picture
from tests.support.provider import Call, Provider, Stream
from tests.support.server import MODEL, ServerProcess
from tests.workspace import servers

STORED = Path(__file__).with_name("stored")


async def say(session, content, **options):
    return await (await session.prompt(content, **options)).result()


async def awaiting(session, prompt, **options):
    turn = await session.prompt(prompt, **options)
    assert await turn.settled() == "awaiting"
    return turn


async def stock(app, scratch):
    skill = scratch / "travel"
    skill.mkdir()
    (skill / "SKILL.md").write_text("---\nname: travel\ndescription: How we travel\n---\nBy train.")
    notes = await app.memories.create("notes", description="What we learned")
    entry = await app.memories.write(notes.id, "rome.md", "Hot.")
    await app.memories.write(notes.id, "rome.md", "Hot in August.", version=entry.version)
    guide = await app.files.add("Città\0\n".encode(), name="guide.txt")
    return Skill((await app.skills.add(skill)).id), [File(guide.id), Memory(notes.id)]


async def work_as_a_team(app, scratch):
    skill, inputs = await stock(app, scratch)
    token = await app.credentials.add("git", "a-token")
    session = await app.create_session(
        cast.office(skill), session_id="team", inputs=inputs, metadata={"user": "Zoë"}
    )
    await session.set_budget(Budget(tokens=10**6))
    servers.commit(scratch / "maps", italy="Rome")
    with servers.serve(servers.git_backend(scratch, "a-token")) as git:
        await session.attach(Repository(f"{git.url}/maps", credential=token.id))
        turn = await awaiting(session, "spawn Rome", request_id="first")
    await session.approve((await session.list_tickets())[0].id, by="ops")
    await turn.result()
    await session.detach("maps")
    with suppress(TurnFailed):
        await say(session, "fail")
    await awaiting(session, "spawn Oslo")
    await (await session.branch()).close()


async def steer(app):
    session = await app.create_session(cast.office(), session_id="steered")
    turn = await awaiting(session, "spawn Bern")
    await turn.steer("Hurry.", delivery="after_current")
    await turn.interrupt()
    session = await app.create_session(cast.coder, session_id="coder")
    for ending in "approve", "interrupt":
        turn = await awaiting(session, "!write notes.txt")
        await turn.steer("Hurry.", delivery="after_current")
        [ticket] = await session.list_tickets()
        await (session.approve(ticket.id) if ending == "approve" else turn.interrupt())
        await turn.settled()


async def work_alone(app):
    await say(await app.create_session(cast.reader), ["word " * 4000, Image(b"PNG", "image/png")])
    await app.run(cast.counter, "Count.")
    await app.run(cast.caller, "Echo.")
    await app.delete_session((await app.create_session(cast.reader, session_id="deleted")).id)


async def take_control(app):
    session = await app.open_session(cast.support, "customer-7", retention=timedelta(days=36_500))
    await session.update(title="A refund", metadata={"tier": "gold"})
    turn = await awaiting(session, "Card 77", context={"channel": "web"})
    [ticket] = await session.list_tickets()
    await session.prompt("Hurry.", on_busy="steer", request_id="hurry")
    await session.approve(ticket.id, arguments={"city": "Oslo"})
    await turn.settled()
    await turn.interrupt()
    await (again := await turn.retry()).settled()
    await again.interrupt()
    await session.rewind(before=again)


async def automate(app):
    """A flow that waits, its schedule, and a listener that is behind."""
    await wiring_of(app).notifier.add([Listener("crm", cast.refuse, types=["ticket.opened"])])
    await app.schedules.set("yearly", cast.errand, "Rome", cron="0 3 1 1 *", timezone="Europe/Oslo")
    run = await app.schedules.run_now("yearly")
    turn = await (await app.get_session(run.session_id)).get_turn(run.turn_id)
    assert await turn.settled() == "awaiting"
    await app.schedules.pause("yearly")


async def compute(app):
    """A lasting shell, and a host that it may not reach."""
    token = await app.credentials.add("api", "a-token")
    secret = Secret("TOKEN", token.id, hosts=["api.example"])
    environment = Sandbox(allow_hosts=["api.example"], secrets=[secret], memory="1G")
    model = ScriptedModel(call("bash", command="curl -s other.example"), "Refused.")
    shell = Expert("shell", model=model, tools=workspace_tools("bash", persistent=True))
    await say(await app.create_session(shell, environment=environment), "Go.")


def daring(effect):
    @tool(idempotent=True)
    async def risky() -> str:
        effect()
        return "Survived."

    return Expert("daring", model=ScriptedModel(call("risky"), "Done."), tools=[risky])


async def suffer(database):
    """An outage, a refusal, and a call that two processes die in."""
    faults = iter(
        [ModelHTTPError(503, "scripted"), ModelHTTPError(400, "scripted", "A bad image.")]
    )

    def fussy(request):
        if fault := next(faults, None):
            raise fault
        return "Seen."

    async with App(database) as app:
        photo = Image(picture(), "image/png")
        await app.run(Expert("fussy", model=ScriptedModel(fussy)), ["See.", photo])
    for attempt in range(3):
        async with App(database, on_restart="continue", heartbeat_timeout=1) as app:
            crashed = Crash(app)

            expert = daring(crashed.now if attempt < 2 else lambda: None)
            with suppress(AppClosed):
                await say(await app.open_session(expert, "daring"), "Go.", request_id="go")


async def crash(database, session_id):
    """It leaves a turn running."""
    async with App(database, on_restart="continue", heartbeat_timeout=1) as app:
        crashed = Crash(app)
        doomed = Expert("reader", model=ScriptedModel(lambda _: crashed.now() or "Lost."))
        session = await app.create_session(doomed, session_id=session_id)
        await session.prompt("Go on.")
        await crashed.wait()


async def name_a_snapshot(app):
    """Only the fact, since these databases have no storage."""
    session = await app.create_session(cast.reader, session_id="snapshot")
    live = await wiring_of(app).engine.session(session.id)
    await live.commit(SaveWorkspace(Snapshot("1-0123456789abcdef", "0" * 64)))


async def use_the_library(database, scratch):
    await crash(database, "recovered")
    async with App(database, heartbeat_timeout=1) as app:
        [turn] = await (await app.resume_session(cast.reader, "recovered")).list_turns()
        await turn.result()
        await work_as_a_team(app, scratch)
        await steer(app)
        await work_alone(app)
        await take_control(app)
        await automate(app)
        await compute(app)
        await name_a_snapshot(app)
    await suffer(database)
    await crash(database, "crashed")


def work_to_a_rubric(server, client):
    """With an advisor, async tools and a pause at the budget, and then a dream of it all."""
    verdict = json.dumps({"explanation": "It rhymes.", "result": "satisfied"})
    dear = Stream("Ask.", input_tokens=10**5)
    server.provider.script(Call("advisor"), dear, Call("lookup"), "Soon.", "Moon, June.", verdict)
    roster = {"type": "coordinator", "agents": [{"type": "advisor", "model": MODEL}]}
    budget = {"type": "limit", "max_list_cost": {"amount": "1", "currency": "USD"}}
    poet = flows.new_agent(client, "Poet", multiagent=roster)
    session = flows.new_session(client, poet, budget=budget, async_tools={"type": "enabled"})
    sessions, rubric = client.beta.sessions, {"type": "text", "content": "It rhymes."}
    sessions.update(session.id, agent={"tools": [flows.LOOKUP]})
    outcome = {"type": "user.define_outcome", "description": "A poem", "rubric": rubric}
    flows.exchange(client, session, outcome)
    with sessions.events.stream(session.id) as stream:
        sessions.update(session.id, budget=None)
        [lookup] = flows.until(stream)[-1].stop_reason.event_ids
    flows.exchange(client, session, "Any news?")
    flows.exchange(client, session, flows.tool_result(lookup, "June"))
    server.provider.script("Nothing new.")
    store = {"memory_store_id": client.beta.memory_stores.create(name="verse").id}
    dream = client.beta.dreams.create(
        inputs=[
            {"type": "memory_store", **store},
            {"type": "sessions", "session_ids": [session.id]},
        ],
        model=MODEL,
        output_behavior={"type": "update_existing", **store},
    )
    flows.eventually(lambda: client.beta.dreams.retrieve(dream.id).ended_at)
    return [f"/v1/sessions/{session.id}/events", f"/v1/dreams/{dream.id}"]


def deploy(server, client):
    """A deployment whose run mounts a file, and work that waits for a self-hosted worker."""
    server.provider.script("Reported.", Call("bash", {"command": "ls"}))
    beta = client.beta
    deployment = beta.deployments.create(
        agent=flows.new_agent(client, "Reporter").id,
        name="Report",
        environment_id="default",
        initial_events=[flows.message("Report")],
        resources=[{"type": "file", "file_id": beta.files.upload(file=("a.csv", b"A")).id}],
    )
    reporting = beta.sessions.retrieve(beta.deployments.run(deployment.id).session_id)
    flows.eventually(lambda: flows.said(flows.history(client, reporting)))
    ours = beta.environments.create(name="Ours", config={"type": "self_hosted"})
    builder = flows.new_agent(client, "Builder", tools=[flows.TOOLSET])
    flows.exchange(client, flows.new_session(client, builder, environment_id=ours.id), "Build")
    flows.eventually(lambda: list(beta.environments.work.list(ours.id)))
    return [
        f"/v1/deployments/{deployment.id}",
        "/v1/deployment_runs",
        f"/v1/sessions/{reporting.id}/resources",
        f"/v1/environments/{ours.id}/work",
    ]


def use_the_server(server):
    """Gives the paths that read what it made."""
    server.provider.script(flows.delegating("Writer", lambda request: "Done."))
    client = server.client(cast.API_KEY)
    beta = client.beta
    writer = flows.new_agent(client, "Writer", tools=[flows.LOOKUP])
    roster = {"type": "coordinator", "agents": [writer.id]}
    editor = flows.new_agent(client, "Editor", system="Delegate.", multiagent=roster)
    beta.agents.update(editor.id, version=1, description="Runs the desk")
    vault = beta.vaults.create(display_name="Desk")
    auth = {"type": "static_bearer", "mcp_server_url": "https://mcp.example/", "token": "a-token"}
    beta.vaults.credentials.create(vault.id, auth=auth)
    environment = beta.environments.create(name="Desk")
    session = flows.new_session(client, editor, environment_id=environment.id, title="News")
    system = {"type": "system.message", "content": [{"type": "text", "text": "Be kind."}]}
    flows.exchange(client, session, "Go", system)
    _, member = beta.sessions.threads.list(session.id)
    beta.sessions.threads.archive(member.id, session_id=session.id)
    front_end = {
        "threadId": "page",
        "runId": "first",
        "messages": [{"id": "hello", "role": "user", "content": "Hello"}],
        "tools": [{"name": "blink", "description": "Blink.", "parameters": {"type": "object"}}],
    }
    route = f"/v1/retinue/agents/{writer.id}/ag-ui"
    server.http(cast.API_KEY).post(route, json=front_end).raise_for_status()
    return [
        *work_to_a_rubric(server, client),
        *deploy(server, client),
        *(f"/v1/agents/{agent.id}/versions" for agent in (writer, editor)),
        f"/v1/environments/{environment.id}",
        f"/v1/vaults/{vault.id}/credentials",
        *(f"/v1/sessions/{session.id}/{part}" for part in ("events", "threads")),
    ]


async def read(database):
    async with App(database, drive=False) as app:
        return await read_library(app)


def fill(database, folder, scratch):
    settings = {"api_key": cast.API_KEY, "secret_key": cast.SECRET_KEY}
    with (
        Provider() as provider,
        ServerProcess(database, provider, scratch, **settings) as server,
    ):
        paths = use_the_server(server)
        http = server.http(cast.API_KEY)
        served = {path: http.get(path).raise_for_status().json() for path in paths}
        key = server.new_key("default")
    asyncio.run(use_the_library(database, scratch))
    found = {"library": asyncio.run(read(database)), "server": served, "key": key}
    (folder / "read.json").write_text(json.dumps(found, indent=1))


def on_sqlite(folder, scratch):
    fill(str(folder / "retinue.db"), folder, scratch)


def on_postgres(folder, scratch):
    os.environ["XDG_DATA_HOME"] = str(folder)
    with postgres.Server() as server:
        url = server.url(server.create())
        fill(url, folder, scratch)
        dump = [postgres.programs() / "pg_dump", "--no-owner", "--file", folder / "dump.sql", url]
        subprocess.run(dump, check=True)


def record(archive, on_engine):
    with tempfile.TemporaryDirectory() as temporary:
        folder, scratch = Path(temporary, "data"), Path(temporary, "scratch")
        folder.mkdir()
        scratch.mkdir()
        on_engine(folder, scratch)
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as tar:
            tar.add(folder, ".", filter=lambda entry: entry.replace(uname="", gname="", deep=False))
    for local in temporary, sys.prefix, cast.TESTS:
        assert os.fsencode(local) not in packed.getvalue(), f"{local} would be stored."
    archive.write_bytes(lzma.compress(packed.getvalue()))


if __name__ == "__main__":
    [name] = sys.argv[1:]
    os.environ["RETINUE_SECRET_KEY"] = cast.SECRET_KEY
    trace.set_tracer_provider(TracerProvider())
    (STORED / name).mkdir(parents=True)
    record(STORED / name / "sqlite.tar.xz", on_sqlite)
    record(STORED / name / "postgres.tar.xz", on_postgres)
