import pytest
from pydantic_ai.exceptions import ModelHTTPError

from retinue import App, Ask, Budget, DefinitionError, Expert, Hook, Refused, Team, Usage, tool
from retinue.testing import ScriptedModel, call
from tests.app.support import Gate, begin, caller, report

CONSULT = call("advisor")


def senior(script=lambda _: "Use a queue.", **options):
    return Expert("senior", model=ScriptedModel(script, record=True), **options)


async def test_the_advisor_reads_the_conversation_and_its_answer_is_the_result(database):
    def look() -> str:
        return "A slow disk."

    advisor = senior()
    script = ScriptedModel(call("look"), ["I would cache.", CONSULT], report, CONSULT, report)
    expert = Expert("junior", model=script, instructions="Be fast.", tools=[look], advisor=advisor)
    async with App(database) as app:
        session, turn = await begin(app, expert, "Why so slow?")
        assert await turn.result() == "Use a queue."
        [child] = (await turn.get_run_tree()).children
        assert (child.expert_id, child.usage.requests) == ("senior", 1)
        assert (await (await session.prompt("And now?")).usage()).requests == 3
    first, second = advisor.model.requests
    for said in "Be fast.", "Why so slow?", "A slow disk.", "I would cache.":
        assert said in first.prompt
    assert (first.tools, len(second.messages)) == ([], 1) and "And now?" in second.prompt


@pytest.mark.sqlite
async def test_an_advisor_that_fails_is_an_error_result(database):
    def down(request):
        raise ModelHTTPError(400, "senior")

    async with App(database) as app:
        answer = await app.run(caller([CONSULT], advisor=senior(down)), "Go")
    assert answer.startswith("There is no advice, so go on without.") and "400" in answer


@pytest.mark.sqlite
async def test_a_consultation_runs_beside_other_calls_and_stops_with_its_turn(database):
    thinking, working = Gate(), Gate()

    async def think(request):
        return await thinking.wait()

    async with App(database) as app:
        _, turn = await begin(
            app, caller([CONSULT, call("wait")], working.wait, advisor=senior(think))
        )
        await thinking.reached.wait()
        await working.reached.wait()
        await turn.interrupt()
        assert [run.status for run in (await turn.get_run_tree()).children] == ["interrupted"]


@pytest.mark.sqlite
async def test_hooks_see_a_consultation_as_any_call(database):
    class Careful(Hook):
        def before_tool(self, context, call):
            return Ask()

        def after_tool(self, context, call, result):
            return result.replace(content=result.text.upper())

    advisor = senior()
    async with App(database) as app:
        session, turn = await begin(app, caller([CONSULT], advisor=advisor, hooks=[Careful()]))
        assert (await turn.settled(), advisor.model.requests) == ("awaiting", [])
        await session.approve((await session.list_tickets())[0].id)
        assert await turn.result() == "USE A QUEUE."


@pytest.mark.sqlite
async def test_a_member_at_the_deepest_level_and_in_the_only_slot_can_consult(database):
    @tool(approval=True)
    def check() -> str:
        return "Checked."

    def lead(request):
        if len(request.messages) == 1:
            return call("spawn_expert", expertId="caller", task="Go")
        return request.prompt

    advisor = senior(lambda request: report(request) or call("check"), tools=[check])
    members = [caller([CONSULT], advisor=advisor)]
    team = Team("team", Expert("lead", model=ScriptedModel(lead)), members, {}, {}, 1, 1)
    async with App(database) as app:
        session, turn = await begin(app, team)
        assert await turn.settled() == "awaiting"
        await session.approve((await session.list_tickets())[0].id)
        assert "Checked." in await turn.result()


@pytest.mark.sqlite
async def test_a_budget_in_dollars_needs_the_advisors_price(database):
    unpriced = Expert("senior", model=ScriptedModel("Yes.", usage=Usage(cost=None)))
    async with App(database) as app:
        with pytest.raises(Refused, match="senior"):
            await app.create_session(caller([], advisor=unpriced), budget=Budget(usd=1))


def test_an_advisor_is_an_expert():
    with pytest.raises(DefinitionError, match=r'Expert\("advisor", model='):
        Expert("junior", advisor="anthropic:claude-opus-4-5")
