"""Typed programs pass `mypy --strict`, with imports from public modules only."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Literal, get_args, get_type_hints

import httpx2
import pytest
from fastapi import FastAPI

from retinue import App, Event, Expert, Image, events, sync, tool
from retinue.testing import ScriptedModel, call
from tests.app.support import ECHO, begin
from tests.typing.programs import results, web

PROGRAMS = Path(__file__).with_name("programs")
PUBLIC = {"retinue", "retinue.events", "retinue.output", "retinue.runtime"}


@pytest.mark.timeout(600)  # With no cache, mypy reads every dependency.
def test_the_programs_have_no_type_error(pytestconfig):
    sources = "".join(file.read_text() for file in PROGRAMS.glob("*.py"))
    assert set(re.findall(r"^from (retinue\S*)", sources, re.MULTILINE)) == PUBLIC
    command = [sys.executable, "-m", "mypy", "--strict", PROGRAMS]
    checked = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert checked.stdout.startswith("Success"), checked.stdout + checked.stderr


@pytest.mark.parametrize("kind", get_args(Event), ids=lambda kind: kind.__name__)
def test_each_event_is_exported_and_declares_its_own_type(kind):
    assert getattr(events, kind.__name__) is kind and kind.__name__ in events.__all__
    assert get_args(get_type_hints(kind)["type"]) == (Literal[kind.__struct_config__.tag],)


@pytest.mark.sqlite
async def test_a_union_and_a_literal_come_back_as_their_types(database):
    async with App(database, model=ScriptedModel('{"instead": "tea"}')) as app:
        assert await app.run(results.either, "?") == results.No(instead="tea")
    async with App(database, model=ScriptedModel('"ham"')) as app:
        assert await app.run(results.label, "?") == "ham"


@tool(approval=True)
def pay(cents: int) -> str:
    return "Paid"


@pytest.mark.sqlite
async def test_a_route_returns_events_tickets_and_turns_as_they_are(database):
    expert = Expert("a", model=ScriptedModel(call("pay", cents=5)), tools=[pay])
    async with App(database) as app:
        session, turn = await begin(app, expert, ["Pay", Image(b"\xff", "image/png")])
        await turn.settled()
        api = web.routes(session)

        @api.get("/untyped")
        async def untyped():
            return {"turn": turn, "events": await session.list_events()}

        transport = httpx2.ASGITransport(api)
        async with httpx2.AsyncClient(transport=transport, base_url="http://app") as http:
            paths = "events", "tickets", "turns", "usage", "history", "untyped", "openapi.json"
            got = {path: (await http.get(f"/{path}")).json() for path in paths}
        expected = [(event.id, event.type) for event in await session.list_events()]
    assert [(event["id"], event["type"]) for event in got["events"]] == expected
    assert got["events"][1]["content"][1]["data"] == "/w=="
    assert got["tickets"][0]["arguments"] == {"cents": 5}
    assert got["turns"] == [
        {"id": turn.id, "request_id": turn.request_id, "session_id": session.id}
    ]
    assert (got["usage"]["input_tokens"], got["usage"]["cache_read_tokens"]) == (10, 0)
    assert got["history"][0]["messages"][0]["parts"][0]["text"] == "Pay"
    assert got["untyped"] == {"turn": got["turns"][0], "events": got["events"]}
    assert '"deadline"' in str(got["openapi.json"]["paths"]["/tickets"]).replace("'", '"')


@pytest.mark.sqlite
async def test_so_does_a_blocking_turn(database):
    api = FastAPI()

    @api.post("/")
    def prompt() -> sync.Turn[str]:
        with sync.App(database) as app:
            return app.create_session(ECHO).prompt("Hi", request_id="first")

    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(api)) as http:
        assert (await http.post("http://app/")).json()["request_id"] == "first"
