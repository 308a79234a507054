"""A primary and a synchronous standby, both real."""

import asyncio
from collections import Counter
from contextlib import suppress

import pytest

from retinue import App, Expert, StorageError, ToolContext
from retinue.testing import ScriptedModel, call
from tests.app.support import ECHO
from tests.cluster.waiting import until
from tests.support.postgres import Server


@pytest.fixture
def pair():
    with Server() as primary, primary.standby(synchronous=True) as standby:
        yield primary, standby


async def insist(attempt):
    while True:
        with suppress(StorageError):
            return await attempt()
        await asyncio.sleep(0.05)


async def test_nothing_acknowledged_is_lost_and_nothing_restarts(pair, tmp_path):
    primary, standby = pair
    effects, acknowledged, closing = Counter(), [], asyncio.Event()

    async def ship(context: ToolContext) -> str:
        """Ship it."""
        effects[context.request_id] += 1
        return "shipped"

    model = ScriptedModel(lambda asked: asked.results[0].outcome if asked.results else call("ship"))
    shipper = Expert("shipper", model=model, tools=[ship])

    async def order(session):
        while not closing.is_set():
            id = f"{session.id}/{len(acknowledged)}"
            turn = await insist(lambda: session.prompt("go", request_id=id))  # noqa: B023
            acknowledged.append((turn.id, id))
            assert await insist(turn.result) == "ok"

    url = primary.url().replace("/postgres?", f",127.0.0.1:{standby.port}/postgres?")
    options = {"folder": tmp_path, "on_restart": "continue"}
    async with (
        App(url, experts=[shipper], **options),
        App(url, experts=[shipper], **options),
        App(url, drive=False, **options) as front,
        asyncio.TaskGroup() as tasks,
    ):
        for session in [await front.create_session(shipper) for _ in range(8)]:
            tasks.create_task(order(session))
        await until(lambda: len(acknowledged) > 30)
        await asyncio.to_thread(primary.kill)
        await asyncio.to_thread(standby.sql, "SELECT pg_promote()")
        before = len(acknowledged)
        await until(lambda: len(acknowledged) > before + 30)
        closing.set()
    stored = standby.sql("SELECT id FROM runs WHERE ended IS NOT NULL").split()
    assert sorted(stored) == sorted(turn_id for turn_id, _ in acknowledged)
    assert effects == Counter(id for _, id in acknowledged)


async def test_a_commit_that_only_the_primary_has_is_not_acknowledged(pair, tmp_path):
    """A commit whose connection breaks while it waits for the standby shows all the same."""
    primary, standby = pair
    waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    async with App(primary.url(), drive=False, folder=tmp_path) as app:
        session = await app.create_session(ECHO)
        await asyncio.to_thread(standby.stop)
        prompting = asyncio.create_task(session.prompt("hi"))
        first = await until(lambda: primary.sql(f"SELECT pid {waiting}"))
        primary.sql(f"SELECT pg_terminate_backend({first})")
        await until(
            lambda: prompting.done() or primary.sql(f"SELECT 1 {waiting} AND pid != {first}")
        )
        assert not prompting.done()
        await asyncio.to_thread(standby.start)
        await prompting
        assert len(await session.list_turns()) == 1
