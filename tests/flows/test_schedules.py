"""Schedules fire exactly once: through changes of the clocks, downtime, crashes and workers."""

from asyncio import current_task
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from zoneinfo import ZoneInfo

import pytest

from retinue import App, Budget, Flow, Hook, InvalidInput, Local, NotFound, Repository, flow, sync
from retinue.app.edge import wiring_of
from retinue.catalog import schedules
from retinue.catalog.records import RecordStore
from retinue.core.errors import AppClosed, StorageError
from retinue.service.firing import fire_due
from retinue.testing import ManualClock, fast_forward
from tests.flows.support import echo

OSLO, DESK, DAY = ZoneInfo("Europe/Oslo"), echo("desk"), timedelta(days=1)


def clock_at(*moment):
    return ManualClock(datetime(*moment, tzinfo=OSLO).timestamp())


async def firings(app, name="it"):
    runs = reversed(await app.schedules.list_runs(name))
    return [f"{datetime.fromtimestamp(x.due_at, OSLO):%d %H:%M%z} {x.outcome}" for x in runs]


async def turns(app):
    sessions = [await app.get_session(info.id) for info in await app.list_sessions()]
    return [len(await session.list_turns()) for session in sessions]


async def test_a_month_with_three_workers(database):
    clock = clock_at(2027, 3, 10)
    async with AsyncExitStack() as apps:
        for _ in range(3):
            app = await apps.enter_async_context(App(database, clock=clock))
            await app.schedules.set("it", DESK, "Hi", cron="30 2 * * *", timezone="europe/oslo")
        await fast_forward(app, 30 * DAY)
        fired = await firings(app)
        assert fired[17:20] == [
            "27 02:30+0100 started",
            "28 03:00+0200 started",  # There was no 02:30.
            "29 02:30+0200 started",
        ]
        assert (len(fired), await turns(app)) == (30, [1] * 30)
        assert len(await app.list_sessions(metadata={"schedule": "it"})) == 30


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("30 2 * * *", ["02:30+0200"]),
        ("30 * * * *", ["01:30+0200", "02:30+0200", "02:30+0100", "03:30+0100"]),
    ],
)
async def test_the_hour_that_autumn_repeats_with_a_deploy_every_ten_minutes(
    tmp_path, cron, expected
):
    clock = clock_at(2027, 10, 31, 1, 5)
    for _ in range(23):
        async with App(tmp_path / "db", clock=clock) as app:
            await app.schedules.set("it", DESK, "Hi", cron=cron, timezone="Europe/Oslo")
            await fast_forward(app, 300)
            fired = await firings(app)
        clock.advance(300)
    assert fired == [f"31 {time} started" for time in expected]


async def test_after_downtime_the_latest_instant_fires_once(database):
    clock = clock_at(2027, 1, 1)
    for _ in range(2):
        async with App(database, clock=clock) as app:
            await app.schedules.set("it", DESK, "Hi", cron="0 3 * * *", timezone="Europe/Oslo")
            await fast_forward(app, 60)
            fired = await firings(app)
        clock.advance(10 * 86_400)
    assert fired == ["10 03:00+0100 started"]


async def test_a_one_off_into_a_session_fires_once_however_often_it_is_set(database):
    clock, at = clock_at(2027, 1, 1), datetime(2027, 1, 2, 9)
    async with App(database, clock=clock) as app:
        session = await app.create_session(DESK, session_id="customer")
        for id, name in [("customer", "it"), ("nobody", "lost")] * 3:
            options = {"at": at, "timezone": "Europe/Oslo", "session_id": id}
            await app.schedules.set(name, DESK, "Well?", **options)
            await fast_forward(app, DAY)
        assert [await turn.result() for turn in await session.list_turns()] == ["Well?"]
        assert await firings(app) == ["02 09:00+0100 started"]
        assert (await app.schedules.get("it")).next_at is None
        [lost] = await app.schedules.list_runs("lost")
        assert (lost.outcome, lost.error.code) == ("failed", "session_not_found")


@pytest.mark.parametrize("overlap", [False, True])
async def test_while_its_last_turn_is_unfinished(database, overlap, monkeypatch):
    @flow
    async def slow(flow: Flow):
        await flow.sleep("long", 5.5 * DAY)

    monkeypatch.setattr(schedules, "RUNS_KEPT", 2)
    async with App(database, clock=clock_at(2027, 1, 1, 12)) as app:
        await app.schedules.set("it", slow, "Go", cron="0 3 * * *", overlap=overlap)
        await fast_forward(app, 7 * DAY)
        assert len(await turns(app)) == (7 if overlap else 2)
        outcomes = [run.outcome for run in await app.schedules.list_runs("it")]
        assert outcomes == ["started", "started" if overlap else "skipped"]


async def test_running_now_does_not_hide_an_unfinished_turn(database):
    @flow
    async def slow_at_night(flow: Flow):
        await flow.sleep("long", 9 * DAY if flow.now().hour == 3 else 0)

    async with App(database, clock=clock_at(2027, 1, 1, 12)) as app:
        await app.schedules.set("it", slow_at_night, "Go", cron="0 3 * * *")
        await fast_forward(app, DAY)
        await app.schedules.run_now("it")
        await fast_forward(app, DAY)
        assert [x.split()[-1] for x in await firings(app)] == ["started", "started", "skipped"]


async def test_pausing_running_now_and_deleting(database, tmp_path):
    clock = clock_at(2027, 1, 1, 12)
    options = {"cron": "0 3 * * *", "budget": Budget(tokens=900), "environment": Local(tmp_path)}
    async with App(database, clock=clock) as app, App(database, clock=clock, drive=False) as other:
        await app.schedules.set("it", DESK, "Hi", **options)
        await other.schedules.pause("it")
        assert (await app.schedules.set("it", DESK, "Hello", **options)).paused
        assert (await other.schedules.run_now("it")).outcome == "pending"
        await fast_forward(app, 3 * DAY)
        run = await app.schedules.run_now("it")
        session = await app.get_session(run.session_id)
        assert await (await session.get_turn(run.turn_id)).result() == "Hello"
        assert await session.get_budget() == Budget(tokens=900)
        assert str(tmp_path) in repr(session.manifest)
        await other.schedules.resume("it")
        await fast_forward(app, DAY)
        assert [each[:8] for each in await firings(app)] == ["01 12:00", "04 12:00", "05 04:00"]
        await other.schedules.delete("it")
        await fast_forward(app, 3 * DAY)
        assert (await turns(app), await app.schedules.list()) == ([1, 1, 1], [])
        with pytest.raises(NotFound, match="no schedule 'it'"):
            await app.schedules.list_runs("it")


@pytest.mark.parametrize("landed", [False, True], ids=["lost", "landed"])
async def test_a_crash_at_every_write_of_a_firing(database, landed):
    clock = clock_at(2027, 1, 1, 12)
    options = {"clock": clock, "experts": [DESK], "on_restart": "continue"}
    for fatal in count(1):
        async with App(database, **options) as app:
            await app.schedules.set("it", DESK, "Hi", cron="0 3 * * *")
            wiring, writes = wiring_of(app), count(1)

            async def dying(statements, write=wiring.store.db.write, n=writes, fatal=fatal):
                if (number := next(n)) < fatal + landed:
                    await write(statements)
                if number >= fatal:
                    raise AppClosed("The process is gone.")

            wiring.store.db.write = dying
            clock.advance(86_400)
            with suppress(AppClosed):
                await fire_due(wiring)
            wiring.engine.halt()
            del wiring.store.db.write
        async with App(database, **options) as app:
            await fast_forward(app, 60)
            assert await turns(app) == [1] * fatal
            assert [x.outcome for x in await app.schedules.list_runs("it")] == ["started"] * fatal
        if fatal == 6:
            break


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"cron": "61 * * * *"}, "not a cron line. Bad minute"),
        ({"cron": "0 0 30 2 *"}, "not a cron line"),
        ({"cron": "@daily"}, "Give minute, hour"),
        ({"cron": "0 3 * * *", "timezone": "Europe/Olso"}, "such as Europe/Oslo"),
        ({"cron": "0 3 * * *", "timezone": "../etc"}, "not a time zone"),
        ({"at": datetime(2030, 1, 1)}, "could be anywhere"),
        ({"at": "tomorrow"}, "must be a datetime"),
        ({}, "either"),
        ({"cron": "0 3 * * *", "session_id": "s", "metadata": {"a": 1}}, "no session is created"),
    ],
)
def test_a_mistake_is_refused_when_it_is_set(tmp_path, options, why):
    with sync.App(tmp_path / "db") as app:
        app.schedules.set("it", DESK, "Hi", at=datetime(2999, 1, 1, tzinfo=UTC))
        before = app.schedules.list()
        with pytest.raises(InvalidInput, match=why):
            app.schedules.set("it", DESK, "Hi", **options)
        assert app.schedules.list() == before


async def test_a_relative_path_is_from_where_the_schedule_was_set(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    async with App(tmp_path / "r.db") as app:
        monkeypatch.chdir(tmp_path)
        options = {"inputs": [Repository("code")], "environment": Local("work")}
        await app.schedules.set("it", DESK, "Hi", cron="0 3 * * *", **options)
        monkeypatch.chdir("elsewhere")
        manifest = (await app.get_session((await app.schedules.run_now("it")).session_id)).manifest
    assert manifest.environment.path == str(tmp_path / "work")
    assert manifest.inputs[0].url == str(tmp_path / "code")


async def test_looking_for_what_is_due_takes_one_read_while_nothing_is(database):
    clock = clock_at(2027, 1, 1)
    async with App(database, clock=clock, experts=[DESK]) as app:
        wiring, reads = wiring_of(app), []

        async def counted(sql, *parameters, read=wiring.store.db.read):
            reads.append(current_task())
            return await read(sql, *parameters)

        wiring.store.db.read = counted
        assert await fire_due(wiring) is None
        assert reads.count(current_task()) == 1
        schedule = await app.schedules.set("it", DESK, "Hi", cron="0 3 * * *")
        reads.clear()
        assert await fire_due(wiring) == schedule.next_at
        assert reads.count(current_task()) == 1


async def test_a_finished_turn_is_no_overlap_though_its_run_is_still_pending(database, monkeypatch):
    async def fail(*_):
        raise StorageError("The run could not be settled.")

    clock = clock_at(2027, 3, 10)
    async with App(database, clock=clock) as app:
        session = await app.create_session(DESK)
        await app.schedules.set("it", DESK, "Hi", cron="0 * * * *", session_id=session.id)
        monkeypatch.setattr(RecordStore, "change", fail)
        for fired in 1, 2:
            clock.advance(3600)
            await fire_due(wiring_of(app))
            assert [await turn.result() for turn in await session.list_turns()] == ["Hi"] * fired
        assert await firings(app) == ["10 01:00+0100 pending", "10 02:00+0100 pending"]


async def test_a_firing_has_not_failed_if_another_process_got_its_prompt_in(database):
    overtaken = []

    class Overtaken(Hook):
        async def on_input(self, context, content):
            if not overtaken:
                [(_, run)] = await schedules.due(wiring_of(app).store.db, schedules.StoredRun, 0)
                overtaken.append(run)
                same = await other.get_session("s")
                overtaken.append(await same.prompt("Hi", request_id=run.request_id))
                raise TimeoutError

    hooks, clock = [Overtaken()], clock_at(2027, 3, 10)
    async with (
        App(database, hooks=hooks, clock=clock) as app,
        App(database, hooks=hooks, clock=clock, drive=False) as other,
    ):
        await app.create_session(DESK, session_id="s")
        await app.schedules.set("it", DESK, "Hi", cron="0 * * * *", session_id="s")
        await fast_forward(app, 3600, patience=60)
        [run] = await app.schedules.list_runs("it")
        assert (run.outcome, run.turn_id) == ("started", overtaken[-1].id)
