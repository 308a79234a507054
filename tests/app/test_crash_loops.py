"""Work that kills its process is given up, and the rest goes on."""

import asyncio
import os
import signal
from pathlib import Path

import pytest

from retinue import App, Expert, ToolContext, TurnFailed, tool
from retinue.testing import Crash, ScriptedModel, call
from tests.app.support import Gate, begin, caller, exit_code, outcomes, process, results

pytestmark = pytest.mark.sqlite


@tool(idempotent=True)
async def work(context: ToolContext, name: str) -> str:
    """The harmless ones are in flight whenever the deadly one is, or else they finish."""
    with Path(context.deps["log"]).open("a") as log:
        log.write(f"{name}\n")
    events = await (await context.deps["app"].get_session(context.session_id)).list_events()
    if not any(each.type == "call.isolated" for each in events):
        await context.deps["together"].wait()
        if name != "deadly":
            await asyncio.Event().wait()
    if name == "deadly":
        os.kill(os.getpid(), signal.SIGKILL)
    return name


CALLS = {
    "both": [call("work", name="deadly"), call("work", name="sibling")],
    "other": [call("work", name="neighbour")],
}


def expert(id):
    return caller(CALLS[id], work)


async def serve(database, log):
    deps = {"log": log, "together": asyncio.Barrier(3)}
    async with App(database, on_restart="continue", deps=deps) as deps["app"]:
        sessions = [await deps["app"].resume_session(expert(id), id) for id in CALLS]
        for turn in [await session.prompt("Go", request_id="go") for session in sessions]:
            await turn.result()


async def test_the_call_that_kills_the_process_alone_is_given_up(database, tmp_path):
    async with App(database, on_restart="continue") as app:
        for id in CALLS:
            await app.create_session(expert(id), session_id=id)
    codes = []
    while 0 not in codes and len(codes) < 6:
        with process(serve, database, tmp_path / "log") as child:
            codes.append(await exit_code(child))
    assert codes == [-signal.SIGKILL] * 3 + [0]
    assert (tmp_path / "log").read_text().split().count("deadly") == 3
    async with App(database, drive=False) as app:
        both, other = [await app.get_session(id) for id in CALLS]
        assert await outcomes(both) == ["indeterminate", "ok"]
        assert "given up" in (await results(both))[0].text
        assert await outcomes(other) == ["ok"]


async def test_a_step_that_kills_every_process_ends_its_run(database):
    gate = Gate()

    async def reply(request):
        return await gate.wait()

    deadly = Expert("a", model=ScriptedModel(reply))
    async with App(database, on_restart="continue", drive=False) as app:
        session, turn = await begin(app, deadly)
    for _ in range(10):
        gate.reached.clear()
        async with App(database, experts=[deadly]) as app:
            await gate.reached.wait()
            Crash(app).now()
    async with App(database, experts=[deadly]) as app:
        with pytest.raises(TurnFailed, match="died 10 times") as failed:
            await (await (await app.get_session(session.id)).get_turn(turn.id)).result(timeout=20)
    assert (failed.value.code, gate.entries) == ("crash_loop", 10)


async def test_a_lost_blob_fails_its_own_session_by_name(database):
    talker = Expert("a", model=ScriptedModel(lambda request: "Fine"))
    async with App(database) as app:
        damaged, turn = await begin(app, talker, "long " * 10_000)
        await turn.result()
    [blob] = Path(f"{database}-files").glob("sessions/*/blobs/*")
    blob.unlink()
    async with App(database) as app:
        session = await app.resume_session(talker, damaged.id)
        with pytest.raises(TurnFailed, match=blob.name) as failed:
            await (await session.prompt("Next")).result(timeout=20)
        assert failed.value.code == "blob_lost"
        assert await app.run(talker, "Hello") == "Fine"
