"""A real worker is killed, frozen or told to stop, in the middle of a call."""

import signal
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from retinue import App, Expert, Session, StorageError, Turn
from retinue.app.edge import wiring_of
from retinue.core.facts import RunRecovered
from retinue.testing import ScriptedModel
from tests.cli.support import retinue
from tests.cluster.mason import MASON
from tests.cluster.processes import Process
from tests.cluster.test_dispatch import JOBS, greeter
from tests.cluster.waiting import Gate, until

TIMEOUT = 2


@dataclass
class Scene:
    worker: Process
    session: Session
    turn: Turn
    site: Path

    def builders(self):
        return (self.site / "begun").read_text().split()


@pytest.fixture
async def scene(url, tmp_path):
    command = ["worker", "tests.cluster.mason:MASON", "--db", url, "--concurrency", 1]
    async with (
        App(url, drive=False, on_restart="continue") as front,
        Process(*command, log=tmp_path / "log", heartbeat_timeout=TIMEOUT) as worker,
    ):
        session = await front.create_session(MASON)
        turn = await session.prompt(str(tmp_path))
        await until(lambda: (begun := tmp_path / "begun").exists() and begun.read_text())
        yield Scene(worker, session, turn, tmp_path)


def successor(url, expert=MASON):
    return App(url, experts=[expert], heartbeat_timeout=TIMEOUT)


async def test_a_dead_workers_session_runs_again_within_the_timeout_and_two_seconds(url, scene):
    async with successor(url):
        await scene.worker.stop(signal.SIGKILL)
        died_at = time.time()
        assert await scene.turn.result() == "indeterminate"
    [recovered] = [e for e in await scene.session.list_events() if isinstance(e, RunRecovered)]
    assert recovered.at - died_at < TIMEOUT + 2
    assert scene.builders() == [str(scene.worker.pid)]


async def test_a_frozen_worker_that_wakes_commits_nothing_and_leaves_the_job(url, sql, scene):
    thinking = Gate()

    async def slowly(asked):
        await thinking.tool()
        return asked.results[0].outcome

    async with successor(url, Expert("mason", model=ScriptedModel(slowly))):
        scene.worker.signal(signal.SIGSTOP)
        await thinking.reached()
        events = await scene.session.list_events()

        (scene.site / "permit").touch()
        scene.worker.signal(signal.SIGCONT)
        assert await scene.worker.stop(signal.SIGTERM) == 0
        assert await scene.session.list_events() == events
        assert sql(f"{JOBS} WHERE status = 'picked'") == "1"

        thinking.opened.set()
        assert await scene.turn.result() == "indeterminate"
    assert (len(scene.builders()), thinking.calls) == (1, 1)


async def test_on_sigterm_a_worker_finishes_its_call_and_hands_the_session_on(url, scene):
    scene.worker.signal(signal.SIGTERM)
    await scene.worker.printed("Draining")
    (scene.site / "permit").touch()
    assert await scene.worker.wait() == 0
    async with App(url, experts=[MASON], heartbeat_timeout=3600):
        assert await scene.turn.result() == "ok"
    assert len(scene.builders()) == 1


async def test_a_process_frozen_inside_a_commit_does_not_keep_the_session_locked(url):
    async with App(url, heartbeat_timeout=1) as frozen, App(url) as app:
        session = await app.create_session(greeter())
        with pytest.raises(StorageError):
            async with wiring_of(frozen).store.db.pool.connection() as connection:
                await connection.execute("BEGIN; UPDATE sessions SET epoch = epoch + 1")
                turn = await session.prompt("hi")
                await connection.execute("COMMIT")
        assert await turn.result() == "hello"


def test_a_worker_needs_postgresql(tmp_path):
    refused = retinue("worker", "--db", tmp_path / "a.db")
    assert (refused.exit_code, "postgresql://" in refused.stderr) == (2, True)
