import asyncio
import ctypes
import multiprocessing
import os
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from retinue import App, AppClosed, Expert, sync
from retinue.app.edge import wiring_of
from retinue.dispatch.presence import Presence
from retinue.store.sqlite_writer import Writer
from retinue.testing import ScriptedModel, call
from tests.app.support import ECHO, Pipe, exit_code, process

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

forks = multiprocessing.get_context("fork")


def forked(function):
    child = forks.Process(target=function, daemon=True)
    child.start()
    return child


def ended(child):
    child.join(60)
    return child.exitcode


def test_what_a_child_was_told_is_stored_outlives_its_parents_app(database):
    opened, closed = forks.Event(), forks.Event()

    def work():
        own = sync.App.open(database)
        own.run(ECHO, "before")
        opened.set()
        closed.wait()
        for _ in range(5):
            own.run(ECHO, "after")

    with sync.App(database) as app:
        app.run(ECHO, "parent")
        child = forked(work)
        assert opened.wait(60)
        app.run(ECHO, "parent")
    closed.set()
    assert ended(child) == 0
    with sync.App(database) as app:
        assert len(app.list_sessions()) == 8


@pytest.mark.sqlite
def test_forks_in_the_middle_of_commits_lose_none(database):
    def work():
        with sync.App(database) as own:
            own.run(ECHO, "child")

    def keep_busy():
        while not done.is_set():
            answers.append(app.run(ECHO, "parent"))

    done, answers = threading.Event(), []
    with sync.App(database) as app:
        app.run(ECHO, "imports")
        busy = threading.Thread(target=keep_busy)
        busy.start()
        codes = [ended(child) for child in [forked(work) for _ in range(4)]]
        done.set()
        busy.join()
    assert codes == [0] * 4
    with closing(sqlite3.connect(database)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("SELECT count(*) FROM sessions").fetchone() == (5 + len(answers),)


def test_closing_an_inherited_app_leaves_the_parents_alone(database):
    with sync.App(database) as app:
        app.run(ECHO, "hi")
        assert ended(forked(app.close)) == 0
        assert app.run(ECHO, "hi") == "HI"


async def test_an_inherited_async_app_is_refused(database):
    async def use():
        with pytest.raises(AppClosed, match="forked"):
            await app.list_sessions()
        await wiring_of(app).store.db.close()

    async with App(database) as app:
        await app.run(ECHO, "hi")
        assert await asyncio.to_thread(ended, forked(lambda: asyncio.run(use()))) == 0
        assert await app.run(ECHO, "hi") == "HI"


async def die_and_leave_a_child(database, pipe):
    await App.open(database)
    if os.fork() == 0:
        pipe.send("forked")
        pipe.recv()
        os._exit(0)
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.sqlite
async def test_a_child_does_not_keep_its_dead_parent_looking_alive(database, tmp_path):
    ours, theirs = Pipe()
    with process(die_and_leave_a_child, database, theirs) as parent:
        try:
            assert await exit_code(parent) == -signal.SIGKILL
            assert ours.recv() == "forked"
            assert list(tmp_path.glob("*-files/drivers/drv_*"))
            assert not await Presence(tmp_path / "retinue.db-files").is_anyone_alive()
        finally:
            ours.send("end")


async def fork_as_c_does(database):
    path = database.resolve()
    (writer := Writer(path, path.parent)).open()
    if (pid := ctypes.PyDLL(None).fork()) == 0:
        try:
            Writer(path, path.parent)
        except AppClosed:
            os._exit(0)
        os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0
    writer.connection.close()


async def test_a_fork_that_skips_pythons_handlers_is_refused(tmp_path):
    with process(fork_as_c_does, tmp_path / "retinue.db") as child:
        assert await exit_code(child) == 0


@pytest.mark.sqlite
def test_an_app_can_be_closed_at_exit_as_forking_servers_do(database):
    script = "import atexit, sys; from retinue import sync; "
    script += "atexit.register(sync.App.open(sys.argv[1]).close)"
    ran = subprocess.run([sys.executable, "-c", script, database], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")


@pytest.mark.sqlite
def test_a_child_inherits_no_lock_that_the_apps_thread_held(database):
    lock, held, has_forked = threading.Lock(), threading.Event(), threading.Event()

    async def hold() -> None:
        with lock:  # As `functools.cached_property` does in Python 3.11, for a whole class.
            held.set()
            has_forked.wait(0.2)

    expert = Expert("holder", model=ScriptedModel(call("hold"), "Done."), tools=[hold])
    with sync.App(database) as app:
        turn = app.create_session(expert).prompt("Go")
        assert held.wait(60)
        child = forked(lambda: sys.exit(lock.locked()))
        has_forked.set()
        assert (ended(child), turn.result()) == (0, "Done.")
