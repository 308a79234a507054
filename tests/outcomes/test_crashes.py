"""A crash at every commit of a turn with an advisor, a grader, async tools and a spent budget."""

import asyncio
from collections import Counter
from contextlib import suppress
from itertools import count

import pytest
from msgspec.structs import replace

from retinue import App, AppClosed, Budget, Expert, ExternalTool, Limits, Outcome, ToolResult
from retinue.app.edge import wiring_of
from retinue.core.content import Text, ToolCall
from retinue.service import commands
from retinue.service.host import DEFAULT_TENANT
from retinue.service.tenancy import Tenancy
from retinue.testing import Crash, ScriptedModel, call
from tests.app.support import messages
from tests.outcomes.support import drafting, is_grading, verdicts, wanting

ONCE = "call.advisor_consulted", "call.detached", "call.result_delivered", "outcome.defined"


def script(request):
    if is_grading(request):
        return wanting(2)(request)
    return {1: call("advisor"), 3: call("ask")}.get(len(request.messages)) or drafting(request)


WRITER = Expert(
    "writer",
    model=ScriptedModel(script),
    tools=[ExternalTool("ask", "Ask.", {"type": "object"})],
    advisor=Expert("senior", model=ScriptedModel("Ask first.")),
)


async def tell(app, id):
    """As the Managed Agents routes would. Every step is safe to repeat."""
    tenancy = Tenancy(wiring_of(app), DEFAULT_TENANT)
    if id not in [each.id for each in await app.list_sessions(limit=100)]:
        team = await tenancy.wiring.loader.load(WRITER)
        opening = await tenancy.prepare(id, team, None, [], None, Budget(tokens=70))
        await tenancy.begin(opening.with_async_tools(), team)
    session = await app.resume_session(WRITER, id)
    prompt = commands.prompt((Text("Write."),), "first")
    prompt = replace(commands.with_outcome(prompt, Outcome("Good."), Limits()), metered=True)
    entry = await (await tenancy.session(id)).prompt(prompt, may_repeat=True)
    turn = await session.get_turn(entry.id)
    while await turn.settled() == "awaiting":
        if any(run.paused for run in (await tenancy.session(id)).state.active()):
            await session.set_budget(None)
        else:
            await session.prompt("Still there?", on_busy="steer", request_id="second")
            await turn.settled()
            await session.submit_result((await session.list_tickets())[0].id, "Roses.")
    return session, turn


@pytest.mark.parametrize("landed", [False, True], ids=["lost", "landed"])
async def test_a_crash_at_every_commit(database, database_engine, landed):
    options = {"on_restart": "continue", "heartbeat_timeout": 1}
    for commit in count(1, 1 if database_engine == "sqlite" else 5):
        id = f"commit-{commit}"
        async with App(database, **options) as app:
            crash = Crash(app, at=commit, landed=landed)
            with suppress(AppClosed):
                await tell(app, id)
        async with App(database, **options) as app, asyncio.timeout(60):
            session, turn = await tell(app, id)
            assert await turn.result() == "Draft 2"
            assert await verdicts(turn) == [(0, "needs_revision"), (1, "satisfied")]
            seen = Counter(event.type for event in await session.list_events())
            assert [seen[type] for type in ONCE] == [1] * len(ONCE)
            assert seen["run.paused"] == 1 and seen["session.usage_metered"] >= 3
            parts = [part for message in await messages(session) for part in message.parts]
            made = [part.id for part in parts if isinstance(part, ToolCall)]
            assert made == [part.call_id for part in parts if isinstance(part, ToolResult)]
            assert parts.count(Text("Roses.")) == 1
        if not crash.happened:
            break
    assert commit > 12
