"""Every edge shows sessions of format 4 as the release that stored them did.

`released/` holds what that release gave for two databases: the one of the stored-data promise, and
one with retries, denials, queued prompts, nested members, and members that fail or are stopped.
Neither the databases nor the output ever change. Today's output may have more fields.
"""

import json
import lzma
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
from fastapi import FastAPI

from retinue import App, Scope
from retinue.app.edge import host_of
from retinue.cli.commands.session_export import export_session
from retinue.protocols.routes import ROUTERS
from retinue.server import client_threads
from retinue.server.context import Server
from retinue.server.declared import Declared
from retinue.server.factory import create_api
from retinue.server.settings import Settings
from tests.promises.reading import lacking, plain

RELEASED = Path(__file__).with_name("released")
DATABASES = {
    "promised": RELEASED.parents[1] / "promises/stored/4/sqlite.tar.xz",
    "more": RELEASED / "more_sessions.tar.xz",
}

BRANCHES = {"promised": "sesn_5gtr04d0y3dhw5s1h691f8xf", "more": "sesn_06brp01y94xct183jdtgp801"}

# As if a front end had begun each turn, so that repeating its run replays the turn.
MARK_TURNS = """INSERT INTO client_ids SELECT session, 'run', id, id,
    (SELECT min(opened) - 1 FROM runs AS older WHERE session = runs.session
     AND request_id IS NOT NULL AND coalesce(ended, runs.opened) >= runs.opened),
    opened FROM runs WHERE request_id IS NOT NULL"""


async def library(session, web, database):
    async def output(turn, scope):
        return [{"channel": x.channel, **plain(x)} async for x in turn.subscribe_output(scope)]

    ended = [turn for turn in await session.list_turns() if (await turn.get_status()).ended]
    return [await output(turn, scope) for turn in ended for scope in (None, Scope.all())]


async def managed(session, web, database):
    async def pages(path, **query):
        page = (await web.get(path, params=query)).raise_for_status().json()
        more = page["next_page"] and await pages(path, **query | {"page": page["next_page"]})
        return page["data"] + (more or [])

    base = f"/v1/sessions/{session.id}"
    found = await pages(f"{base}/threads")
    read = {
        "threads": found,
        "forwards": await pages(f"{base}/events", limit=7),
        "backwards": await pages(f"{base}/events", limit=7, order="desc"),
        "by thread": [await pages(f"{base}/threads/{each['id']}/events") for each in found],
    }
    if await session.get_status() == "closed":
        read["stream"] = frames(await web.get(f"{base}/events/stream", params={"after": 0}))
    return read


async def ag_ui(session, web, database):
    if await session.get_status() == "running":  # Nobody drives it, so a run would never end.
        return None
    route, runs = f"/v1/retinue/agents/{session.expert_id}/ag-ui", []
    for id in ["fresh", *(turn.id for turn in await session.list_turns())]:
        input = {"threadId": session.id, "runId": id, "messages": []}
        runs.append(frames(await web.post(route, json=input)))
    return runs


async def export(session, web, database):
    markdown, lines = database.with_name("export.md"), database.with_name("export.jsonl")
    for file in markdown, lines:
        await export_session(str(database), session.id, None, file)
    return [markdown.read_text(), [json.loads(line) for line in lines.read_bytes().splitlines()]]


def frames(response):
    lines = response.raise_for_status().text.split("\n")
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]


async def read_all(name, edge, folder):
    with tarfile.open(DATABASES[name]) as tar:
        tar.extractall(folder, filter="data")
    database = folder / "retinue.db"
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(MARK_TURNS)
    async with App(database, drive=False) as app:
        api = create_api(Server(host_of(app), Settings(api_key="own-key"), Declared()), ROUTERS)
        async with httpx2.AsyncClient(
            transport=httpx2.ASGITransport(api),
            base_url="http://127.0.0.1",
            headers={"x-api-key": "own-key"},
        ) as web:
            sessions = [await app.get_session(info.id) for info in await app.list_sessions()]
            return {session.id: await edge(session, web, database) for session in sessions}


@pytest.mark.parametrize("name", DATABASES)
@pytest.mark.parametrize("edge", [library, managed, ag_ui, export])
async def test_an_edge_gives_what_the_release_gave(name, edge, tmp_path, monkeypatch):
    monkeypatch.setattr(client_threads, "session_id_of", lambda tenant, thread_id: thread_id)
    then = json.loads(lzma.decompress((RELEASED / "output.json.xz").read_bytes()))
    then, now = then[name][edge.__name__], await read_all(name, edge, tmp_path)
    if edge is managed:  # The release put all of a branch's inherited prompts before the replies.
        branch = BRANCHES[name]
        then[branch] = in_log_order(then[branch])
    assert lacking(then, now) == []


def in_log_order(read):
    """Only the messages move, and each keeps its id."""

    def forwards(events):
        moving = [x for x in events if x["type"] in ("user.message", "agent.message")]
        ordered = iter(sorted(moving, key=lambda x: int(x["id"].split("_")[1])))
        return [next(ordered) | place_of(x) if x in moving else x for x in events]

    def place_of(event):
        return {"cursor": event["cursor"]} if "cursor" in event else {}

    stream = {"stream": forwards(read["stream"])} if "stream" in read else {}
    return (
        read
        | stream
        | {
            "forwards": forwards(read["forwards"]),
            "backwards": forwards(read["backwards"][::-1])[::-1],
            "by thread": [forwards(events) for events in read["by thread"]],
        }
    )


def test_the_released_schema_names_stay():
    """Generated clients name their types after these, some of which hold a module's name."""
    api = FastAPI(separate_input_output_schemas=False)
    for router in ROUTERS:
        api.include_router(router)
    released = (RELEASED / "schema_names.txt").read_text().split()
    assert set(released) - api.openapi()["components"]["schemas"].keys() == set()
