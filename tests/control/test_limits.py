"""`App(model_limits=)`. How much of a rate is used is measured by `benchmarks.limits`."""

import asyncio
from itertools import pairwise

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from retinue import App, Expert, InvalidInput, Limits, ModelLimit, Usage
from retinue.testing import Crash, ManualClock, ScriptedModel
from tests.app.support import Gate, begin, event
from tests.cluster.waiting import until
from tests.control.support import facts
from tests.support.tenants import as_tenant

ONE_AT_A_TIME = {"retinue:scripted": ModelLimit(concurrency=1)}


async def passing_time(clock, turns, step=0.05):
    """The turns' results. The clock moves whenever the event loop has had a few passes."""
    results = asyncio.gather(*(turn.result() for turn in turns))
    while not (await asyncio.wait([results], timeout=0.005))[0]:
        clock.advance(step)
    return results.result()


def timed(clock, starts, **options):
    def reply(request):
        starts.append(clock.now())
        return "Done."

    return Expert("desk", model=ScriptedModel(reply, **options))


async def test_a_run_that_must_wait_is_parked_says_so_and_spends_no_attempt(database):
    gate = Gate()
    expert = Expert("desk", model=ScriptedModel(lambda _: gate.wait()))
    options = {"model_limits": ONE_AT_A_TIME, "limits": Limits(model_attempts=1)}
    async with App(database, **options) as one, App(database, **options) as two:
        _, first = await begin(one, expert)
        await gate.reached.wait()
        session, second = await begin(two, expert)
        await event(session, "run.parked")
        status = await session.get_status()
        assert (status, gate.entries) == ("running", 1)
        assert status.waiting_for == "its turn at retinue:scripted (model_limits)"
        gate.opened.set()
        assert [await first.result(), await second.result()] == ["through"] * 2
        assert ((await second.usage()).requests, await facts(session, "model.failed")) == (1, [])


async def test_processes_together_keep_within_a_providers_rate(database):
    clock, starts = ManualClock(), []
    expert, limits = timed(clock, starts), {"Retinue": ModelLimit(requests_per_minute=60)}
    options = {"model_limits": limits, "clock": clock}
    async with App(database, **options) as one, App(database, **options) as two:
        turns = [(await begin(app, expert))[1] for app in (one, two) * 4]
        assert await passing_time(clock, turns) == ["Done."] * 8
    assert starts[-1] - starts[0] >= 6.5


@pytest.mark.sqlite
async def test_tokens_count_as_they_are_reported(database):
    clock, starts = ManualClock(), []
    expert = timed(clock, starts, usage=Usage(input_tokens=900, output_tokens=100))
    limits = {"retinue": ModelLimit(tokens_per_minute=1000)}
    async with App(database, model_limits=limits, clock=clock) as app:
        for _ in range(3):
            await passing_time(clock, [(await begin(app, expert))[1]], step=1)
    assert all(later - earlier >= 55 for earlier, later in pairwise(starts))


async def test_a_429_slows_every_session_on_that_model(database):
    clock, starts = ManualClock(), []

    def reply(request):
        starts.append(clock.now())
        if len(starts) == 1:
            raise ModelHTTPError(429, "scripted", headers={"retry-after": "20"})
        return "Done."

    expert, limits = (
        Expert("desk", model=ScriptedModel(reply)),
        {"retinue": ModelLimit(concurrency=9)},
    )
    options = {"model_limits": limits, "clock": clock}
    async with App(database, **options) as one, App(database, **options) as two:
        session, first = await begin(one, expert)
        await event(session, "run.parked")
        await event((await begin(one, expert))[0], "run.parked")  # So the pause has been written.
        _, second = await begin(two, expert)
        await passing_time(clock, [first, second], step=0.5)
    assert min(starts[1:]) >= starts[0] + 20


@pytest.mark.sqlite
async def test_tenants_take_turns(database):
    gate, order = Gate(), []

    async def reply(request):
        order.append(request.prompt)
        return await gate.wait()

    expert = Expert("desk", model=ScriptedModel(reply))
    async with App(database, model_limits=ONE_AT_A_TIME) as app:
        turns = [(await begin(app, expert, "busy"))[1]]
        await gate.reached.wait()
        for tenant in ["busy"] * 6 + ["quiet"]:
            session, turn = await begin(as_tenant(app, tenant), expert, tenant)
            await event(session, "run.parked")
            turns.append(turn)
        gate.opened.set()
        await asyncio.gather(*(turn.result() for turn in turns))
    assert order.index("quiet") <= 3


async def test_a_dead_processs_share_comes_back(database):
    gate, clock = Gate(), ManualClock()
    hanging = Expert("hanging", model=ScriptedModel(lambda _: gate.wait()))
    options = {"model_limits": ONE_AT_A_TIME, "clock": clock}
    async with App(database, **options) as doomed, App(database, **options) as app:
        await begin(doomed, hanging)
        await gate.reached.wait()
        session, turn = await begin(app, timed(clock, []))
        await event(session, "run.parked")
        Crash(doomed).now()
        assert await passing_time(clock, [turn], step=0.5) == ["Done."]


@pytest.mark.sqlite
async def test_a_waiting_run_that_is_interrupted_holds_nobody_up(database):
    gate = Gate()
    expert = Expert("desk", model=ScriptedModel(lambda _: gate.wait()))
    async with App(database, model_limits=ONE_AT_A_TIME) as app:
        _, first = await begin(app, expert)
        await gate.reached.wait()
        waiting = [await begin(app, expert) for _ in range(2)]
        for session, _ in waiting:
            await event(session, "run.parked")
        await waiting[0][1].interrupt()
        await first.interrupt()
        await until(lambda: gate.entries == 2)
        gate.opened.set()
        assert await waiting[1][1].result() == "through"


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: ModelLimit(concurrency=0), "ModelLimit.concurrency must be a positive"),
        (lambda: ModelLimit(requests_per_minute=float("nan")), "requests_per_minute"),
        (lambda: ModelLimit(), "needs one of"),
        (lambda: App("x.db", model_limits={"openai:*": ModelLimit(concurrency=1)}), "openai:"),
        (lambda: App("x.db", model_limits={"openai": 5}), r"model_limits\['openai'\]"),
    ],
)
def test_a_bad_limit_is_refused_by_name(build, words):
    with pytest.raises(InvalidInput, match=words):
        build()
