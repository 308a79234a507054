import asyncio
from decimal import Decimal

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from retinue import (
    App,
    Expert,
    Refused,
    ToolContext,
    TurnFailed,
    TurnInterrupted,
    Usage,
    tool,
)
from retinue.testing import ScriptedModel, call, think
from tests.app.support import ECHO, Gate, ask, begin, caller, item, outcomes, said


async def test_output_comes_as_deltas_and_then_as_values(database):
    gate = Gate()

    async def reply(request):
        await gate.wait()
        return [think("Let me see"), "one two three"]

    async with App(database) as app:
        _, turn = await begin(app, Expert("a", model=ScriptedModel(reply, delay=0.001)))
        output = turn.subscribe_output()
        assert [(await anext(output)).value for _ in range(2)] == ["queued", "running"]
        gate.opened.set()
        items = [each async for each in output]
        for channel, whole in (("thought", "Let me see"), ("message", "one two three")):
            *deltas, value = [each for each in items if each.channel == channel]
            assert whole.startswith("".join(each.delta for each in deltas)) and deltas
            assert (value.delta, value.value) == (None, whole)
        assert {(each.expert_id, each.run_id) for each in items} == {("a", turn.id)}
        assert items[-1].value == "succeeded"


async def test_a_late_subscriber_gets_values_and_only_open_tickets(database):
    expert = caller(["Asking", call("wait"), call("wait")], tool(approval=True)(Gate().wait))
    async with App(database) as app:
        session, _ = await begin(app, expert, "earlier")
        turn = await session.prompt("Go")
        await turn.settled()
        first, second = await session.list_tickets()
        await session.deny(first.id)
        output = turn.subscribe_output()
        assert (await item(output, "message")).value == "Asking"
        assert (await item(output, "ticket")).value == second
        await session.deny(second.id)
        await ask(session, "later")
        items = [each async for each in turn.subscribe_output()]
        shown = [each.channel for each in items if each.channel != "run"]
        assert shown == ["message", "tool", "tool", "tool", "tool", "message"]
        assert all(each.delta is None for each in items)


async def test_progress_from_a_thread_is_shown_and_never_stored(database):
    def work(context: ToolContext) -> str:
        context.progress("half way")
        asyncio.run_coroutine_threadsafe(gate.wait(), loop).result()
        return "done"

    gate, loop = Gate(), asyncio.get_running_loop()
    async with App(database) as app:
        session, turn = await begin(app, caller(call("work"), work))
        assert (await item(turn.subscribe_output(), "progress")).delta == "half way"
        gate.opened.set()
        assert await turn.result() == "done"  # The subscriber that stopped reading held nothing up.
        assert "half way" not in repr(await session.list_events())


async def test_a_timeout_or_a_cancelled_waiter_cancels_nothing(database):
    gate = Gate()
    async with App(database) as app:
        _, turn = await begin(app, caller(call("wait"), gate.wait))
        waiter = asyncio.create_task(turn.result())
        for wait in (turn.result, turn.settled):
            with pytest.raises(TimeoutError, match="still going"):
                await wait(timeout=0.01)
        waiter.cancel()
        gate.opened.set()
        assert await turn.result() == "through"


async def test_a_turn_that_ended_elsewhere_needs_no_time_to_wait(database):
    gate = Gate()
    async with App(database) as app, App(database) as other:
        session, turn = await begin(app, caller(call("wait"), gate.wait))
        far = await (await other.get_session(session.id)).get_turn(turn.id)
        gate.opened.set()
        await turn.result()
        assert await far.result(timeout=0) == "through"


async def test_a_failed_turn_says_why_and_the_session_goes_on(database):
    def reply(request):
        if request.prompt == "Go":
            raise ModelHTTPError(400, "scripted", "No such model.")
        return "Fine"

    async with App(database) as app:
        session, turn = await begin(app, Expert("a", model=ScriptedModel(reply)))
        with pytest.raises(TurnFailed, match="No such model") as failed:
            await turn.result()
        assert failed.value.code == (await turn.get_run_tree()).error.code == "model_misconfigured"
        assert (await turn.settled(), (await turn.usage()).requests) == ("failed", 1)
        assert await ask(session, "again") == "Fine"


@pytest.mark.parametrize(("cost", "total"), [(Decimal("0.1"), Decimal("0.2")), (None, None)])
async def test_usage_is_the_sum_and_an_unknown_cost_is_not_zero(database, cost, total):
    model = ScriptedModel(call("absent"), "Done", usage=Usage(100, 7, 20, 30, cost=cost))
    async with App(database) as app:
        session, turn = await begin(app, Expert("a", model=model))
        assert await turn.usage() == Usage(200, 14, 40, 60, requests=2, cost=total)
    async with App(database) as app:
        session = await app.get_session(session.id)
        tree = await (await session.get_turn(turn.id)).get_run_tree()
        assert (tree.id, tree.expert_id, tree.status) == (turn.id, "a", "succeeded")
        assert (tree.children, tree.owner_thread_id, tree.lane_id) == ([], None, None)
        assert tree.usage == await session.get_usage() == Usage(200, 14, 40, 60, 2, total)


@pytest.mark.parametrize(
    ("delivery", "rest"),
    [("next_boundary", ["also", "ALSO"]), ("after_current", ["through", "also", "ALSO"])],
)
async def test_a_steer_is_delivered_once_where_it_was_asked_for(database, delivery, rest):
    gate = Gate()
    async with App(database) as app:
        session, turn = await begin(app, caller(call("wait"), gate.wait))
        await gate.reached.wait()
        await turn.steer("also", delivery=delivery)
        gate.opened.set()
        assert await turn.result() == "ALSO"
        assert [text for _, text in await said(session)] == ["Go", "", "through", *rest]


async def test_a_steer_that_comes_during_the_last_answer_is_not_dropped(database):
    gate = Gate()

    async def reply(request):
        await gate.wait()
        return request.prompt.upper()

    async with App(database) as app:
        session, turn = await begin(app, Expert("a", model=ScriptedModel(reply)))
        queued = await session.prompt("next")
        await gate.reached.wait()
        await turn.steer("also", delivery="next_boundary")
        with pytest.raises(Refused) as early:
            await queued.steer("no", delivery="next_boundary")
        gate.opened.set()
        assert await turn.result() == "ALSO"
        with pytest.raises(Refused) as late:
            await turn.steer("no", delivery="next_boundary")
        assert (early.value.code, late.value.code) == ("not_started", "too_late")


async def test_interrupting_from_another_app_stops_the_tool_and_keeps_the_queue(database):
    gate = Gate()
    async with App(database) as app, App(database) as other:
        session, turn = await begin(app, caller(call("wait"), gate.wait))
        dropped, kept = await session.prompt("dropped"), await session.prompt("kept")
        await gate.reached.wait()
        far = await (await other.get_session(session.id)).get_turn(turn.id)
        assert await dropped.interrupt() == "cancelled"
        assert [await far.interrupt(), await turn.interrupt()] == [
            "interrupted",
            "already_terminal",
        ]
        for stopped in (turn, dropped):
            with pytest.raises(TurnInterrupted):
                await stopped.result()
        assert await kept.result() == "KEPT"
        assert (gate.cancellations, await outcomes(session)) == (1, ["indeterminate"])
        assert ("user", "dropped") not in await said(session)


async def test_interrupting_in_mid_answer_voids_the_partial_text(database):
    model = ScriptedModel(lambda r: "word " * 10**5 if r.prompt == "Go" else "Brief", delay=0.001)
    async with App(database) as app:
        session, turn = await begin(app, Expert("a", model=model))
        output = turn.subscribe_output()
        await item(output, "message")
        await turn.interrupt()
        assert [each.channel async for each in output][-2:] == ["reset", "run"]
        await ask(session, "again")
        assert [text for _, text in await said(session)] == ["Go", "again", "Brief"]


async def test_a_tool_that_ignores_the_interrupt_holds_up_no_later_turn(database):
    gate = Gate()

    async def stubborn() -> str:
        try:
            return await gate.wait()
        except asyncio.CancelledError:
            return await gate.wait()

    async with App(database) as app:
        session, turn = await begin(app, caller(call("stubborn"), stubborn))
        await gate.reached.wait()
        await turn.interrupt()
        assert await ask(session, "next") == "NEXT"
        gate.opened.set()
        await app.run(ECHO, "Meanwhile its late result is dropped")
        assert await outcomes(session) == ["indeterminate"]
