"""`open_session`, `session.update` and retention."""

import asyncio
from contextlib import aclosing, suppress
from datetime import timedelta

import pytest

from retinue import (
    App,
    BindingMismatch,
    InvalidInput,
    SessionNotFound,
    ToolContext,
    sync,
    tool,
)
from retinue.app.edge import wiring_of
from retinue.testing import ManualClock, call
from tests.app.support import Gate, ask, begin, caller
from tests.control.support import echoing, facts

DAY = 86_400
MONTH = timedelta(days=30)


async def swept(app):
    """The sessions that are left once a sweep has ended."""
    await wiring_of(app).engine.retention.sweep()
    return {info.id for info in await app.list_sessions()}


async def test_a_key_gives_one_session_to_all_who_race_for_it(database):
    desk = echoing()
    async with App(database) as one, App(database) as two:
        racing = (app.open_session(desk, "customer-7") for app in (one, two) * 8)
        [id] = {session.id for session in await asyncio.gather(*racing)}
        assert (await one.open_session(desk, "customer-8")).id != id
        assert await ask(await two.open_session(desk, "customer-7"), "Hi") == "desk: Hi"
        with pytest.raises(BindingMismatch):
            await one.open_session(echoing(id="other"), "customer-7")
        await one.delete_session(id)
        anew = await two.open_session(desk, "customer-7", metadata={"new": True})
        assert (anew.id != id, anew.metadata, await anew.list_turns()) == (True, {"new": True}, [])


async def test_an_update_is_a_fact_that_tools_and_filters_see(database):
    def plan(context: ToolContext) -> str:
        return str(dict(context.metadata))

    async with App(database) as app, App(database) as other:
        expert = caller([call("plan")], plan)
        session = await app.create_session(expert, metadata={"plan": "free", "a": 1, "b": 2})
        handle = await other.get_session(session.id)
        await handle.update(metadata={"plan": "gold", "a": None}, title="Refund")
        await handle.update(title="Refund")
        assert await ask(session, "Go") == str(handle.metadata) == "{'plan': 'gold', 'b': 2}"
        [found] = await app.list_sessions(metadata={"plan": "gold"})
        assert (found.title, len(await facts(session, "session.updated"))) == ("Refund", 1)
        await session.update(title="")
        assert (session.title, session.metadata) == (None, handle.metadata)
        with pytest.raises(InvalidInput, match="title"):
            await session.update(title=5)


async def test_a_session_goes_once_it_has_been_idle_for_long_enough(database):
    clock, gate = ManualClock(), Gate()
    async with App(database, clock=clock, retention=MONTH) as app:
        idle, used = await app.create_session(echoing()), await app.create_session(echoing())
        brief = await app.create_session(echoing(), retention=timedelta(days=1))
        lasting = await app.create_session(echoing(), retention=timedelta(days=90))
        awaiting, turn = await begin(app, caller([call("wait")], tool(approval=True)(gate.wait)))
        await turn.settled()
        clock.advance(29 * DAY)
        await ask(used, "Still here")
        assert brief.id not in (left := await swept(app))
        assert len(left) == 4
        clock.advance(2 * DAY)
        assert await swept(app) == {used.id, lasting.id, awaiting.id}
        with pytest.raises(SessionNotFound):
            await idle.prompt("Hello?")


@pytest.mark.sqlite
async def test_the_sweep_runs_unasked_and_a_branch_outlives_its_source(database):
    clock = ManualClock()
    async with App(database, clock=clock) as app:
        source = await app.create_session(echoing(), retention=MONTH)
        await ask(source, "Hi")
        clock.advance(20 * DAY)
        branch = await source.branch()
        async with aclosing(source.subscribe_events()) as events:
            await anext(events)
            clock.advance(11 * DAY)
            with suppress(SessionNotFound):
                async for _ in events:
                    pass
        assert [info.id for info in await app.list_sessions()] == [branch.id]
        assert len((await branch.get_message_history())[0].messages) == 2


@pytest.mark.sqlite
async def test_a_key_never_gives_a_session_that_has_expired(database):
    clock = ManualClock()
    async with App(database, clock=clock, drive=False) as app:
        first = await app.open_session(echoing(), "customer-7", retention=MONTH)
        clock.advance(31 * DAY)
        assert (await app.open_session(echoing(), "customer-7")).id != first.id


@pytest.mark.parametrize("retention", [30, timedelta(0), timedelta(days=-1), "30d"])
def test_a_retention_must_be_a_positive_timedelta(retention):
    with pytest.raises(InvalidInput, match="retention must be a positive timedelta"):
        App("unused.db", retention=retention)


def test_the_blocking_api_has_all_of_it(database):
    gate = Gate()
    expert = caller([call("wait")], tool(approval=True)(gate.wait))
    with sync.App(database, retention=MONTH) as app:
        session = app.open_session(expert, "customer-7")
        session.update(title="Refund")
        first = session.prompt("Go", context={"n": 1}, on_busy="refuse")
        first.settled()
        first.interrupt()
        second = first.retry(request_id="again")
        assert "stopped" in second.result()
        assert [request.reply.text for request in second.list_requests()] == [second.result()]
        session.rewind(before=first)
        assert session.get_message_history()[0].messages == []
        assert (session.title, session.get_speaker()) == ("Refund", "caller")
