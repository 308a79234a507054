"""Calls that run in this process, while their run goes on. Clients' calls are in `tests/server`."""

import asyncio

import pytest
from msgspec.structs import replace
from pydantic_ai.exceptions import ModelHTTPError

from retinue import App, AppClosed, Budget, Expert, Limits
from retinue.app.edge import wiring_of
from retinue.core.content import Text
from retinue.service import commands
from retinue.service.host import DEFAULT_TENANT
from retinue.service.tenancy import Tenancy
from retinue.testing import Crash, ManualClock, ScriptedModel, call
from tests.app.support import Gate, messages

pytestmark = pytest.mark.sqlite


def worker(gate, chat=lambda: "Still working."):
    def script(request):
        if request.prompt == "Go":
            return call("wait")
        return chat() if request.prompt == "How is it going?" else request.prompt

    return Expert("worker", model=ScriptedModel(script), tools=[gate.wait])


async def asked_meanwhile(app, expert, gate, budget=None):
    tenancy = Tenancy(wiring_of(app), DEFAULT_TENANT)
    team = await tenancy.wiring.loader.load(expert)
    opening = await tenancy.prepare("async", team, None, [], None, budget)
    live = await tenancy.begin(opening.with_async_tools(), team)
    await tenancy.service(live).submit([replace(commands.prompt((Text("Go"),)), metered=True)])
    await gate.reached.wait()
    session = await app.resume_session(expert, "async")
    return session, await session.prompt("How is it going?", on_busy="steer")


async def seen(session, type, times=1):
    async with asyncio.timeout(30):
        async for event in session.subscribe_events():
            if not (times := times - (event.type == type)):
                return


async def test_a_message_is_answered_while_a_call_runs_and_the_turn_waits_for_its_result(database):
    gate = Gate()
    async with App(database) as app:
        session, turn = await asked_meanwhile(app, worker(gate), gate)
        await seen(session, "model.replied", 2)
        assert (await messages(session))[-1].text == "Still working."
        assert await turn.get_status() == "running"
        gate.opened.set()
        answer = await turn.result()
        assert "your earlier call to wait (ok)" in answer and answer.endswith("through")
        assert (gate.entries, gate.cancellations) == (1, 0)


async def test_a_long_late_result_is_clipped_for_the_model_only(database):
    class Verbose(Gate):
        async def wait(self) -> str:
            return await super().wait() * 1000

    gate = Verbose()
    async with App(database, limits=Limits(shown_output_bytes=1024)) as app:
        session, turn = await asked_meanwhile(app, worker(gate), gate)
        await seen(session, "model.replied", 2)
        gate.opened.set()
        answer = await turn.result()
        assert len(answer) < 1500 and "read_output" in answer
        assert len((await messages(session))[-2].text) > 7000


async def test_the_call_runs_once_through_an_outage_and_a_pause_at_the_budget(database):
    gate, clock, faults = Gate(), ManualClock(), [ModelHTTPError(503, "busy")]

    def chat():
        if faults:
            raise faults.pop()
        return "Still working."

    async with App(database, clock=clock) as app:
        session, turn = await asked_meanwhile(app, worker(gate, chat), gate, Budget(tokens=1))
        await seen(session, "run.paused")
        await session.set_budget(None)
        await seen(session, "run.parked")
        clock.advance(2)
        await seen(session, "model.replied", 2)
        gate.opened.set()
        assert (await turn.result()).endswith("through")
        assert (gate.entries, gate.cancellations) == (1, 0)


async def test_a_crash_while_its_run_is_parked_does_not_run_the_call_again(database):
    gate, clock = Gate(), ManualClock()

    def down():
        raise ModelHTTPError(503, "busy")

    async with App(database, clock=clock, on_restart="continue") as app:
        crash = Crash(app)
        session, turn = await asked_meanwhile(app, worker(gate, down), gate)
        await seen(session, "run.parked")
        crash.now()
        with pytest.raises(AppClosed):
            await turn.result()
    async with App(database, clock=clock) as app:
        session = await app.resume_session(worker(gate), "async")
        await seen(session, "call.finished")
        clock.advance(2)
        answer = await (await session.get_turn(turn.id)).result()
    assert "(indeterminate)" in answer and gate.entries == 1


async def test_an_interrupt_tells_the_thread_what_became_of_the_call(database):
    gate = Gate()
    async with App(database) as app:
        session, turn = await asked_meanwhile(app, worker(gate), gate)
        await seen(session, "model.replied", 2)
        await turn.interrupt()
        assert "may or may not have taken effect" in (await messages(session))[-1].text
        assert (await messages(await session.branch())) == await messages(session)
