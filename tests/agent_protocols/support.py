"""What the tests of all three protocols share."""

import asyncio
import os
import sys

from retinue import App
from tests.support.node import packages
from tests.support.programs import require
from tests.support.provider import Call
from tests.support.server import MODEL, ROOT

FILE = "tests.agent_protocols.experts"

BOOK = Call("book", {"city": "Oslo"})


def repeat_result(request):
    return request.results[0]


def stdio_command(verb, name, database, *more):
    arguments = [verb, f"{FILE}:{name}", "--db", str(database), "--model", MODEL, *more]
    return [sys.executable, "-m", "retinue.cli", *arguments]


def stdio_env(provider):
    return {**provider.env, "PYTHONPATH": str(ROOT), "PATH": os.environ["PATH"]}


def node_program(name):
    """The command for one of the official clients, which need Node 22."""
    folder = packages("agent-clients", "acpx")
    node = require("node", str(folder.with_name("node22") / "bin"))
    return [node, str(folder / "node_modules/.bin" / name)]


async def stalled(provider):
    assert await asyncio.to_thread(provider.stalled.wait, 60)


async def turns_in(database, session_id, *, settled=False):
    """The status of each, as the library sees it. With `settled`, once each has ended."""
    async with App(str(database), drive=False) as app:
        session = await app.get_session(session_id)
        while True:
            statuses = [await turn.get_status() for turn in await session.list_turns()]
            if not settled or all(status.ended for status in statuses):
                return statuses
            await asyncio.sleep(0.02)
