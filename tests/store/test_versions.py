"""Two releases on one database."""

import asyncio
import os
import shutil
import sys
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import msgspec
import pytest

import retinue
from retinue import App, StorageError
from retinue.app.edge import wiring_of
from retinue.store.database import Statement
from retinue.testing import ManualClock, call
from tests.app.support import ECHO, Gate, ask, begin, caller
from tests.cluster.waiting import until

# It sets a budget, which in its release takes a newer reader, and then drives every session.
NEWER = """
import asyncio, sys
from retinue import App, Budget, Expert
from retinue.testing import ScriptedModel

async def main(database, id):
    expert = Expert("caller", model=ScriptedModel(lambda request: "from the newer"))
    async with App(database, drive=False) as app:
        session = await app.get_session(id)
        await session.set_budget(Budget(tokens=10**6))
        await session.prompt("More")
    print("written", flush=True)
    sys.stdin.readline()
    async with App(database, experts=[expert]) as app:
        last = (await (await app.get_session(id)).list_turns())[-1]
        print(await last.result(), flush=True)

asyncio.run(main(*sys.argv[1:]))
"""

# Every read and write of a session by format 4 began with one of these.
FORMAT_4 = (
    "SELECT key, tenant, binding, holder, epoch, floor, checkpoint, phase FROM sessions",
    "INSERT INTO sessions (id, head, floor, checkpoint) VALUES ('s', 0, 0, NULL)",
    "UPDATE sessions SET (head, floor, checkpoint) = (0, 0, NULL) WHERE id = 's'",
)


@pytest.fixture(scope="module")
def newer_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("newer")
    shutil.copytree(Path(retinue.__file__).parent, folder / "retinue")
    with (folder / "retinue/store/versions.py").open("a") as versions:
        versions.write(
            "READER += 1\n"
            "def reader_of(fact): return READER if 'budget' in fact.type else FIRST_READER\n"
        )
    return folder


@asynccontextmanager
async def newer_process(release, database, session_id):
    """Entered once it has written to the session. Gives a way to have it drive the last turn."""
    pipe, env = asyncio.subprocess.PIPE, os.environ | {"PYTHONPATH": str(release)}
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-c", NEWER, database, session_id, stdin=pipe, stdout=pipe, env=env
    )

    async def drive():
        return (await child.communicate(b"\n"))[0].decode().strip()

    try:
        assert await child.stdout.readline() == b"written\n"
        yield drive
    finally:
        if child.returncode is None:
            child.kill()
        await child.wait()


async def row_of(app, id):
    sql = "SELECT head, epoch, holder, state FROM sessions WHERE id = ?"
    return (await wiring_of(app).store.db.read(sql, id))[0]


async def test_an_older_process_leaves_a_newer_session_alone(database, newer_release, caplog):
    expert, clock = caller([]), ManualClock()
    async with App(database, drive=False) as front:
        id = (await front.create_session(expert)).id
        async with newer_process(newer_release, database, id) as drive:
            before = await row_of(front, id)
            async with App(database, experts=[expert], clock=clock) as older:
                for use in (
                    lambda: older.get_session(id),
                    lambda: older.resume_session(expert, id),
                    lambda: older.delete_session(id),
                    lambda: front.get_session(id),
                ):
                    with pytest.raises(StorageError, match="Upgrade this process") as refusal:
                        await use()
                    assert refusal.value.code == "session_too_new"
                    clock.advance(5)
                    assert await older.run(expert, "others go on") == "OTHERS GO ON"
                assert id in [each.id for each in await older.list_sessions()]
                assert await row_of(older, id) == before
                assert await drive() == "from the newer"
        assert [id in record.getMessage() for record in caplog.records] == [True]

        clock.advance(10**9)
        async with App(database, clock=clock, retention=timedelta(days=1)):
            pass
        assert [each.id for each in await front.list_sessions()] == [id]


async def test_an_older_driver_gives_the_session_up(database, newer_release, caplog):
    gate = Gate()
    expert = caller([call("wait")], gate.wait)
    async with App(database, experts=[expert], on_restart="continue") as older:
        session, turn = await begin(older, expert)
        await gate.reached.wait()
        async with newer_process(newer_release, database, session.id) as drive:
            with pytest.raises(StorageError, match="newer Retinue"):
                await turn.result()
            await until(lambda: gate.cancellations)
            assert await drive() == "from the newer"
        sql = "SELECT count(*) FROM runs WHERE ended IS NULL"
        assert await wiring_of(older).store.db.read(sql) == [(0,)]
    assert gate.entries == 1
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []


async def rewrite(app, table, column, id, edit=lambda stored: None):
    db = wiring_of(app).store.db
    [(body,)] = await db.read(f"SELECT {column} FROM {table} WHERE id = ?", id)
    edit(stored := msgspec.msgpack.decode(body))
    sql = f"UPDATE {table} SET {column} = ? WHERE id = ?"
    await db.write([Statement(sql, (msgspec.msgpack.encode(stored), id))])
    return stored


@pytest.mark.parametrize("warm", [False, True], ids=["loaded afresh", "caught up"])
async def test_a_checkpoint_keeps_the_fields_that_a_newer_release_added(database, warm):
    def add(state):
        state["mood"] = {"calm": [1, b"2"]}
        state["usage"]["joules"] = 7

    async with App(database) as older, App(database) as newer:
        session = await newer.create_session(ECHO)
        if warm:
            await older.get_session(session.id)
        await ask(session, "one")
        await rewrite(newer, "sessions", "state", session.id, add)
        await ask(await older.resume_session(ECHO, session.id), "two")
        state = await rewrite(older, "sessions", "state", session.id)
    assert state["mood"] == {"calm": [1, b"2"]}
    assert (state["usage"]["joules"], state["usage"]["requests"]) == (7, 2)


async def test_so_does_a_record_of_the_catalog(database):
    async with App(database) as app:
        id = (await app.credentials.add("token", "first")).id
        await rewrite(app, "records", "body", id, lambda record: record.update(colour="red"))
        await app.credentials.rotate(id, "second")
        record = await rewrite(app, "records", "body", id)
    assert (record["colour"], record["revision"]) == ("red", 2)


@pytest.mark.parametrize("sql", FORMAT_4, ids=["load", "create", "commit"])
async def test_a_process_of_format_4_can_do_nothing_with_sessions(database, sql):
    async with App(database) as app:
        with pytest.raises(StorageError, match="checkpoint"):
            await wiring_of(app).store.db.write([Statement(sql)])


@pytest.mark.postgres
async def test_a_job_of_format_4_is_picked_and_none_is_made_for_it(database):
    async with App(database, drive=False) as front:
        db = wiring_of(front).store.db
        _, turn = await begin(front, ECHO)
        assert await db.read("SELECT entrypoint FROM pgqueuer") != [(ECHO.id,)]
        await db.write([Statement("UPDATE pgqueuer SET entrypoint = ?", (ECHO.id,))])
        async with App(database, experts=[ECHO]):
            assert await turn.result() == "GO"
