"""A provider that is down, or crowded, is waited for."""

import asyncio
from collections import Counter

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from retinue import App, Expert, Limits, TurnFailed, TurnInterrupted
from retinue.core.step import Fault, Traits
from retinue.testing import Crash, ManualClock, ScriptedModel
from tests.app.support import begin, event


def down_until(clock, time, status=503):
    def reply(request):
        if clock.now() < time:
            raise ModelHTTPError(status, "m", "Down for repairs.")
        return "Back"

    return Expert("a", model=ScriptedModel(reply, record=True))


async def wait_out(session, clock):
    """Advance the clock to each attempt, until the run ends. Returns the pauses."""
    pauses = []
    async for each in session.subscribe_events():
        if each.type == "run.parked":
            pauses.append(each.until - each.at)
            clock.advance(max(0, each.until - clock.now()))
        elif each.type == "run.ended":
            break
    return pauses


class Faulty:
    kind = name = "faulty"
    steerable, stateful = True, False

    def __init__(self, fault):
        self.fault = fault

    async def traits(self):
        return Traits()

    async def step(self, transcript, host):
        return self.fault

    async def aclose(self):
        pass


async def test_an_outage_of_nine_minutes_is_waited_out(database):
    clock = ManualClock()
    async with App(database, clock=clock) as app:
        session, turn = await begin(app, down_until(clock, clock.now() + 540))
        assert max(await wait_out(session, clock)) <= 30
        assert await turn.result() == "Back"


@pytest.mark.sqlite
@pytest.mark.parametrize("status", [429, 503])
async def test_the_wait_ends_after_ten_minutes(database, status):
    clock = ManualClock()
    async with App(database, clock=clock) as app:
        session, turn = await begin(app, down_until(clock, clock.now() + 601, status))
        assert sum(await wait_out(session, clock)) == pytest.approx(600)
        with pytest.raises(TurnFailed, match="Down for repairs") as failed:
            await turn.result()
    assert failed.value.code == "retries_exhausted"


async def test_a_waiting_run_says_why_and_outlives_its_process_under_any_policy(database):
    clock = ManualClock()
    expert = down_until(clock, clock.now() + 0.1)
    async with App(database, clock=clock, on_restart="interrupt") as app:
        session, turn = await begin(app, expert)
        parked = await event(session, "run.parked")
        status = await session.get_status()
        assert (status, status.waiting_until) == ("running", parked.until)
        assert "Down for repairs" in status.waiting_for
        with pytest.raises(TimeoutError):
            await turn.settled(timeout=0)
        Crash(app).now()
    clock.advance(1)
    async with App(database, clock=clock, experts=[expert]) as app:
        session = await app.get_session(session.id)
        assert await (await session.get_turn(turn.id)).result() == "Back"
        assert "run.recovered" not in [each.type for each in await session.list_events()]


@pytest.mark.sqlite
async def test_a_waiting_run_can_be_interrupted(database):
    clock = ManualClock()
    async with App(database, clock=clock) as app:
        session, turn = await begin(app, down_until(clock, clock.now() + 60))
        await event(session, "run.parked")
        await turn.interrupt()
        with pytest.raises(TurnInterrupted):
            await turn.result()
        assert (await turn.usage()).requests == 1
        assert (await session.get_status()).waiting_for is None


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("fault", "limits", "attempts"),
    [
        (Fault("model_unavailable", "No.", retryable=True), Limits(model_attempts=6), 6),
        (Fault("model_unavailable", "No.", retryable=True), Limits(model_attempts=40), 40),
        (Fault("model_unavailable", "No.", retryable=True, unreachable=True), Limits(), 6),
        (Fault("model_failed", "No.", retryable=True), Limits(), 6),
    ],
)
async def test_attempts_are_counted_when_given_or_when_it_is_no_outage(
    database, fault, limits, attempts
):
    clock = ManualClock()
    async with App(database, clock=clock, limits=limits) as app:
        session, turn = await begin(app, Expert("a", runtime=Faulty(fault)))
        await wait_out(session, clock)
        with pytest.raises(TurnFailed, match=f"after {attempts} attempts"):
            await turn.result()


@pytest.mark.sqlite
async def test_retry_after_is_capped(database):
    fault = Fault("model_rate_limited", "Tomorrow.", retryable=True, retry_after=86_400)
    clock = ManualClock()
    async with App(database, clock=clock) as app:
        session, _ = await begin(app, Expert("a", runtime=Faulty(fault)))
        assert await wait_out(session, clock) == [120] * 5


@pytest.mark.sqlite
async def test_a_crowd_gets_through_a_rate_limit(database):
    clock, served = ManualClock(), Counter()

    def reply(request):
        if served[int(clock.now())] >= 1:
            raise ModelHTTPError(429, "m", "Slow down.")
        served[int(clock.now())] += 1
        return "Served"

    expert = Expert("a", model=ScriptedModel(reply))

    async def next_attempt(session):
        async for _ in session.subscribe_events(after=len(await session.list_events()) - 1):
            status = await session.get_status()
            if status == "idle" or status.waiting_until:
                break
        return status.waiting_until

    async with App(database, clock=clock) as app:
        begun = [await begin(app, expert) for _ in range(30)]  # Thirty seconds' worth.
        due = {session: await next_attempt(session) for session, _ in begun}
        while due := {session: at for session, at in due.items() if at}:
            first = min(due, key=due.get)
            clock.advance(max(0, due[first] - clock.now()))
            due[first] = await next_attempt(first)
        assert await asyncio.gather(*(turn.result() for _, turn in begun)) == ["Served"] * 30
