import asyncio
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from retinue import App, Expert, SessionExists, tool
from retinue.app.edge import wiring_of
from retinue.catalog.keys import Keys
from retinue.cli.commands import db
from retinue.testing import Crash, ScriptedModel, call
from tests.cluster.test_dispatch import greeter, labourer, prompted
from tests.cluster.waiting import Gate


@tool(approval=True)
def pay() -> str:
    """Pay."""
    return "paid"


PAYER = Expert("payer", model=ScriptedModel(call("pay"), "done"), tools=[pay])


@pytest.fixture
def source(tmp_path):
    return str(tmp_path / "one machine.db")


async def copy(source, target):
    from typer.testing import CliRunner

    return await asyncio.to_thread(CliRunner().invoke, db.commands, ["copy", source, target])


async def test_everything_comes_across_and_work_goes_on(source, blank):
    gate = Gate()
    async with App(source, on_restart="continue") as app:
        idle = await app.create_session(greeter(), metadata={"user": "\0é"})
        first = await idle.prompt("x" * 100_000, request_id="first")
        await first.result()
        events = await idle.list_events()
        awaiting = await app.create_session(PAYER)
        await (await awaiting.prompt("pay")).settled()
        await app.delete_session((await app.create_session(greeter(), session_id="gone")).id)
        await wiring_of(app).store.db.scrub(0.0)  # It makes a table that PostgreSQL lacks.
        running = await app.create_session(labourer(gate))
        await running.prompt("go")
        await gate.reached()
        await Keys(wiring_of(app).store.db).create("acme")
        Crash(app).now()

    copied = await copy(source, blank)
    assert (copied.exit_code, "sessions: 4" in copied.stdout) == (0, True)

    async with App(blank, experts=[greeter(), PAYER, labourer(gate)]) as app:
        assert [found.id for found in await app.list_sessions(metadata={"user": "\0é"})] == [
            idle.id
        ]
        idle = await app.get_session(idle.id)
        assert await idle.list_events() == events
        assert (await idle.prompt("x" * 100_000, request_id="first")).id == first.id

        [ticket] = await app.list_tickets()
        await (await app.get_session(awaiting.id)).approve(ticket.id)
        for id, outcome in (awaiting.id, "done"), (running.id, "indeterminate"):
            [turn] = await (await app.get_session(id)).list_turns()
            assert await turn.result() == outcome

        with pytest.raises(SessionExists):
            await app.create_session(greeter(), session_id="gone")
        assert await (await prompted(app, PAYER)).settled() == "awaiting"  # New keys are free.
        assert await wiring_of(app).store.db.read("SELECT tenant FROM api_keys") == [("acme",)]
    assert gate.calls == 1


async def test_every_row_of_every_table_arrives_unchanged(source, blank):
    async with App(source):
        pass
    samples = {"INTEGER": 2**62, "REAL": 1 / 3, "TEXT": "é\t'\\", "BLOB": b"\0\xff"}
    with closing(sqlite3.connect(source, isolation_level=None)) as file:
        tables = file.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        rows = {
            table: tuple(
                samples[type] for _, _, type, *_ in file.execute(f"PRAGMA table_info({table})")
            )
            for (table,) in tables
        }
        for table, row in rows.items():
            file.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    assert f"Copied {len(rows)} rows" in (await copy(source, blank)).stdout
    async with App(blank, drive=False) as app:
        read = wiring_of(app).store.db.read
        there = await read("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        ours = [name for (name,) in there if not name.startswith(("pgqueuer", "installation"))]
        assert {name: (await read(f"SELECT * FROM {name}"))[0] for name in ours} == rows


async def test_files_are_copied_as_they_are_over_an_earlier_attempt(
    source, blank, tmp_path, monkeypatch
):
    async with App(source):
        pass
    monkeypatch.setenv("RETINUE_FOLDER", str(shared := tmp_path / "shared"))
    for folder, text in (Path(f"{source}-files"), "whole"), (shared, "who"):
        (work := folder / "sessions" / "work").mkdir(parents=True)
        (work / "script").write_text(text)
        (work / "script").chmod(0o555)
        (work / "link").symlink_to("nowhere")
        work.chmod(0o555)
    os.mkfifo(Path(f"{source}-files", "sessions", "pipe"))

    assert (await copy(source, blank)).exit_code == 0
    assert [path.name for path in work.parent.iterdir()] == ["work"]
    assert ((work / "script").read_text(), (work / "link").readlink().name) == ("whole", "nowhere")
    assert {path.stat().st_mode & 0o777 for path in (work, work / "script")} == {0o555}


@pytest.mark.parametrize("drive", [True, False])
async def test_a_database_that_is_in_use_is_not_copied(source, blank, drive):
    async with App(source, drive=drive):
        refused = await copy(source, blank)
    assert (refused.exit_code, "Stop it first" in refused.stderr) == (2, True)


async def test_a_target_that_holds_anything_is_left_alone(source, url, sql):
    for database in source, url:
        async with App(database) as app:
            await app.run(greeter(), "hi")
    refused = await copy(source, url)
    assert (refused.exit_code, "empty" in refused.stderr) == (2, True)
    assert sql("SELECT count(*) FROM sessions") == "1"


async def test_a_copy_that_is_cut_off_leaves_nothing_and_can_be_repeated(source, url, sql):
    async with App(source) as app:
        await app.run(greeter(), "hi")
    sql("ALTER TABLE runs ADD CONSTRAINT fault CHECK (false)")
    assert (await copy(source, url)).exit_code == 1
    assert sql("SELECT count(*) FROM sessions") == "0"
    sql("ALTER TABLE runs DROP CONSTRAINT fault")
    assert (await copy(source, url)).exit_code == 0


async def test_mistaken_arguments_create_nothing(source, blank, tmp_path):
    assert "There is no database" in (await copy(source, blank)).stderr
    assert "SQLite file first" in (await copy(blank, source)).stderr
    assert list(tmp_path.iterdir()) == []
