import pytest
from pydantic_ai.exceptions import ModelHTTPError

from retinue import (
    App,
    Budget,
    DefinitionError,
    Expert,
    Hook,
    InvalidInput,
    Outcome,
    Refused,
    Team,
    TurnFailed,
    flow,
    workspace_tools,
)
from retinue.testing import ScriptedModel, call
from tests.app.support import Gate, ask
from tests.outcomes.support import drafting, grade, is_grading, verdicts, wanting, writer

RUBRIC = Outcome("- It has a title.")


@pytest.fixture
async def app(database):
    async with App(database) as app:
        yield app


async def begin(app, expert, outcome=RUBRIC, **options):
    session = await app.create_session(expert, **options)
    return session, await session.prompt("Write a poem.", outcome=outcome)


async def test_an_answer_is_revised_until_the_grader_is_satisfied(app):
    expert = writer(wanting(2), instructions="Be a poet.")
    session, turn = await begin(app, expert)
    assert await turn.result() == "Draft 2"
    assert await verdicts(turn) == [(0, "needs_revision"), (1, "satisfied")]
    assert (await turn.usage()).requests == 4
    assert [each.usage.requests for each in await turn.list_evaluations()] == [1, 1]
    assert [run.expert_id for run in (await turn.get_run_tree()).children] == ["retinue.grader"] * 2

    first, _, revision, grading = expert.model.requests
    assert "It has a title." in first.prompt and "It needs a {title}." in revision.prompt
    [task] = grading.messages
    assert "Write a poem." in task.text and "It has a title." in task.text
    assert "Draft 1" not in task.text and "Be a poet." not in grading.instructions

    await ask(session, "Thanks.")
    assert len(expert.model.requests) == 5


@pytest.mark.sqlite
async def test_after_the_last_verdict_the_expert_answers_once_more(app):
    expert = writer(wanting(9))
    _, turn = await begin(app, expert, Outcome("Perfect.", max_iterations=2))
    assert await turn.result() == "Draft 3"
    assert await verdicts(turn) == [(0, "needs_revision"), (1, "max_iterations_reached")]
    assert "for the last time" in expert.model.requests[-1].prompt


@pytest.mark.sqlite
async def test_a_rubric_that_does_not_apply_ends_the_turn_with_its_answer(app):
    _, turn = await begin(app, writer(lambda _: grade("failed")))
    assert (await turn.result(), await verdicts(turn)) == ("Draft 1", [(0, "failed")])


@pytest.mark.sqlite
async def test_the_grader_reads_the_files_and_has_no_tool_to_write_them(app):
    def script(request):
        if not is_grading(request):
            return (
                "Saved." if request.results else call("write", file_path="poem.md", content="Roses")
            )
        if not request.results:
            return call("read", file_path="poem.md")
        return grade("satisfied", f"{request.tools} {request.results[0].text}")

    def pay() -> str: ...

    tools = [*workspace_tools("read", "write", "edit"), pay]
    _, turn = await begin(app, Expert("writer", model=ScriptedModel(script), tools=tools))
    await turn.result()
    [verdict] = await turn.list_evaluations()
    assert verdict.explanation.startswith("['read', 'read_output']")
    assert "Roses" in verdict.explanation


@pytest.mark.sqlite
async def test_a_grader_that_breaks_fails_the_turn_and_a_retry_is_graded(app):
    answers = iter(["Fine!", "Fine!", "Fine!", grade("satisfied")])
    critic = Expert("critic", model=ScriptedModel(lambda _: next(answers), record=True))
    _, turn = await begin(app, Expert("writer", model=ScriptedModel(drafting), grader=critic))
    with pytest.raises(TurnFailed, match="The grader gave no verdict") as failure:
        await turn.result()
    assert (failure.value.code, await verdicts(turn)) == ("grader_failed", [(0, "failed")])
    again = await turn.retry()
    assert (await again.result(), await verdicts(again)) == ("Draft 1", [(0, "satisfied")])
    assert "Write a poem." in critic.model.requests[-1].prompt


@pytest.mark.sqlite
async def test_every_way_that_a_turn_ends_gives_a_last_verdict(app):
    gate = Gate()

    async def slow(request):
        return await gate.wait()

    session, turn = await begin(app, writer(slow))
    queued = await session.prompt("Another.", outcome=RUBRIC)
    await gate.reached.wait()
    await queued.interrupt()
    await turn.interrupt()
    [grading], [waiting] = await turn.list_evaluations(), await queued.list_evaluations()
    assert (grading.result, grading.usage.requests) == ("interrupted", 1)
    assert (waiting.result, waiting.grader_id) == ("interrupted", None)

    def down(request):
        raise ModelHTTPError(400, "down")

    for expert, budget in (
        (Expert("down", model=ScriptedModel(down)), None),
        (writer(wanting(1)), Budget(tokens=1)),
    ):
        _, turn = await begin(app, expert, budget=budget)
        assert (await turn.settled(), await verdicts(turn)) == ("failed", [(0, "failed")])


@pytest.mark.sqlite
async def test_a_steer_during_grading_is_read_before_the_turn_ends(app):
    gate = Gate()

    async def slow(request):
        await gate.wait()
        return grade("satisfied")

    expert = writer(slow)
    _, turn = await begin(app, expert)
    await gate.reached.wait()
    await turn.steer("Sign it.", delivery="next_boundary")
    gate.opened.set()
    await turn.result()
    assert expert.model.requests[-1].prompt == "Sign it."


@pytest.mark.sqlite
async def test_a_team_is_graded_after_its_members_and_cannot_reach_the_grader(app):
    def lead(request):
        if is_grading(request):
            return wanting(2)(request)
        if len(request.messages) == 1:
            return call("spawn_expert", expertId="poet", task="Rhyme.")
        if "falls short" in request.prompt and not request.results:
            return call("list_agents")
        return drafting(request)

    model = ScriptedModel(lead, record=True)
    poet = Expert("poet", model=ScriptedModel("Moon, June."))
    _, turn = await begin(app, Team("team", Expert("lead", model=model), [poet]))
    assert await turn.result() == "Draft 2"
    children = [run.expert_id for run in (await turn.get_run_tree()).children]
    assert children == ["poet", "retinue.grader", "retinue.grader"]
    listed = model.requests[-2].results[0].text
    assert "poet" in listed and "grader" not in listed


@pytest.mark.sqlite
async def test_the_rubric_passes_input_hooks(app):
    class Redact(Hook):
        def on_input(self, context, content):
            return content.text.replace("4242", "####")

    expert = writer(wanting(1), hooks=[Redact()])
    session = await app.create_session(expert)
    await (await session.prompt("Card 4242", outcome=Outcome("It names 4242."))).result()
    assert "It names ####." in expert.model.requests[-1].prompt
    assert "4242" not in str([getattr(e, "task", "") for e in await session.list_events()])
    assert not any("4242" in request.prompt for request in expert.model.requests)


@pytest.mark.sqlite
async def test_what_cannot_be_graded_is_refused(app):
    for arguments in [" "], [None], ["Good.", 0], ["Good.", 21], ["Good.", True]:
        with pytest.raises(InvalidInput):
            Outcome(*arguments)
    session = await app.create_session(writer(wanting(1)))
    with pytest.raises(InvalidInput, match=r"Outcome\(rubric\)"):
        await session.prompt("Go.", outcome="Good.")
    with pytest.raises(InvalidInput, match="a turn of its own"):
        await session.prompt("Go.", outcome=RUBRIC, on_busy="steer")
    with pytest.raises(DefinitionError, match="grader must be such as"):
        Expert("writer", grader="anthropic:claude-haiku-4-5")
    with pytest.raises(DefinitionError, match="no output_type"):
        Expert("writer", grader=Expert("critic", output_type=int))

    @flow
    async def plan(flow, topic: str) -> str:
        return topic

    with pytest.raises(Refused, match="A flow follows its code"):
        await begin(app, plan)
