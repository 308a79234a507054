import asyncio
import json

import pytest

from retinue import Expert, ExternalTool, Launcher, Scope, Team, tool
from retinue.testing import ScriptedModel, call
from tests.acp.waiting import ask, event, outcomes

SPAWN = '!use spawn_expert {"expertId": "scout", "task": "Look."}'
WAIT = '!use wait_experts {"invocationIds": ["$RUN"]}'


def scout(*replies):
    return Expert("scout", model=ScriptedModel(*replies or ["Sunny."]))


@pytest.mark.sqlite
async def test_it_calls_our_tools_and_each_call_is_recorded_once(app, harness):
    @tool(approval=True)
    def book(nights: int) -> str:
        return f"{nights} nights"

    phone = ExternalTool("phone", "Ask a person.", {"type": "object"})
    session = await app.create_session(harness(tools=[book, phone]))
    orders = ["!tools", '!use book {"nights": 2}', "!use phone {}", "!use book {}"]
    turn = await session.prompt("\n".join(orders))
    async for item in turn.subscribe_output():
        if item.channel == "ticket" and item.value.kind == "approval":
            await session.approve(item.value.id)
        elif item.channel == "ticket":
            await session.submit_result(item.value.id, "Hello.")
    tools, booked, phoned, invalid = (await turn.result()).split("|")
    assert tools.startswith("book phone") and (booked, phoned) == ("2 nights", "Hello.")
    assert invalid.startswith("Invalid arguments")
    assert await outcomes(session) == ["ok", "ok", "error"]


@pytest.mark.sqlite
async def test_it_can_page_through_a_long_output(app, harness):
    def dump() -> str:
        return "x" * 100_000

    session = await app.create_session(harness(tools=[dump]))
    tools, shown = (await ask(session, "!tools\n!use dump {}")).split("|")
    assert len(shown) < 40_000 and tools.split()[-1] in shown


async def test_a_member_that_waits_gives_back_the_only_slot(app, harness):
    coder = harness(tools=Launcher([scout()]).tools)
    lead = ScriptedModel(
        call("spawn_expert", expertId="coder", task=f"{SPAWN}\n{WAIT}"),
        "Waiting.",
        lambda request: request.prompt,
    )
    launcher = Launcher([coder], max_concurrency=1)
    assert "Sunny." in await app.run(Expert("lead", model=lead, tools=launcher.tools), "Go.")


@pytest.mark.sqlite
async def test_a_root_that_answers_early_is_prompted_with_its_childrens_answers(app, harness):
    session = await app.create_session(Team("team", harness(), [scout()]))
    assert await ask(session, SPAWN) == "heard"
    assert "Sunny." in await ask(session, "!recall")


@pytest.mark.sqlite
async def test_a_wait_that_it_gave_up_tells_it_nothing(app, harness):
    release = asyncio.Event()

    async def slowly(request):
        await release.wait()
        return "Sunny."

    session = await app.create_session(Team("team", harness(), [scout(slowly)]))
    turn = await session.prompt(f"{SPAWN}\n!give_up_waiting")
    await event(session, "join.opened", lambda join: join.call_id is None)
    release.set()
    await turn.result()
    assert "Sunny." in await ask(session, "!recall")


@pytest.mark.sqlite
async def test_it_has_only_its_own_authority(app, harness):
    lead = ScriptedModel(call("spawn_expert", expertId="coder", task=SPAWN), "Waiting.", "Done.")
    session = await app.create_session(
        Team("team", Expert("lead", model=lead), [harness(), scout()])
    )
    await ask(session, "Go.")
    [thread] = await session.get_message_history(Scope.expert("coder"))
    assert "error" in json.loads(thread.messages[-1].text)
    assert await session.get_message_history(Scope.expert("scout")) == []
