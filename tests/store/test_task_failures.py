import asyncio

import pytest

from retinue import App
from retinue.engine.retention import Retention
from retinue.engine.tasks import Tasks
from retinue.store.sqlite_writer import Writer
from tests.app.support import ECHO
from tests.cluster.waiting import until


async def test_a_failure_is_logged_while_its_task_is_still_referred_to(caplog):
    async def divide():
        return 1 / 0

    tasks = Tasks()
    task = tasks.start(divide())
    await tasks.finish()
    assert task.done()
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.sqlite
async def test_a_fault_in_the_writer_reaches_its_caller_and_spares_the_next(database, monkeypatch):
    async with App(database) as app, asyncio.timeout(20):
        with monkeypatch.context() as patch:
            patch.setattr(Writer, "commit", lambda *_: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                await app.create_session(ECHO)
        assert await app.run(ECHO, "hi") == "HI"


@pytest.mark.sqlite
async def test_the_sweep_is_started_again(database, monkeypatch):
    starts = []

    async def run(self):
        starts.append(self)
        raise ZeroDivisionError

    monkeypatch.setattr(Retention, "run", run)
    async with App(database):
        await until(lambda: len(starts) > 1, timeout=20)
