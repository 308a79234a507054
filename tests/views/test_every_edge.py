"""The edges share one log and one fold, so they agree with each other."""

import json
import re
import sqlite3
from contextlib import closing
from html import unescape

import httpx2
import pytest

from retinue import Expert, Scope, Team, ToolContext, tool
from retinue.app.edge import host_of, wiring_of
from retinue.cli.commands.session_export import export_session
from retinue.cli.setup.hosting import open_app
from retinue.protocols.routes import ROUTERS
from retinue.server.context import Server
from retinue.server.declared import Declared
from retinue.server.factory import create_api
from retinue.server.settings import Settings
from retinue.testing import ScriptedModel, call
from tests.server.flows import message
from tests.views.test_released_output import frames


@tool(approval=True)
def book(city: str) -> str:
    """Book a hotel."""
    return f"Booked in {city}."


def whose(context: ToolContext) -> str:
    """Say whose session this is."""
    return json.dumps(context.metadata, sort_keys=True)


clerk = Expert(
    "clerk",
    model=ScriptedModel(
        ["Trying Rome.", call("book", city="Rome")],
        ["Oslo, then.", call("book", city="Oslo")],
        "It is Oslo.",
    ),
    tools=[book],
)
manager = Expert(
    "manager",
    model=ScriptedModel(
        ["Asking.", call("spawn_expert", expertId="clerk", task="Find a bed")],
        "Waiting.",
        "You sleep in Oslo.",
    ),
)
usher = Expert(
    "usher",
    model=ScriptedModel(
        lambda request: request.results[0].text if request.results else call("whose")
    ),
    tools=[whose],
)
DECLARED = Declared([Team("office", manager, [clerk]), usher])
SETTINGS = Settings(api_key="own-key")


@pytest.fixture
async def app(database):
    async with open_app(database, SETTINGS, DECLARED) as app:
        yield app


@pytest.fixture
async def web(app):
    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(
            create_api(Server(host_of(app), SETTINGS, DECLARED), ROUTERS)
        ),
        base_url="http://127.0.0.1",
        headers={"x-api-key": "own-key"},
    ) as web:
        yield web


async def get(web, path):
    return (await web.get(path)).raise_for_status().json()


async def post(web, path, key=None, **body):
    headers = {"idempotency-key": key} if key else {}
    return (await web.post(path, json=body, headers=headers)).raise_for_status().json()


# Each reader gives a story for each thread, root first: what was said and called, and how it went.


async def library(session, web, database, folder):
    [turn], stories = await session.list_turns(), {}
    async for item in turn.subscribe_output(Scope.all()):
        story = stories.setdefault(item.thread_id, [])
        if item.channel == "message":
            story.append(item.value)
        elif item.channel == "tool":
            story.append(getattr(item.value, "outcome", None) or item.value.name)
    return list(stories.values())


async def managed(session, web, database, folder):
    def told(event):
        match event["type"]:
            case "agent.message":
                return event["content"][0]["text"]
            case "agent.tool_use":
                return event["name"]
            case "agent.tool_result":
                return "denied" if event["is_error"] else "ok"

    base, stories = f"/v1/sessions/{session.id}/threads", []
    for thread in (await get(web, base))["data"]:
        events = (await get(web, f"{base}/{thread['id']}/events"))["data"]
        stories.append([told(x) for x in events if told(x) and "session_thread_id" not in x])
    return stories


async def native(session, web, database, folder):
    stories = {}
    for fact in (await get(web, f"/v1/retinue/sessions/{session.id}/events"))["data"]:
        story = stories.setdefault(fact["thread_id"], [])
        story += [part.get("text") or part["name"] for part in fact.get("parts", ())]
        story += [fact["result"].get("outcome", "ok")] if "result" in fact else []
    return list(stories.values())


async def ag_ui(session, web, database, folder):
    field = {"TEXT_MESSAGE_CONTENT": "delta", "TOOL_CALL_START": "toolCallName"}
    stories = {None: []}
    for event in await run_ag_ui(web, []):
        story = stories.setdefault(event.get("subagentRunId"), [])
        story += [event[field[event["type"]]]] if event["type"] in field else []
        story += [event["metadata"]["outcome"]] if event["type"] == "TOOL_CALL_RESULT" else []
    return list(stories.values())


async def console(session, web, database, folder):
    await web.post("/console/sign-in")
    entry = r'class="reply".*?<p>(.*?)</p>|class="fold call".*?<code>(\w+).*?data-status="(\w+)'
    stories = []
    for thread in await session.get_message_history(Scope.all()):
        page = await web.get(f"/console/sessions/{session.id}", params={"thread": thread.thread_id})
        found = re.findall(entry, page.text, re.S)
        stories.append([unescape(text) for groups in found for text in groups if text])
    return stories


async def export(session, web, database, folder):
    await export_session(database, session.id, None, folder / "story.md")
    section = r"### (?:Assistant\n\n```text\n(.*)|Call to `(\w+)`|Result of `\w+`: (\w+))"
    _, *threads = (folder / "story.md").read_text().split("\n## ")
    return [["".join(groups) for groups in re.findall(section, thread)] for thread in threads]


async def run_ag_ui(web, messages):
    input = {"threadId": "trip", "runId": "first", "messages": messages}
    return frames(await web.post("/v1/retinue/agents/office/ag-ui", json=input))


@pytest.mark.sqlite
async def test_one_session_tells_the_same_story_through_every_edge(app, web, database, tmp_path):
    """It is begun through one protocol, and each ticket is answered through another."""
    started, *_ = await run_ag_ui(web, [{"id": "1", "role": "user", "content": "A bed, please"}])
    session = await app.get_session(started["metadata"]["sessionId"])
    [turn], [rome] = await session.list_turns(), await session.list_tickets()
    denial = {"type": "user.tool_confirmation", "tool_use_id": rome.id, "result": "deny"}
    await post(web, f"/v1/sessions/{session.id}/events", events=[denial])
    assert await turn.settled() == "awaiting"
    [oslo] = await session.list_tickets()
    await post(web, f"/v1/retinue/sessions/{session.id}/tickets/{oslo.id}/approve")
    await turn.result()

    story = [
        ["Asking.", "spawn_expert", "ok", "Waiting.", "You sleep in Oslo."],
        ["Trying Rome.", "book", "denied", "Oslo, then.", "book", "ok", "It is Oslo."],
    ]
    edges = library, managed, native, ag_ui, console, export
    told = {edge.__name__: await edge(session, web, database, tmp_path) for edge in edges}
    assert told == dict.fromkeys(told, story)


async def test_metadata_changed_over_http_reaches_tools_and_filters(app, web):
    session = await app.create_session(usher, metadata={"user": "ada", "seats": [1], "old": "x"})
    path = f"/v1/sessions/{session.id}"
    await post(web, path, title="Stalls", metadata={"user": "zoe", "old": None})

    now = {"seats": [1], "user": "zoe"}  # What the request did not name keeps its type.
    assert json.loads(await (await session.prompt("Whose?")).result()) == now
    assert [info.metadata for info in await app.list_sessions(metadata={"user": "zoe"})] == [now]
    assert await app.list_sessions(metadata={"user": "ada"}) == []
    updated = (await get(web, f"{path}/events"))["data"][0]
    assert (updated["type"], updated["title"]) == ("session.updated", "Stalls")

    branch = await post(web, f"/v1/retinue/sessions/{session.id}/branch")
    shown = await get(web, f"/v1/retinue/sessions/{branch['id']}")
    assert (shown["title"], shown["metadata"]) == ("Stalls", now)
    assert (await post(web, path, title=None))["title"] is None


@pytest.mark.sqlite
async def test_labels_of_format_4_stand_until_an_update_moves_them_into_the_log(app, web, database):
    session = await app.create_session(usher, metadata={"user": "ada"})
    body = json.dumps({"revision": 1, "title": "Stalls", "metadata": {"user": "zoe"}}).encode()
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("INSERT INTO session_details VALUES (?, 1, ?)", (session.id, body))
    path = f"/v1/sessions/{session.id}"
    shown = await get(web, path)
    assert (shown["title"], shown["metadata"]) == ("Stalls", {"user": "zoe"})

    assert (await post(web, path, metadata={"row": "7"}))["title"] == "Stalls"
    assert (await app.get_session(session.id)).metadata == {"user": "zoe", "row": "7"}


async def test_deleting_a_session_erases_its_stored_responses_and_keeps_their_keys(app, web):
    async def stored():
        rows = await wiring_of(app).store.db.read("SELECT name, response FROM idempotency_keys")
        return {name: b"secret" in response for name, response in rows}

    new = {"agent": "usher", "title": "A secret"}
    session = await post(web, "/v1/sessions", "create", **new)
    other = await post(web, "/v1/sessions", "other", **new)
    await post(web, f"/v1/sessions/{session['id']}/events", "send", events=[message("A secret")])
    assert await stored() == {"create": True, "send": True, "other": True}

    await app.delete_session(session["id"])
    assert await stored() == {"create": False, "send": False, "other": True}
    repeat = await web.post("/v1/sessions", json=new, headers={"idempotency-key": "create"})
    assert (repeat.status_code, "has since been deleted" in repeat.text) == (404, True)
    assert [info.id for info in await app.list_sessions()] == [other["id"]]
