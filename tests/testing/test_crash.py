import asyncio

import pytest

from retinue import App, AppClosed, Expert, InvalidInput, TurnInterrupted
from retinue.testing import Crash, ScriptedModel, call


@pytest.mark.parametrize("landed", [False, True])
async def test_the_fatal_commit_is_unacknowledged_whether_or_not_it_landed(database, landed):
    async with App(database) as app:
        crash = Crash(app, at=2, landed=landed)
        session = await app.create_session(Expert("a", model=ScriptedModel("Hello")))
        assert not crash.happened
        with pytest.raises(AppClosed):
            await session.prompt("Hi")
        await crash.wait()
        assert crash.commits == 2
    async with App(database) as app:
        assert len(await (await app.get_session(session.id)).list_turns()) == landed


async def test_a_crash_inside_a_tool_loses_its_result(database):
    async def work() -> str:
        crash.now()
        await asyncio.sleep(0)
        return "done"

    expert = Expert("a", model=ScriptedModel(call("work")), tools=[work])
    async with App(database) as app:
        crash = Crash(app)
        session = await app.create_session(expert)
        turn = await session.prompt("Go")
        with pytest.raises(AppClosed):
            await turn.result()
    async with App(database) as app:
        session = await app.resume_session(expert, session.id)
        with pytest.raises(TurnInterrupted):
            await (await session.get_turn(turn.id)).result()
        [history] = await session.get_message_history()
        assert history.messages[-1].parts[0].outcome == "indeterminate"


async def test_there_is_no_commit_zero(database):
    async with App(database) as app:
        with pytest.raises(InvalidInput):
            Crash(app, at=0)
