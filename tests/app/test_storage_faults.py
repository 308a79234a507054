import asyncio
import logging
import resource
from pathlib import Path

import pytest

from retinue import App, StorageError
from retinue.app.edge import wiring_of
from retinue.store.store import SENDS
from retinue.testing import call
from tests.app.support import ECHO, Gate, ask, begin, caller, exit_code, outcomes, process, said


def fail_writes(app, times, *, landing):
    """The next writes of facts report a failure, whether or not they took effect."""
    db, left = wiring_of(app).store.db, iter(range(times))
    write = db.write

    async def failing(statements):
        has_facts = any("INTO facts" in statement.sql for statement in statements)
        if not has_facts or (number := next(left, None)) is None:
            return await write(statements)
        if landing and number == 0:
            await write(statements)
        raise StorageError("The connection was lost.")

    db.write = failing


@pytest.mark.parametrize("landing", [False, True], ids=["lost", "landed"])
@pytest.mark.parametrize("times", [1, SENDS + 1])
async def test_when_storing_a_result_fails_the_commit_is_retried_not_the_tool(
    database, times, landing
):
    gate = Gate()
    async with App(database) as app:
        session, turn = await begin(app, caller(call("wait"), gate.wait))
        await gate.reached.wait()
        fail_writes(app, times, landing=landing)
        gate.opened.set()
        assert await turn.result() == "through"
        assert (await outcomes(session), gate.entries) == (["ok"], 1)


@pytest.mark.parametrize("landing", [False, True], ids=["lost", "landed"])
async def test_a_prompt_whose_outcome_is_unknown_can_be_sent_again(database, landing):
    async with App(database) as app:
        session = await app.create_session(ECHO)
        fail_writes(app, SENDS, landing=landing)
        with pytest.raises(StorageError):
            await session.prompt("hi", request_id="r")
        turn = await session.prompt("hi", request_id="r")
        await turn.settled()
        assert await ask(session, "next") == "NEXT"
        assert [text for role, text in await said(session) if role == "user"] == ["hi", "next"]


async def run_out_of_room(database):
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    gate, stuck = Gate(), asyncio.Event()
    logging.getLogger("retinue.engine.driver").addFilter(lambda record: stuck.set())
    async with App(database) as app:
        session, turn = await begin(app, caller(call("wait"), gate.wait))
        await gate.reached.wait()
        room = Path(f"{database}-wal").stat().st_size + 100_000
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, most))
        with pytest.raises(StorageError, match="is full"):
            await session.prompt("x" * room)
        accepted = []
        with pytest.raises(StorageError, match=r"retinue\.db.*(is full|free space)"):
            for n in range(100):
                accepted.append(await session.prompt(f"p{n}"))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, most))
        gate.opened.set()
        await stuck.wait()
        assert await turn.get_status() == "running"

        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        assert (await turn.result(), gate.entries) == ("through", 1)
        assert [await each.result() for each in accepted] == [f"P{n}" for n in range(n)] != []
        assert len(await session.list_turns()) == 1 + len(accepted)
        assert not list(wiring_of(app).store.folder.glob("sessions/*/blobs/*"))


@pytest.mark.sqlite
async def test_with_no_room_nothing_is_lost_and_work_goes_on_once_there_is(database):
    with process(run_out_of_room, database) as child:  # The system's limit on a file's size.
        assert await exit_code(child) == 0


@pytest.mark.sqlite
async def test_storage_grows_linearly_over_3000_turns(database):
    sizes = []
    async with App(database) as app:
        session = await app.create_session(ECHO)
        for _ in range(3):
            for _ in range(1000):
                await ask(session, "x" * 100)
            [(pages,)] = await wiring_of(app).store.db.read("PRAGMA page_count")
            sizes.append(pages)
    assert sizes[2] - sizes[1] < 1.1 * (sizes[1] - sizes[0]) < 1.2 * sizes[0]
