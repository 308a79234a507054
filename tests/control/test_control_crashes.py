"""A crash at every commit of a story that uses hooks, a hand-off, a fallback and the rest."""

from collections import Counter
from contextlib import suppress
from datetime import timedelta
from itertools import count

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from retinue import (
    App,
    AppClosed,
    Ask,
    Expert,
    Hook,
    Message,
    ModelLimit,
    Retry,
    StorageError,
    Team,
    Text,
    TurnFailed,
)
from retinue.app.edge import wiring_of
from retinue.testing import Crash, ManualClock, ScriptedModel, call
from tests.app.support import ask, said
from tests.control.support import echoing, every_byte, facts, holds

HISTORY = [Message("user", (Text("Old 77"),)), Message("assistant", (Text("Yes."),))]
OPTIONS = {"on_restart": "continue", "model_limits": {"retinue": ModelLimit(concurrency=100)}}


class Story(Hook):
    def __init__(self, key):
        self.key, self.paid, self.asked, self.ids = key, [], Counter(), set()

    def on_input(self, context, content):
        return content.text.replace("7", "#")

    def after_model(self, context, reply):
        return Retry("No numbers.") if "7" in reply.text else None

    def before_tool(self, context, call):
        self.asked[call.id, call.arguments.get("cents")] += 1
        return Ask() if call.name == "pay" else None

    def after_tool(self, context, call, result):
        return result.replace(content=result.text.replace("7", "#"))

    def team(self):
        async def pay(cents: int) -> str:
            self.paid.append(cents)
            return "Paid to 77"

        def down(request):
            raise ModelHTTPError(503, "first")

        def billing(request):
            if request.prompt == "Break":
                if any("Mended" in line for line in request.instructions.splitlines()):
                    return "Whole"
                raise ModelHTTPError(400, "second")
            if request.prompt.startswith("No numbers"):
                return "Done"
            return "Card 77" if request.results[0].name == "pay" else call("pay", cents=900)

        desk = Expert("desk", model=ScriptedModel(lambda _: call("hand_off", expertId="billing")))
        member = Expert(
            "billing",
            model=ScriptedModel(down),
            fallback=[ScriptedModel(billing)],
            tools=[pay],
            instructions=lambda context: "Mended" if context.request_id == "again" else "",
        )
        return Team("support", desk, [member], handoff={"desk": ["billing"]})

    async def tell(self, app):
        """Every step is safe to repeat."""
        session = await app.open_session(self.team(), self.key, history=HISTORY)
        self.ids.add(session.id)
        await session.update(title="Refund")
        turn = await session.prompt("Refund 77", request_id="refund", on_busy="interrupt")
        if await turn.settled() == "awaiting":
            [ticket] = await session.list_tickets()
            await session.approve(ticket.id, arguments={"cents": 300})
        assert await turn.result() == "Done"
        broken = await session.prompt("Break", request_id="break")
        with pytest.raises(TurnFailed):
            await broken.result()
        assert await (await broken.retry(request_id="again")).result() == "Whole"
        await session.rewind(before=broken)
        return session

    async def check(self, session):
        [paid] = [f.result for f in await facts(session, "call.finished") if f.result.name == "pay"]
        assert self.paid in {"ok": [[300]], "indeterminate": [[], [300]]}[paid.outcome]
        assert self.asked[paid.call_id, 900] == 1  # That verdict was committed with its reply.
        assert (self.ids, len(await session.list_turns())) == ({session.id}, 3)
        assert len(await facts(session, "thread.handed_off")) == 1
        conversation = await said(session)
        assert (conversation[2], conversation[-1]) == (("user", "Refund ##"), ("assistant", "Done"))
        assert "Card 77" not in repr(await session.list_events())
        assert "to 77" not in repr(await session.list_events())


@pytest.mark.parametrize("landed", [False, True], ids=["lost", "landed"])
async def test_a_crash_at_every_commit(database, landed):
    for commit in count(1):
        story = Story(f"customer-{commit}")
        async with App(database, hooks=[story], **OPTIONS) as app:
            crash = Crash(app, at=commit, landed=landed)
            with suppress(AppClosed):
                await story.tell(app)
        if not crash.happened:
            break
        async with App(database, hooks=[story], **OPTIONS) as app:
            await story.check(await story.tell(app))
    assert commit > 15


@pytest.mark.parametrize("landed", [False, True], ids=["lost", "landed"])
async def test_a_sweep_that_is_cut_short_at_any_write_is_finished_by_the_next(database, landed):
    clock = ManualClock()
    for fatal in count(1):
        async with App(database, clock=clock) as app:
            session = await app.create_session(echoing(), retention=timedelta(days=1))
            await ask(session, "zqGONEqz " * 10_000)
        clock.advance(2 * 86_400)
        async with App(database, clock=clock, drive=False) as app:
            db, writes = wiring_of(app).store.db, count(1)

            async def dying(statements, write=db.write, writes=writes, fatal=fatal):
                number = next(writes)
                if number < fatal + landed:
                    await write(statements)
                if number >= fatal:
                    raise StorageError("The process is gone.")

            db.write = dying
            with suppress(StorageError):
                await wiring_of(app).engine.retention.sweep()
            survived = next(writes) <= fatal
        async with App(database, clock=clock) as app:
            await wiring_of(app).engine.retention.sweep()
            assert await app.list_sessions() == []
            assert not holds(every_byte(app, database), "zqGONEqz")
        if survived:
            break
    assert fatal > 2
