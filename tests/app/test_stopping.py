"""An app that closes, a call that is cancelled, and a background task that fails."""

import asyncio
import pkgutil

import pytest

from retinue import App, Expert
from retinue.app.edge import wiring_of
from retinue.testing import ScriptedModel, call
from tests.app.support import ECHO, Gate, begin, caller, item, outcomes
from tests.cluster.waiting import until


async def last_turn(app):
    [info] = await app.list_sessions()
    return (await (await app.get_session(info.id)).list_turns())[-1]


async def test_closing_lets_a_streaming_reply_finish(database):
    speaker = Expert("speaker", model=ScriptedModel("one two three four", delay=0.05))
    async with App(database) as app:
        session, turn = await begin(app, speaker)
        await session.prompt("This one must not begin.")
        await item(turn.subscribe_output(), "message")
    async with App(database, drive=False) as app:
        first, second = await (await app.get_session(session.id)).list_turns()
        assert await first.result(timeout=0) == "one two three four"
        assert await second.get_status() == "queued"


@pytest.mark.sqlite
async def test_a_reply_that_finishes_in_closing_has_its_calls_run_and_no_step_follows(database):
    def work() -> str:
        return "worked"

    model = ScriptedModel(["one two three", call("work")], "Done.", delay=0.05, record=True)
    async with App(database) as app:
        session, turn = await begin(app, Expert("speaker", model=model, tools=[work]))
        await item(turn.subscribe_output(), "message")
    async with App(database, drive=False) as app:
        assert await outcomes(await app.get_session(session.id)) == ["ok"]
    assert len(model.requests) == 1


@pytest.mark.sqlite
async def test_cancelling_run_interrupts_its_turn(database):
    gate = Gate()
    async with App(database, drain_timeout=0) as app:
        running = asyncio.create_task(app.run(caller(call("wait"), gate.wait), "Go"))
        await gate.reached.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert await (await last_turn(app)).get_status() == "interrupted"
        await until(lambda: gate.cancellations == 1)


@pytest.mark.sqlite
async def test_cancelling_run_while_its_prompt_commits_interrupts_it_too(database, monkeypatch):
    async with App(database, drain_timeout=0) as app:
        store = wiring_of(app).store
        append = store.append

        async def cancelling(commit):
            monkeypatch.setattr(store, "append", append)
            running.cancel()
            await append(commit)

        monkeypatch.setattr(store, "append", cancelling)
        running = asyncio.create_task(app.run(caller(call("wait"), Gate().wait), "Go"))
        with pytest.raises(asyncio.CancelledError):
            await running
        assert await (await last_turn(app)).get_status() == "interrupted"


def fail_once(monkeypatch, name, fault):
    """Returns the list of its starts."""
    original, starts = pkgutil.resolve_name(name), []

    async def failing(*arguments):
        starts.append(arguments[0])
        if len(starts) == 1:
            raise fault
        await original(*arguments)

    monkeypatch.setattr(name, failing)
    return starts


def restarted(starts):
    """Other objects of the same class may start too."""
    return sum(owner is starts[0] for owner in starts) == 2


LOOPS = {
    "sqlite": [
        "retinue.engine.reconciler.Reconciler.run",
        "retinue.dispatch.embedded.Embedded._serve_queue",
        "retinue.store.sqlite.SQLite.watch",
    ],
    "postgres": [
        "retinue.dispatch.cluster.worker.Worker._keep_picking",
        "retinue.dispatch.cluster.worker.Worker._keep_beating",
        "retinue.dispatch.cluster.broadcast.Broadcast.run",
        "retinue.dispatch.cluster.dispatcher.listen",
    ],
}


@pytest.mark.parametrize("fault", [ZeroDivisionError, asyncio.CancelledError])
async def test_background_loops_that_fail_are_started_again(database, monkeypatch, caplog, fault):
    engine = "postgres" if str(database).startswith("postgres") else "sqlite"
    loops = [fail_once(monkeypatch, name, fault) for name in LOOPS[engine]]
    async with App(database, experts=[ECHO]):
        await until(lambda: all(map(restarted, loops)), timeout=10)
        async with App(database, drive=False) as front:
            assert await front.run(ECHO, "hi") == "HI"
    assert caplog.text.count("stopped, and starts again") == len(loops)
