import asyncio

import pytest

from retinue import App, Limits, Local, StorageError, TicketError, TurnFailed, TurnInterrupted
from retinue.app.edge import wiring_of
from retinue.testing import Crash, ManualClock
from tests.acp.waiting import ask, event, gone, outcomes, working


async def test_an_interrupt_reaches_it_and_ends_what_it_started(app, harness, tmp_path):
    (folder := tmp_path / "work").mkdir()
    session = await app.create_session(harness(), environment=Local(folder))
    turn = await session.prompt("!work")
    processes = await working(session)
    await turn.interrupt()
    assert "!work" in await ask(session, "!recall")
    await gone(*processes)
    assert (folder / "cancelled").exists()
    assert await outcomes(session) == ["indeterminate"]


@pytest.mark.sqlite
async def test_an_interrupt_answers_its_open_request_as_cancelled(app, harness):
    session = await app.create_session(harness())
    turn = await session.prompt("!note_verdict")
    assert await turn.settled() == "awaiting"
    await turn.interrupt()
    assert "verdict: cancelled" in await ask(session, "!recall")


async def test_its_death_is_seen_though_a_child_holds_its_output(app, harness):
    session = await app.create_session(harness())
    turn = await session.prompt("!work")
    process, child = await working(session)
    process.kill()
    with pytest.raises(TurnFailed, match="may or may not") as failure:
        await turn.result()
    assert failure.value.code == "step_indeterminate"
    await gone(child)
    assert await outcomes(session) == ["indeterminate"]
    assert "!work" in await ask(session, "!recall")


async def test_its_death_revokes_its_tickets(app, harness):
    session = await app.create_session(harness())
    turn = await session.prompt("!announce\n!write a.txt")
    assert await turn.settled() == "awaiting"
    [ticket] = await session.list_tickets()
    [process] = await working(session)
    process.kill()
    with pytest.raises(TurnFailed):
        await turn.result()
    with pytest.raises(TicketError, match="revoked"):
        await session.approve(ticket.id)
    assert await ask(session, "Again.") == "heard"


@pytest.mark.parametrize("crash", [False, True], ids=["closed", "crashed"])
@pytest.mark.parametrize("policy", ["interrupt", "continue"])
async def test_a_step_left_awaiting_is_never_repeated(database, harness, policy, crash):
    expert = harness()
    async with App(database, on_restart=policy) as app:
        session = await app.create_session(expert)
        turn = await session.prompt("!announce\n!write a.txt")
        await turn.settled()
        [process] = await working(session)
        if crash:
            Crash(app).now()
    await gone(process)

    async with App(database, experts=[expert]) as app:
        session = await app.get_session(session.id)
        turn = await session.get_turn(turn.id)
        if policy == "interrupt":
            with pytest.raises(TurnInterrupted):
                await turn.result()
        else:
            assert await turn.result() == "heard"
        assert (await event(session, "ticket.closed")).outcome == "revoked"
        prompts = await ask(session, "!recall")
        assert prompts.count("!write") == 1
        assert ("cut short" in prompts) == (policy == "continue")


async def test_a_commit_that_lands_unheard_records_nothing_twice(app, harness, monkeypatch):
    def add(a: int, b: int) -> int:
        return a + b

    store = wiring_of(app).store
    append = store.append

    async def unheard(commit):
        await append(commit)
        if commit.facts and commit.facts[0].type.startswith(("model.", "call.", "ticket.opened")):
            raise StorageError("The answer was lost.")

    monkeypatch.setattr(store, "append", unheard)
    session = await app.create_session(harness(tools=[add]))
    turn = await session.prompt('!use add {"a": 1, "b": 2}\n!write a.txt')
    await session.approve((await event(session, "ticket.opened")).ticket.id)
    assert await turn.result() == "3|wrote a.txt"
    assert await outcomes(session) == ["ok", "ok"]


async def test_waiting_for_a_person_is_not_silence(database, harness):
    clock = ManualClock()
    async with App(database, clock=clock) as app:
        session = await app.create_session(harness())
        turn = await session.prompt("!write a.txt")
        await turn.settled()
        clock.advance(3 * 86400)
        await session.approve((await session.list_tickets())[0].id)
        assert await turn.result() == "wrote a.txt"


async def test_a_harness_that_goes_silent_is_ended_and_not_asked_again(database, harness):
    clock = ManualClock()
    async with App(database, clock=clock, limits=Limits(harness_silence=1000)) as app:
        session = await app.create_session(harness())
        turn = await session.prompt("!work")
        processes = await working(session)
        while await turn.get_status() == "running":  # The wait for our own commit is excused.
            clock.advance(1001)
            await asyncio.sleep(0.01)
        with pytest.raises(TurnFailed, match=r"Limits\.harness_silence"):
            await turn.result()
        await gone(*processes)
