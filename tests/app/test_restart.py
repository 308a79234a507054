"""What a new driver makes of what the last one left."""

import asyncio
import time
from datetime import timedelta

import pytest

from retinue import App, AppClosed, Expert, TurnInterrupted, tool
from retinue.app.edge import wiring_of
from retinue.testing import Crash, ManualClock, ScriptedModel, call, fast_forward
from tests.app.support import ECHO, Gate, ask, begin, caller, event, outcomes, said

policies = pytest.mark.parametrize("policy", ["interrupt", "continue"])


async def crash_in_a_tool(database, expert, gate, policy, *queued):
    async with App(database, on_restart=policy) as app:
        session, turn = await begin(app, expert)
        await gate.reached.wait()
        for prompt in queued:
            await session.prompt(prompt)
        Crash(app).now()
    gate.opened.set()
    return session.id, turn.id


async def test_by_default_a_running_turn_is_interrupted_and_never_restarts(database):
    gate = Gate()
    expert = caller(call("wait"), tool(idempotent=True)(gate.wait))
    session_id, turn_id = await crash_in_a_tool(database, expert, gate, "interrupt")
    for _ in range(2):
        async with App(database, on_restart="continue") as app:  # The session's own policy counts.
            session = await app.resume_session(expert, session_id)
            turn = await session.get_turn(turn_id)
            with pytest.raises(TurnInterrupted) as stopped:
                await turn.result()
            assert stopped.value.code == "restarted"
            assert (await turn.usage()).total_tokens == 15
            assert await ask(session, "next") == "NEXT"
    assert gate.entries == 1


@pytest.mark.parametrize("idempotent", [False, True])
async def test_under_continue_only_an_idempotent_call_runs_again(database, idempotent):
    gate = Gate()
    expert = caller(call("wait"), tool(idempotent=idempotent)(gate.wait))
    session_id, turn_id = await crash_in_a_tool(database, expert, gate, "continue")
    async with App(database, experts=[expert]) as app:
        turn = await (await app.get_session(session_id)).get_turn(turn_id)
        assert ("through" if idempotent else "may or may not") in await turn.result()
        assert (await turn.usage()).requests == 2
    assert gate.entries == 1 + idempotent


@policies
async def test_prompts_that_had_not_begun_run_in_order(database, policy):
    gate = Gate()
    expert = caller(call("wait"), gate.wait)
    session_id, _ = await crash_in_a_tool(database, expert, gate, policy, "a", "b")
    async with App(database) as app:
        session = await app.resume_session(expert, session_id)
        await ask(session, "c")
        assert [text for _, text in await said(session)][-6:] == list("aAbBcC")


@policies
@pytest.mark.parametrize("undriven", [False, True], ids=["answered later", "answered meanwhile"])
async def test_a_ticket_outlives_its_process(database, policy, undriven):
    gate = Gate()
    gate.opened.set()
    expert = caller(call("wait"), tool(approval=True)(gate.wait))
    async with App(database, on_restart=policy) as app:
        session, turn = await begin(app, expert)
        assert await turn.settled() == "awaiting"
        Crash(app).now()
    async with App(database) as app:  # It has no definitions.
        [ticket] = await app.list_tickets()
        if undriven:
            session = await app.get_session(ticket.session_id)
            await session.approve(ticket.id)
            status = await session.get_status()
            assert (status, status.waiting_for) == ("running", "a process that drives caller")
    assert gate.entries == 0
    async with App(database) as app:
        session = await app.resume_session(expert, session.id)
        turn = await session.get_turn(turn.id)
        if not undriven:
            assert await turn.settled() == "awaiting"
            await session.approve(ticket.id)
        assert await turn.result() == "through"
    assert gate.entries == 1


async def test_a_deadline_fires_after_a_restart(database):
    clock, gate = ManualClock(), Gate()
    expert = caller(call("wait"), tool(approval=True, approval_timeout=60)(gate.wait))
    async with App(database, clock=clock) as app:
        session, turn = await begin(app, expert)
        await turn.settled()
    clock.advance(60)
    async with App(database, clock=clock, experts=[expert]) as app:
        session = await app.get_session(session.id)
        assert "denied" in await (await session.get_turn(turn.id)).result()


async def test_resuming_what_a_live_app_drives_interrupts_nothing(database):
    gate = Gate()
    expert = caller(call("wait"), gate.wait)
    async with App(database) as first, App(database, experts=[expert]) as second:
        session, turn = await begin(first, expert)
        await gate.reached.wait()
        attached = await second.resume_session(expert, session.id)
        assert (await attached.get_status()).waiting_for is None
        gate.opened.set()
        assert await (await attached.get_turn(turn.id)).result() == "through"
    assert gate.entries == 1


@pytest.mark.sqlite
async def test_a_live_app_takes_over_from_one_that_dies(database):
    clock, gate = ManualClock(), Gate()
    expert = caller(call("wait"), tool(idempotent=True)(gate.wait))
    async with App(database, experts=[expert], clock=clock) as heir:
        session_id, turn_id = await crash_in_a_tool(database, expert, gate, "continue")
        turn = await (await heir.get_session(session_id)).get_turn(turn_id)
        clock.advance(2)
        assert await turn.result() == "through"


@policies
async def test_closing_lets_a_started_tool_finish_and_begins_nothing(database, policy):
    gate = Gate()
    expert = caller(call("wait"), gate.wait)
    app = await App.open(database, on_restart=policy)
    session, turn = await begin(app, expert)
    waiting = asyncio.create_task(turn.result())
    await gate.reached.wait()
    asyncio.get_running_loop().call_soon(gate.opened.set)
    await app.aclose()
    with pytest.raises(AppClosed):
        await waiting
    assert len(expert.model.requests) == 1
    async with App(database) as app:
        session = await app.resume_session(expert, session.id)
        status = await (await session.get_turn(turn.id)).settled()
        assert status == {"interrupt": "interrupted", "continue": "succeeded"}[policy]
        assert await outcomes(session) == ["ok"]


async def test_closing_gives_up_on_a_tool_after_the_drain_timeout(database):
    gate = Gate()
    expert = caller(call("wait"), gate.wait)
    async with App(database, drain_timeout=0.01) as app:
        session, _ = await begin(app, expert)
        await gate.reached.wait()
    assert gate.cancellations == 1
    async with App(database) as app:
        session = await app.resume_session(expert, session.id)
        await event(session, "run.ended")
        assert await outcomes(session) == ["indeterminate"]


async def test_a_deploy_changes_the_expert_from_the_next_model_call(database):
    async with App(database) as app:
        session = await app.create_session(ECHO)
        await ask(session, "a")
        await ask(session, "b")
    model = ScriptedModel(lambda request: f"{request.instructions} {request.tools}")
    newer = Expert("echo", model=model, instructions="Be new.", tools=[Gate().wait])
    async with App(database) as app:
        session = await app.resume_session(newer, session.id)
        assert await ask(session, "c") == "Be new. ['wait', 'read_output']"
        defined = [e for e in await session.list_events() if e.type == "thread.expert_defined"]
        assert [each.tools for each in defined] == [(), ("wait",)]


async def test_a_deploy_that_removes_an_approved_tool_strands_nothing(database):
    async with App(database) as app:
        session, turn = await begin(app, caller(call("wait"), tool(approval=True)(Gate().wait)))
        await turn.settled()
    async with App(database) as app:
        session = await app.resume_session(caller(call("wait")), session.id)
        await session.approve((await session.list_tickets())[0].id)
        assert "no tool named 'wait'" in await (await session.get_turn(turn.id)).result()


async def interrupt_after_a_crash(database, expert, gate):
    session_id, turn_id = await crash_in_a_tool(database, expert, gate, "continue")
    async with App(database, drive=False) as app:
        await (await (await app.get_session(session_id)).get_turn(turn_id)).interrupt()
        assert (await wiring_of(app).store.sessions.get(session_id)).lease.holder
    return session_id


async def test_a_dead_driver_loses_a_session_that_another_process_has_made_idle(database):
    gate = Gate()
    expert = caller(call("wait"), gate.wait)
    session_id = await interrupt_after_a_crash(database, expert, gate)
    async with App(database, experts=[expert], clock=ManualClock()) as app:
        await fast_forward(app, 0, patience=60)
        assert (await wiring_of(app).store.sessions.get(session_id)).lease.holder is None
        assert await wiring_of(app).engine.next_work() is None


async def test_such_a_session_expires_even_if_nobody_drives_its_expert(database):
    gate = Gate()
    await interrupt_after_a_crash(database, caller(call("wait"), gate.wait), gate)
    clock = ManualClock(time.time() + 2 * 86400)
    async with App(database, clock=clock, retention=timedelta(days=1)) as app:
        await wiring_of(app).engine.retention.sweep()
        assert await app.list_sessions() == []
