"""Replies that are empty, endless or cut short."""

from decimal import Decimal

import pytest

from retinue import App, Expert, Price, TurnFailed, Usage
from retinue.testing import Crash, ScriptedModel, call, think
from tests.app.support import Gate, ask, begin, caller, event, item, outcomes
from tests.support.provider import Stream

pytestmark = pytest.mark.sqlite


def noop() -> str:
    return "done"


@pytest.mark.parametrize("empty", ["", " \n", [], think("Hm.")])
async def test_an_empty_answer_is_asked_for_once_more(database, empty):
    async with App(database) as app:
        model = ScriptedModel(call("noop"), empty, "Done")
        assert await app.run(Expert("a", model=model, tools=[noop]), "Go") == "Done"
        with pytest.raises(TurnFailed) as failed:
            await app.run(Expert("b", model=ScriptedModel(empty, empty, "Late")), "Go")
        assert failed.value.code == "empty_reply"


async def test_a_reply_that_never_stops_calling_is_cut(database):
    async with App(database) as app:
        session, turn = await begin(app, caller([call("noop")] * 5000, noop))
        await turn.result()
        assert await outcomes(session) == ["ok"] * 128 + ["error"] * 128


async def test_an_interrupted_request_is_counted_as_an_estimate(database, provider, provider_model):
    provider.script(Stream("word " * 80, end="stall"))
    expert = Expert("a", model=provider_model, price=Price(input=1, output=0))
    async with App(database) as app:
        session, turn = await begin(app, expert, "four" * 100)
        await item(turn.subscribe_output(), "message")
        await turn.interrupt()
        usage = await turn.usage()
        assert usage == await session.get_usage()
    assert (usage.requests, usage.estimated) == (1, True)
    assert 100 <= usage.input_tokens <= 110 and usage.output_tokens > 0
    assert usage.cost == Decimal(usage.input_tokens) / 10**6


@pytest.mark.parametrize("how", ["continue", "interrupt", "from outside"])
async def test_a_request_that_its_driver_cannot_report_is_estimated_from_the_log(database, how):
    gate = Gate()

    async def reply(request):
        return "Fine" if request.prompt == "First" else await gate.wait()

    model = ScriptedModel(reply, usage=Usage(900, 100, cost=Decimal(1)))
    expert = Expert("a", model=model)
    async with App(database, on_restart="continue" if how == "continue" else "interrupt") as app:
        await ask(session := await app.create_session(expert), "First")
        turn = await session.prompt("four" * 96)
        await gate.reached.wait()
        if how == "from outside":
            async with App(database, drive=False) as other:
                await (await (await other.get_session(session.id)).get_turn(turn.id)).interrupt()
        Crash(app).now()
    gate.opened.set()
    async with App(database) as app:
        cut = await event(await app.resume_session(expert, session.id), "model.request_cut")
    assert cut.turn_id == turn.id
    assert cut.usage == Usage(1100, requests=1, cost=Decimal("1.1"), estimated=True)


async def test_an_interrupt_during_a_tool_cuts_no_request(database):
    gate = Gate()
    async with App(database) as app:
        _, turn = await begin(app, caller(call("wait"), gate.wait))
        await gate.reached.wait()
        await turn.interrupt()
        usage = await turn.usage()
    assert (usage.requests, usage.estimated) == (1, False)
