import asyncio
import signal
import sys

import pytest

from retinue import App, Expert, Limits, Sandbox
from retinue.app.edge import wiring_of
from retinue.testing import ManualClock, ScriptedModel, call
from tests.app.support import Gate
from tests.support.containers import IMAGE, podman
from tests.workspace.bench import LASTING_TOOLS, running, sh, sleeper, start, until, worker

CODER = worker(LASTING_TOOLS)
NEW = "This is a new shell"

PROGRAM = """
import asyncio, sys
from retinue import *
from tests.workspace.bench import LASTING_TOOLS, start, worker

async def main(database, image, command):
    async with App(database, on_restart="continue", heartbeat_timeout=1) as app:
        where = Container(image) if image else Sandbox()
        session = await app.create_session(worker(LASTING_TOOLS), session_id="s", environment=where)
        await (await start(session, ("bash", {"command": command}))).result()
        await asyncio.Event().wait()

asyncio.run(main(*sys.argv[1:]))
"""


def daemons():
    """A command that leaves processes which a plain kill of its group would miss."""
    job, marker = sleeper()
    return f"trap '' TERM HUP; setsid -f bash -c '{job}'; {job} &", marker


async def elsewhere(database, image, command):
    arguments = "-c", PROGRAM, str(database), image, command
    return await asyncio.create_subprocess_exec(sys.executable, *arguments)


async def begun(marker):
    async with asyncio.timeout(90):
        while len(running(marker)) < 2:
            await asyncio.sleep(0.05)


@pytest.mark.sqlite
async def test_nothing_outlives_a_killed_app(database, isolated):
    (command, marker), image = daemons(), "" if isolated is Sandbox else IMAGE
    app = await elsewhere(database, image, command)
    try:
        await begun(marker)
    finally:
        app.kill()
        await app.wait()
    await until(lambda: not running(marker))
    await until(lambda: not image or not podman("ps", "--all", "--quiet"))


@pytest.mark.postgres
async def test_nothing_outlives_a_lost_lease(database, sandbox):
    command, marker = daemons()
    stalled = await elsewhere(database, "", f"{command} sleep 600")
    try:
        await begun(marker)
        stalled.send_signal(signal.SIGSTOP)
        async with App(database, experts=[CODER], heartbeat_timeout=1) as app:
            [turn] = await (await app.get_session("s")).list_turns()
            await turn.result()
            stalled.send_signal(signal.SIGCONT)
            await until(lambda: not running(marker))
            assert stalled.returncode is None
    finally:
        stalled.kill()
        await stalled.wait()


@pytest.mark.sqlite
@pytest.mark.parametrize("ending", ["interrupt", "delete", "close", "shut down"])
async def test_nothing_outlives_its_work(database, isolated, ending):
    command, marker = daemons()
    async with App(database, drain_timeout=0) as app:
        session = await app.create_session(CODER, environment=isolated())
        turn = await start(session, ("bash", {"command": f"{command} sleep 600"}))
        await begun(marker)
        folder = wiring_of(app).store.blobs.folder_of(session.id)
        match ending:
            case "interrupt":
                await turn.interrupt()
                await until(lambda: not running(marker))
                assert (await session.workspace.run("echo usable")).output == "usable\n"
            case "delete":
                await app.delete_session(session.id)
                assert not running(marker) and not folder.exists()
            case "close":
                await session.close()
                assert not running(marker)
    assert not running(marker)


@pytest.mark.sqlite
async def test_an_interrupt_between_commands_ends_it_too(app, sandbox):
    (command, marker), gate = daemons(), Gate()
    model = ScriptedModel(call("bash", command=command), call("wait"))
    expert = Expert("e", model=model, tools=[*LASTING_TOOLS, gate.wait])
    turn = await (await app.create_session(expert)).prompt("Go")
    await gate.reached.wait()
    await begun(marker)
    await turn.interrupt()
    await until(lambda: not running(marker))


@pytest.mark.sqlite
async def test_it_is_watched_though_its_first_start_was_cancelled(
    app, database, sandbox, monkeypatch
):
    session, sandboxes = await app.create_session(CODER), wiring_of(app).loader.access.sandboxes

    async def cancelled(_):
        raise asyncio.CancelledError

    with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
        patch.setattr(sandboxes, "watch", cancelled)
        await session.workspace.run("true")
    await session.workspace.run("true")
    async with App(database, drive=False) as other:
        await (await other.get_session(session.id)).close()
    await until(lambda: not sandboxes.has(session.id))


async def test_it_ends_when_another_process_starts_one_or_deletes_the_session(database, sandbox):
    async with App(database) as first:
        session, (command, marker) = await first.create_session(CODER), daemons()
        await sh(session, command)
        async with App(database, drive=False) as other:
            assert (await (await other.get_session(session.id)).workspace.run("true")).status == 0
            assert await sh(session, "jobs -p | wc -l") == "1\n"
        async with App(database) as second:
            wiring_of(first).engine.drives = False  # So that the second takes the turn.
            moved = await second.resume_session(CODER, session.id)
            again, its_marker = daemons()
            assert NEW in await sh(moved, again)
            await until(lambda: not running(marker))
            await begun(its_marker)
            await first.delete_session(session.id)
            await until(lambda: not running(its_marker))


@pytest.mark.sqlite
async def test_it_ends_when_idle_or_among_too_many(database, sandbox):
    clock, limits = ManualClock(), Limits(sandbox_idle=100, idle_sandboxes=2)
    async with App(database, clock=clock, limits=limits) as app:
        sessions, markers = [await app.create_session(CODER) for _ in range(3)], []
        for session in sessions:
            command, marker = daemons()
            await sh(session, f"echo kept >/tmp/file; {command}")
            await begun(marker)
            markers.append(marker)
            clock.advance(40)
        assert not running(markers[0])
        await sh(sessions[2], "true")
        clock.advance(99)
        await until(lambda: not running(markers[1]))
        assert await sh(sessions[2], "jobs -p | wc -l") == "1\n"
        said = await sh(sessions[1], "cat /tmp/file")
        assert NEW in said and said.endswith("kept\n")
