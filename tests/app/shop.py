"""A turn with parallel tools and an approval, and what must hold however it is cut short.

Effects, and all that the client was told, go to files, so that they outlive a killed process.
"""

import os
import signal
from contextlib import aclosing, suppress
from itertools import count

from retinue import (
    App,
    Expert,
    SessionExists,
    ToolCall,
    ToolContext,
    ToolResult,
    TurnInterrupted,
    tool,
)
from retinue.app.edge import wiring_of
from retinue.testing import ScriptedModel, call
from tests.app.support import ask, messages


class Shop:
    def __init__(self, folder, session_id):
        self.id = session_id
        self._ledger = folder / f"{session_id}.ledger"
        self._ledger.touch()

    def note(self, kind, text=""):
        with self._ledger.open("a") as ledger:
            ledger.write(f"{kind} {text}\n")

    def noted(self, kind):
        lines = (line.partition(" ") for line in self._ledger.read_text().splitlines())
        return [text for noted, _, text in lines if noted == kind]

    def expert(self):
        def effect(name, **policy):
            async def run(context: ToolContext) -> str:
                self.note(name, context.call_id)
                return name

            return tool(name=name, **policy)(run)

        tools = [effect("look", idempotent=True), effect("charge"), effect("ship", approval=True)]
        return Expert("clerk", model=ScriptedModel(_reply), tools=tools)

    async def order(self, app):
        """What a client does, first and again after a crash: every step is safe to repeat."""
        expert = self.expert()
        try:
            session = await app.create_session(expert, session_id=self.id)
            assert not self.noted("session")
        except SessionExists:
            session = await app.resume_session(expert, self.id)
        self.note("session")
        turn = await session.prompt("Order", request_id="order")
        self.note("turn", turn.id)
        async with aclosing(session.subscribe_events()) as events:
            async for event in events:
                self.note("event", repr(event))
                if event.type == "ticket.opened" and await turn.settled() == "awaiting":
                    assert not self.noted("approved"), "An acknowledged approval was lost"
                    await session.approve(event.ticket.id)
                    self.note("approved")
                if event.type == "run.ended":
                    return session, turn
        raise AssertionError("The turn never ended")

    async def recover(self, database, policy):
        """Finish the order in a new app, check it all, and return how the turn ended."""
        async with App(database, on_restart=policy) as app:
            session, turn = await self.order(app)
            events = await session.list_events()
            assert set(self.noted("event")) <= {repr(event) for event in events}
            assert [event.cursor for event in events] == list(range(1, len(events) + 1))
            assert set(self.noted("turn")) == {each.id for each in await session.list_turns()}

            status = await turn.get_status()
            assert status == "succeeded" or (status, policy) == ("interrupted", "interrupt")
            with suppress(TurnInterrupted):
                assert await turn.result() == "Done"
            replies = sum(event.type == "model.replied" for event in events)
            cut = [event.usage for event in events if event.type == "model.request_cut"]
            estimate = sum(usage.input_tokens for usage in cut)
            assert (await turn.usage()).input_tokens == 10 * replies + estimate
            self._check_effects(await messages(session), status, policy)
            assert await session.list_tickets() == []
            assert await ask(session, "Next") == "Ready"
            return status

    def _check_effects(self, history, status, policy):
        calls, results = _paired(history)
        assert status != "succeeded" or len(calls) == 3
        outcomes = {result.name: result.outcome for result in results}
        for name in ("charge", "ship"):
            possible = {"ok": [1], "indeterminate": [0, 1]}.get(outcomes.get(name), [0])
            assert len(self.noted(name)) in possible, name
        assert set(self.noted("look")) <= {each.id for each in calls}
        if policy == "continue":
            assert outcomes["look"] == "ok"


def _reply(request):
    _paired(request.messages)
    if request.prompt == "Next":
        return "Ready"
    return "Done" if request.results else [call("look"), call("charge"), call("ship")]


def _paired(history):
    parts = [part for message in history for part in message.parts]
    calls = [part for part in parts if isinstance(part, ToolCall)]
    results = [part for part in parts if isinstance(part, ToolResult)]
    assert [each.id for each in calls] == [result.call_id for result in results]
    return calls, results


async def order_until_killed(shop, database, policy, fatal, landed):
    """Kill this process at a commit: just before it is sent, or just after it is synced."""
    async with App(database, on_restart=policy) as app:
        db, numbers = wiring_of(app).store.db, count(1)
        write = db.write

        async def doomed(statements):
            dying = next(numbers) == fatal
            if landed or not dying:
                await write(statements)
            if dying:
                os.kill(os.getpid(), signal.SIGKILL)

        db.write = doomed
        await shop.order(app)
