"""A step that asks about two calls at once goes back to awaiting when one has been approved."""

import asyncio

import pytest

from retinue import Expert, Refused, Text, ToolCall, TurnFailed, Usage
from retinue.app.edge import wiring_of
from retinue.core.step import Reply, Traits
from tests.app.support import Gate, begin, event

pytestmark = pytest.mark.sqlite


class Asker:
    """It asks about two calls, and notes what it is told of the first."""

    kind = name = "asker"
    stateful, steerable = True, False

    def __init__(self):
        self.told = asyncio.Queue()

    async def traits(self):
        return Traits()

    async def aclose(self):
        pass

    async def step(self, transcript, host):
        step, ids = await host.open(), []
        for name in "edit", "move":
            ids.append(await step.call((), ToolCall("", name, "{}", observed=True), ""))
            await step.ask(ToolCall(ids[-1], name, "{}", observed=True))
        self.told.put_nowait(await step.allowed(ids[0]))
        await step.allowed(ids[1])
        return Reply((Text("Done."),), Usage(), self.name)


async def approve_the_first(app, asker, admit):
    """Its admission ends only when the run is awaiting the second again."""
    session, turn = await begin(app, Expert("asker", runtime=asker))
    opened = await event(session, "ticket.opened")
    await event(session, "ticket.opened", after=opened.cursor)
    gate = Gate()

    async def admission(context, expert):
        await gate.wait()
        admit()

    wiring_of(app).engine.registry.admissions.append(admission)
    await session.approve(opened.ticket.id)
    await gate.reached.wait()
    await session.update(title="Any commit will do")
    assert await turn.get_status() == "awaiting"
    gate.opened.set()
    return turn


async def test_the_approved_call_is_allowed(app):
    await approve_the_first(app, asker := Asker(), lambda: None)
    assert await asker.told.get() is True


async def test_a_refused_admission_allows_nothing_and_fails_the_run(app):
    def refuse():
        raise Refused("Its credential was revoked.", code="credential_revoked")

    turn = await approve_the_first(app, asker := Asker(), refuse)
    with pytest.raises(TurnFailed, match="revoked"):
        await asyncio.wait_for(turn.result(), 20)
    assert asker.told.empty() or asker.told.get_nowait() is False
