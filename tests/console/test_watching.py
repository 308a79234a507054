"""The stream that keeps a thread's page up to date, read without a browser."""

import asyncio
import json
from contextlib import aclosing

import pytest

from retinue import App, Expert, ToolContext
from retinue.app.edge import host_of
from retinue.catalog.keys import Key
from retinue.protocols.console import stream
from retinue.protocols.console.summaries import summary_of
from retinue.server.context import Call, Server
from retinue.server.declared import Declared
from retinue.server.settings import Settings
from retinue.testing import ScriptedModel, call

pytestmark = pytest.mark.sqlite


async def watch(app, session, after=1):
    caller = Call(Server(host_of(app), Settings(), Declared()), Key("key", "default"))
    reader, summary = await caller.session(session.id), await summary_of(caller, session.id)
    return aclosing(stream.changes(caller, reader, summary, reader.state.root, after))


async def until(frames, text):
    async for frame in frames:
        if text in (html := json.loads(frame.partition(b"data: ")[2])):
            return html
    raise AssertionError(f"The stream ended without {text!r}.")


async def test_a_frame_holds_a_tools_progress_and_nothing_that_was_sent_before(database):
    may_report, may_end = asyncio.Event(), asyncio.Event()

    async def dig(context: ToolContext) -> str:
        await may_report.wait()
        context.progress("Halfway down")
        await may_end.wait()
        return "Gold"

    miner = Expert("miner", model=ScriptedModel(["I will dig.", call("dig")], "Rich"), tools=[dig])
    async with App(database) as app:
        session = await app.create_session(miner)
        await session.prompt("Dig")
        async with await watch(app, session) as frames:
            await until(frames, "<code>dig</code>")
            may_report.set()
            assert "I will dig." not in await until(frames, "Halfway down")
            may_end.set()
            await until(frames, "Rich")


async def test_it_says_when_no_process_drives_the_session(database, monkeypatch):
    monkeypatch.setattr(stream, "TICK", 0.01)
    async with App(database, drive=False) as app:
        session = await app.create_session(Expert("absent", model=ScriptedModel("Hello")))
        await session.prompt("Anyone?")
        async with await watch(app, session) as frames:
            assert "a process that drives absent" in await until(frames, "Waits for")


async def test_a_page_that_has_missed_too_much_is_told_to_reload(database, monkeypatch):
    monkeypatch.setattr(stream, "FURTHEST_BEHIND", 2)
    async with App(database) as app:
        session = await app.create_session(Expert("brief", model=ScriptedModel("Hello")))
        await (await session.prompt("Hi")).result()
        async with await watch(app, session) as frames:
            assert [frame async for frame in frames] == [b"event: reload\ndata: null\n\n"]
