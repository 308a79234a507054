"""More sessions than a process drives at once."""

import asyncio

import pytest

from retinue import App, Expert, Limits
from retinue.app.edge import wiring_of
from retinue.testing import ManualClock, ScriptedModel, call
from tests.app.support import ECHO, Gate, ask, begin, caller
from tests.cluster.waiting import until
from tests.support.tenants import as_tenant

ONE, TWO = Limits(driven_sessions=1), Limits(driven_sessions=2)


async def results_of(turns):
    return [await turn.result(timeout=30) for turn in turns]


async def test_a_full_process_says_so_in_the_status_and_the_log(database, caplog):
    gate, clock = Gate(), ManualClock()
    expert = caller(call("wait"), gate.wait)
    async with App(database, limits=TWO, clock=clock, drain_timeout=0) as app:
        sessions, turns = zip(*[await begin(app, expert) for _ in range(5)], strict=True)
        await until(lambda: gate.entries >= 2)
        assert [await turn.get_status() for turn in turns] == ["running"] * 2 + ["queued"] * 3
        assert (await sessions[0].get_status()).waiting_for is None
        assert "room in this process" in (await sessions[4].get_status()).waiting_for
        await until(lambda: clock.advance(2) or "2 of wait" in caplog.text, timeout=10)
        assert caplog.text.count("Limits.driven_sessions") == 1
        gate.opened.set()
        assert await results_of(turns) == ["through"] * 5


async def test_tenants_take_turns(database):
    gate, served = Gate(), []

    async def reply(request):
        await gate.wait()
        served.append(request.prompt)
        return "done"

    expert = Expert("clerk", model=ScriptedModel(reply))
    async with App(database, experts=[expert], limits=ONE) as app:
        turns = [(await begin(as_tenant(app, "a"), expert, "a0"))[1]]
        await gate.reached.wait()
        for prompt in [*(f"a{n}" for n in range(1, 8)), "b1", "b2"]:
            turns.append((await begin(as_tenant(app, prompt[0]), expert, prompt))[1])
        gate.opened.set()
        await results_of(turns)
    assert sorted(served, key=lambda prompt: prompt[0]) == sorted(served)
    assert served.index("b1") <= 3
    assert served.index("b2") == served.index("b1") + 2


@pytest.mark.sqlite
async def test_a_backlog_from_before_a_restart_is_bounded_and_shared_too(database):
    served, at_once = [], []

    async def reply(request):
        served.append(request.prompt)
        await app.list_sessions()  # Others get their chance to start.
        at_once.append(driven())
        return "done"

    def driven():
        return sum(live.holding for live in wiring_of(app).engine._open.values())

    expert = Expert("clerk", model=ScriptedModel(reply))
    async with App(database, drive=False) as front:
        turns = [(await begin(as_tenant(front, t), expert, t))[1] for t in "a" * 12 + "b"]
        app = App(database, experts=[expert], limits=TWO)
        async with app:
            await results_of(turns)
    assert max(at_once) == 2
    assert served.index("b") <= 4


async def test_a_tool_that_runs_another_session_does_not_queue_behind_itself(database, monkeypatch):
    monkeypatch.setattr("retinue.dispatch.slots.LONG_CALL", 3600)

    async def consult() -> str:
        return await app.run(ECHO, "inner")

    expert = caller(call("consult"), consult)
    async with App(database, limits=TWO, drain_timeout=0) as app, asyncio.timeout(30):
        assert await asyncio.gather(*(app.run(expert, "Go") for _ in range(5))) == ["INNER"] * 5


@pytest.mark.sqlite
async def test_tools_that_wait_for_sessions_in_the_queue_do_not_deadlock(database, monkeypatch):
    monkeypatch.setattr("retinue.dispatch.slots.LONG_CALL", 0.02)
    monkeypatch.setattr("retinue.dispatch.embedded.TIMING_INTERVAL", 0.01)
    everyone = asyncio.Barrier(7)

    async def meet() -> str:
        await everyone.wait()
        return "met"

    expert = caller(call("meet"), meet)
    async with App(database, limits=TWO, drain_timeout=0) as app, asyncio.timeout(30):
        assert await asyncio.gather(*(app.run(expert, "Go") for _ in range(7))) == ["met"] * 7


async def test_no_slot_is_lost_to_sessions_that_end_in_other_ways(database, monkeypatch):
    monkeypatch.setattr("retinue.dispatch.slots.LONG_CALL", 3600)
    gate = Gate()
    expert = caller(call("wait"), gate.wait)
    async with App(database, limits=ONE) as app, asyncio.timeout(30):
        driven, _ = await begin(app, expert)
        await gate.reached.wait()
        (deleted, _), (closed, _), (_, turn) = [await begin(app, expert) for _ in range(3)]
        await app.delete_session(deleted.id)
        await closed.close()
        assert await turn.interrupt() == "cancelled"
        await app.delete_session(driven.id)
        idle = await app.create_session(ECHO)
        await idle.set_budget(None)
        assert await app.run(ECHO, "one") == "ONE"
        assert await ask(idle, "two") == "TWO"
    assert gate.entries == 1


async def test_a_session_with_many_prompts_gives_way_between_turns(database):
    gate, served = Gate(), []

    async def reply(request):
        await gate.wait()
        served.append(request.prompt)
        return "done"

    expert = Expert("clerk", model=ScriptedModel(reply))
    async with App(database, experts=[expert], limits=ONE) as app:
        busy = await as_tenant(app, "a").create_session(expert)
        turns = [await busy.prompt(f"a{n}") for n in range(4)]
        await gate.reached.wait()
        turns.append((await begin(as_tenant(app, "b"), expert, "b"))[1])
        gate.opened.set()
        await results_of(turns)
    assert served == ["a0", "b", "a1", "a2", "a3"]
