"""Connections that are lost at the worst moment."""

import asyncio

import pytest

from retinue import App, StorageError
from tests.cluster.proxy import Proxy
from tests.cluster.test_dispatch import JOBS, greeter, labourer, prompted
from tests.cluster.waiting import Gate, until

both_ways = pytest.mark.parametrize("landed", [False, True], ids=["lost", "landed"])


async def types_of(session):
    return [event.type for event in await session.list_events()]


@both_ways
async def test_a_prompt_whose_commit_is_cut_is_stored_and_enqueued_once(proxy, sql, landed):
    async with App(proxy.url, drive=False) as app:
        session = await app.create_session(greeter())
        proxy.cut_next_commit(landed=landed)
        turn = await session.prompt("hi")
        assert [each.id for each in await session.list_turns()] == [turn.id]
    assert (proxy.cuts, sql(JOBS)) == (1, "1")


async def test_a_caller_is_told_when_the_outcome_is_unknown_and_may_ask_again(proxy):
    async with App(proxy.url, drive=False) as app:
        session = await app.create_session(greeter())
        proxy.cut_next_commit(landed=True, go_away=True)
        with pytest.raises(StorageError):
            await session.prompt("hi", request_id="once")
        proxy.come_back()
        await session.prompt("hi", request_id="once")
        assert len(await session.list_turns()) == 1


@both_ways
async def test_the_database_goes_away_in_mid_commit_for_longer_than_a_heartbeat(
    url, proxy, sql, landed
):
    """The sessions would be interrupted if either worker took the other for dead."""
    gate, slow = Gate(), Gate()
    a, b = labourer(gate, "a"), labourer(slow, "b")
    options = {"experts": [a, b], "heartbeat_timeout": 2}
    async with App(url, drive=False) as front, App(proxy.url, **options), App(proxy.url, **options):
        sessions = [await front.create_session(expert) for expert in (a, a, a, b, b, b)]
        turns = [await session.prompt("go") for session in sessions]
        await gate.reached(3)
        await slow.reached(3)
        proxy.cut_next_commit(landed=landed, go_away=True)
        gate.opened.set()
        await until(lambda: proxy.cuts)
        turns.append(await prompted(front, a))
        stale = f"{JOBS} WHERE entrypoint LIKE 'b%' AND now() - heartbeat > '3 s'"
        await until(lambda: sql(stale) == "3")
        proxy.come_back()
        await until(lambda: sql(stale) == "0")
        slow.opened.set()
        assert [await turn.result() for turn in turns] == ["ok"] * 7
        first, *rest = await asyncio.gather(*map(types_of, sessions))
    assert rest == [first] * 5
    assert (gate.calls, slow.calls, sql(JOBS)) == (4, 3, "0")


async def test_a_database_that_falls_silent_makes_no_worker_look_dead(url, proxy, sql):
    """The idle worker's request for stale jobs is the first that the database gets to answer."""
    gate = Gate()
    options = {"experts": [labourer(gate)], "heartbeat_timeout": 2}
    with Proxy(url) as nearer:
        async with App(proxy.url, **options) as busy:
            turn = await prompted(busy, options["experts"][0])
            await gate.reached()
            async with App(nearer.url, **options) as idle:
                await idle.run(greeter(), "Its connections are open after this.")
                proxy.fall_silent()
                nearer.fall_silent()
                stale = f"{JOBS} WHERE now() - heartbeat > '3 s'"
                await until(lambda: sql(stale) == "1")
                nearer.come_back()
                await idle.run(greeter(), "It has looked for work after this.")
                proxy.come_back()
                gate.opened.set()
                assert (await turn.result(), gate.calls) == ("ok", 1)


async def test_a_worker_that_took_a_session_and_never_heard_so_does_not_restart_it(
    url, proxy, caplog
):
    async with App(url, drive=False) as front, App(proxy.url, experts=[greeter()]) as worker:
        await worker.run(greeter(), "Start-up has commits of its own, and is over after this.")
        proxy.cut_next_commit(landed=True, go_away=True)
        turn = await prompted(front, greeter())
        await until(lambda: "is waiting for storage" in caplog.text)
        assert await turn.get_status() == "running"
        proxy.come_back()
        assert await turn.result() == "hello"
