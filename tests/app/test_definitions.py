"""Which definition a session runs with, and how long the app keeps it."""

import gc
import weakref

import pytest

from retinue import App, Expert, tool
from retinue.engine.experts.registry import RECENT_TEAMS
from retinue.testing import ScriptedModel, call
from tests.app.support import Gate, ask, begin, report

pytestmark = pytest.mark.sqlite


def payer(version, gate=None, approval=False):
    @tool(approval=approval)
    def pay() -> str:
        return f"paid by {version}"

    async def reply(request):
        if request.results:
            return f"{report(request)}, told by {version}"
        if gate:
            await gate.wait()
        return call("pay")

    return Expert("payer", model=ScriptedModel(reply), tools=[pay])


@pytest.mark.parametrize("held_by_app", [False, True])
async def test_a_call_runs_with_the_tool_that_was_offered(database, held_by_app):
    gate = Gate()
    old = payer("old", gate)
    async with App(database, experts=[old] * held_by_app) as app:
        session, turn = await begin(app, old)
        await gate.reached.wait()
        await app.resume_session(payer("passing"), session.id)
        await app.resume_session(payer("new"), session.id)
        gate.opened.set()
        assert await turn.result() == "paid by old, told by new"
        assert await ask(session, "Again") == "paid by new, told by new"


async def test_a_call_runs_with_the_tool_that_was_approved(database):
    async with App(database) as app:
        session, turn = await begin(app, payer("old", approval=True))
        assert await turn.settled() == "awaiting"
        await app.resume_session(payer("new"), session.id)
        [ticket] = await session.list_tickets()
        await session.approve(ticket.id)
        assert await turn.result() == "paid by old, told by new"


async def test_different_definitions_of_one_id_get_one_warning(database, caplog):
    def pay() -> str:
        return "in another way"

    async with App(database) as app:
        for version in ("built", "again"):
            await app.create_session(payer(version))
        assert not caplog.records
        for _ in range(2):
            await app.create_session(Expert("payer", model=ScriptedModel(), tools=[pay]))
    assert caplog.text.count("Two different definitions have the id 'payer'") == 1


async def test_run_keeps_no_expert_that_the_program_has_dropped(database):
    model, alive = ScriptedModel(lambda request: request.instructions), weakref.WeakSet()
    kept = Expert("kept", model=model, instructions="still here")
    async with App(database) as app:
        await app.run(kept, "Hi")
        [first] = await app.list_sessions()
        for n in range(3 * RECENT_TEAMS):
            alive.add(expert := Expert("passing", model=model, instructions=f"n{n}"))
            assert await app.run(expert, "Hi") == f"n{n}"
        gc.collect()
        assert len(alive) <= RECENT_TEAMS
        assert await ask(await app.get_session(first.id), "More") == "still here"
