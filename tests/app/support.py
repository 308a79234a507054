"""What the tests of the library share."""

import asyncio
import multiprocessing
from contextlib import aclosing, contextmanager

from retinue import Expert, ToolResult
from retinue.app.edge import wiring_of
from retinue.testing import ScriptedModel

ECHO = Expert("echo", model=ScriptedModel(lambda request: request.prompt.upper()))


def report(request):
    """A reply that repeats the results that the model was given."""
    return "|".join(result.text for result in request.results)


def caller(calls, *tools, **options):
    """An expert that answers "Go" with some calls and then their results, and echoes the rest."""

    def reply(request):
        if request.prompt != "Go":
            return request.prompt.upper()
        return report(request) if request.results else calls

    return Expert("caller", model=ScriptedModel(reply, record=True), tools=tools, **options)


class Gate:
    """`wait` is a tool that runs until the gate is opened."""

    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()
        self.entries = self.cancellations = 0

    async def wait(self) -> str:
        self.entries += 1
        self.reached.set()
        try:
            await self.opened.wait()
        except asyncio.CancelledError:
            self.cancellations += 1
            raise
        return "through"


async def begin(app, expert, prompt="Go"):
    session = await app.create_session(expert)
    return session, await session.prompt(prompt)


async def ask(session, prompt):
    return await (await session.prompt(prompt)).result()


async def messages(session):
    [history] = await session.get_message_history()
    return history.messages


async def said(session):
    return [(message.role, message.text) for message in await messages(session)]


async def results(session):
    parts = [part for message in await messages(session) for part in message.parts]
    return [part for part in parts if isinstance(part, ToolResult)]


async def outcomes(session):
    return [result.outcome for result in await results(session)]


async def event(session, type, *, after=None):
    """Wait for the first event of a type."""
    async with aclosing(session.subscribe_events(after=after)) as events:
        async for each in events:
            if each.type == type:
                return each
    raise AssertionError(f"The session closed without a {type}")


async def item(items, channel):
    """Read on to the next output item of a channel."""
    async for each in items:
        if each.channel == channel:
            return each
    raise AssertionError(f"The turn ended without a {channel}")


async def stored(app):
    """Every row and every blob of the app's sessions."""
    store = wiring_of(app).store
    tables = ("sessions", "labels", "facts", "threads", "runs", "tickets")
    rows = {table: await store.db.read(f"SELECT * FROM {table}") for table in tables}
    return rows | {"files": sorted(store.folder.glob("sessions/**/*"))}


_forks = multiprocessing.get_context("forkserver")  # It pays for the imports once.
_forks.set_forkserver_preload(["pytest", "retinue.runtimes.model.client", __name__])
Barrier, Pipe = _forks.Barrier, _forks.Pipe


@contextmanager
def process(function, *arguments):
    """An async function, running in a real process of its own."""
    child = _forks.Process(target=_run, args=(function, arguments))
    child.start()
    try:
        yield child
    finally:
        child.kill()
        child.join()


def _run(function, arguments):
    asyncio.run(function(*arguments))


async def exit_code(child):
    await asyncio.to_thread(child.join, 100)
    return child.exitcode
