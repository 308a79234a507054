"""Several apps on one PostgreSQL database. Each is a process, as far as the others can tell."""

import asyncio

import asyncpg
import pytest

from retinue import App, Expert, Limits, SessionNotFound, tool
from retinue.testing import ManualClock, ScriptedModel, call
from tests.cluster.waiting import Gate, until

JOBS = "SELECT count(*) FROM pgqueuer"


def labourer(gate, id="labourer"):
    model = ScriptedModel(lambda asked: asked.results[0].outcome if asked.results else call("work"))
    return Expert(id, model=model, tools=[gate.tool])


def greeter(reply="hello", id="greeter"):
    return Expert(id, model=ScriptedModel(lambda _: reply))


async def prompted(app, expert, content="go"):
    return await (await app.create_session(expert)).prompt(content)


async def test_a_prompt_with_no_worker_up_starts_when_one_is(url, sql):
    async with App(url, drive=False) as front:
        session = await front.create_session(greeter())
        turns = [await session.prompt("one"), await session.prompt("two")]
        assert "greeter" in (await session.get_status()).waiting_for
        assert sql(JOBS) == "1"
        async with App(url, experts=[greeter()]):
            assert [await turn.result() for turn in turns] == ["hello", "hello"]
        assert sql(JOBS) == "0"


async def test_a_lost_job_is_replaced(url, sql):
    async with App(url, drive=False) as front:
        turn = await prompted(front, greeter())
        sql("DELETE FROM pgqueuer")
        async with App(url, experts=[greeter()]):
            assert await turn.result() == "hello"


async def test_a_job_lost_in_mid_call_does_not_repeat_the_call(url, sql):
    gate, clock = Gate(), ManualClock()
    async with App(url, on_restart="continue", clock=clock) as app:
        turn = await prompted(app, labourer(gate))
        await gate.reached()
        sql("DELETE FROM pgqueuer")
        await until(lambda: clock.advance(2) or gate.cancelled.is_set())
        assert await turn.result() == "indeterminate"
    assert (gate.calls, sql(JOBS)) == (1, "0")


async def test_a_worker_gets_only_the_experts_that_it_holds(url):
    a, b, c = (greeter(id, id) for id in "abc")
    async with App(url, drive=False) as front, App(url, experts=[a]), App(url, experts=[b]):
        unserved, *served = [await prompted(front, expert) for expert in (c, a, b, a)]
        assert [await turn.result() for turn in served] == ["a", "b", "a"]
        assert await unserved.get_status() == "queued"


async def test_an_app_drives_its_own_sessions_and_not_their_namesakes(url):
    async with App(url, drive=False) as front, App(url) as one, App(url) as two:
        others = [await prompted(front, greeter()) for _ in range(120)]  # more than a page
        ids = [(await app.create_session(greeter(n))).id for app, n in ((one, "1"), (two, "2"))]
        turns = [await (await front.get_session(id)).prompt("hi") for id in ids]
        assert [await turn.result() for turn in turns] == ["1", "2"]
        assert await others[0].get_status() == "queued"


async def test_a_worker_drives_no_more_sessions_than_its_limit(url, sql):
    gate = Gate()
    expert = labourer(gate)
    async with App(url, experts=[expert], limits=Limits(driven_sessions=3)) as app:
        turns = [await prompted(app, expert) for _ in range(8)]
        await gate.reached(3)
        assert sql(f"{JOBS} WHERE status = 'picked'") == "3"
        gate.opened.set()
        assert [await turn.result() for turn in turns] == ["ok"] * 8


async def test_a_worker_goes_through_a_backlog_without_waiting_to_poll(url, sql, monkeypatch):
    monkeypatch.setattr("retinue.dispatch.cluster.worker.POLL_INTERVAL", 3600)
    gate = Gate()
    expert = labourer(gate)
    async with App(url, drive=False) as front:
        for _ in range(40):
            await prompted(front, expert)
    async with App(url, experts=[expert], limits=Limits(driven_sessions=12)):
        await gate.reached(12)
        gate.opened.set()
        await until(lambda: sql(JOBS) == "0")
    assert gate.calls == 40


async def test_a_new_job_wakes_an_idle_worker_and_is_all_that_the_queue_announces(url, monkeypatch):
    monkeypatch.setattr("retinue.dispatch.cluster.worker.POLL_INTERVAL", 3600)
    heard = []
    listener = await asyncpg.connect(url)
    await listener.add_listener("retinue_jobs", lambda *notice: heard.append(notice))
    async with App(url, drive=False) as front, App(url, experts=[greeter()]):
        for _ in range(3):
            assert await (await prompted(front, greeter())).result() == "hello"
    await listener.execute("SELECT")
    await listener.close()
    assert len(heard) == 3


async def test_a_hundred_sessions_share_ten_connections(url, sql):
    gate = Gate()
    expert = labourer(gate)
    async with App(url, experts=[expert]) as app:
        turns = await asyncio.gather(*(prompted(app, expert) for _ in range(100)))
        await gate.reached(100)
        ours = "application_name = 'retinue' AND datname = current_database()"
        assert 3 <= int(sql(f"SELECT count(*) FROM pg_stat_activity WHERE {ours}")) <= 10
        gate.opened.set()
        assert await asyncio.gather(*(turn.result() for turn in turns)) == ["ok"] * 100


async def test_a_long_tool_on_a_healthy_worker_is_not_started_again(url, sql):
    gate = Gate()
    options = {"experts": [labourer(gate)], "heartbeat_timeout": 2}
    async with App(url, **options) as app, App(url, **options):
        turn = await prompted(app, options["experts"][0])
        await gate.reached()
        await until(lambda: sql("SELECT now() - created > '4 s' FROM pgqueuer") == "t")
        gate.opened.set()
        assert (await turn.result(), gate.calls) == ("ok", 1)


async def test_a_prompt_that_lands_as_the_driver_lets_go_runs(url, sql):
    async def chat(session):
        turns = []
        for pause in range(20):
            turns.append(await session.prompt("hi"))
            await asyncio.sleep(pause / 1000)  # to land on every part of the last turn
        return [await turn.result() for turn in turns]

    async with App(url, drive=False) as front, App(url, experts=[greeter()], clock=ManualClock()):
        sessions = [await front.create_session(greeter()) for _ in range(3)]
        assert await asyncio.gather(*map(chat, sessions)) == [["hello"] * 20] * 3
    assert sql(JOBS) == "0"


async def test_an_awaiting_session_holds_no_job_and_its_deadline_outlives_the_worker(url, sql):
    @tool(approval=True, approval_timeout=3600)
    def work() -> str:
        """Do the work."""

    clock = ManualClock()
    expert = Expert("asker", model=ScriptedModel(call("work"), "gave up"), tools=[work])
    async with App(url, drive=False, clock=clock) as front:
        turn = await prompted(front, expert)
        async with App(url, experts=[expert], clock=clock):
            assert await turn.settled() == "awaiting"
            assert sql(JOBS) == "0"
        clock.advance(3601)
        async with App(url, experts=[expert], clock=clock):
            assert await turn.result() == "gave up"


async def test_a_worker_that_leaves_finishes_its_call_and_hands_on_at_once(url):
    gate = Gate()
    options = {"experts": [labourer(gate)], "heartbeat_timeout": 3600}
    async with App(url, drive=False, on_restart="continue") as front:
        leaving = await App.open(url, **options)
        turn = await prompted(front, options["experts"][0])
        await gate.reached()
        async with App(url, **options):
            left = asyncio.create_task(leaving.aclose())
            await asyncio.sleep(0)
            gate.opened.set()
            await left
            assert (await turn.result(), gate.calls) == ("ok", 1)


async def test_a_worker_that_cannot_finish_in_time_gives_its_job_back(url):
    gate = Gate()
    options = {"experts": [labourer(gate)], "heartbeat_timeout": 3600, "drain_timeout": 0}
    async with App(url, drive=False, on_restart="continue") as front:
        async with App(url, **options):
            turn = await prompted(front, options["experts"][0])
            await gate.reached()
        async with App(url, **options):
            assert (await turn.result(), gate.calls) == ("indeterminate", 1)


async def test_an_interrupt_from_another_process_stops_the_call(url, sql):
    gate = Gate()
    expert = labourer(gate)
    async with App(url, drive=False) as front, App(url, experts=[expert], clock=ManualClock()):
        turn = await prompted(front, expert)
        await gate.reached()
        await turn.interrupt()
        await gate.cancelled.wait()
        await until(lambda: sql(JOBS) == "0")


@pytest.mark.parametrize("begun", [False, True])
async def test_a_deleted_session_leaves_no_job(url, sql, begun):
    gate = Gate()
    expert = labourer(gate)
    async with App(url, drive=False) as front:
        session = await front.create_session(expert)
        await session.prompt("go")
        if not begun:
            await front.delete_session(session.id)
        async with App(url, experts=[expert]):
            if begun:
                await gate.reached()
                await front.delete_session(session.id)
            await until(lambda: sql(JOBS) == "0")
        with pytest.raises(SessionNotFound):
            await front.get_session(session.id)
    assert gate.calls == begun
