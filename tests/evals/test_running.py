import asyncio
import json
from dataclasses import replace
from decimal import Decimal

import pytest
from pydantic import BaseModel
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_evals import Case, Dataset
from pydantic_evals import evaluators as their

from retinue import (
    App,
    DefinitionError,
    Expert,
    ExternalTool,
    Flow,
    Local,
    Team,
    Usage,
    flow,
    tool,
    workspace_tools,
)
from retinue import evals as our
from retinue.evals import evaluate, regressions
from retinue.testing import ManualClock, ScriptedModel, call


@tool(approval=True)
def book(city: str) -> str:
    """Book a hotel."""
    return f"Booked {city}."


ASK = ExternalTool("ask", description="Ask the user.", parameters={"type": "object"})


def obedient(request):
    """Makes the calls that the prompt lists, and answers with their results."""
    if results := request.results:
        if results[0].name == "spawn_expert":
            return call("wait_experts", invocationIds=[json.loads(results[0].text)["invocationId"]])
        return " ".join(result.text for result in results)
    if request.prompt.startswith("["):
        return [call(name, **arguments) for name, arguments in json.loads(request.prompt)]
    return request.prompt


def calls(*listed):
    return json.dumps(listed)


def dataset(*cases, evaluators=()):
    cases = [case if isinstance(case, Case) else Case(inputs=case) for case in cases]
    return Dataset(name="cases", cases=cases, evaluators=evaluators)


def verdicts(report):
    assert [failure.error_message for failure in report.failures] == []
    assert [case.evaluator_failures for case in report.cases if case.evaluator_failures] == []
    return [[each.value for each in (c.assertions | c.scores).values()] for c in report.cases]


@pytest.fixture
def model():
    usage = Usage(input_tokens=10, output_tokens=5, cost=Decimal("0.01"))
    return ScriptedModel(obedient, usage=usage, record=True)


@pytest.fixture
async def app(tmp_path, model):
    async with App(tmp_path / "test.db", model=model) as app:
        yield app


AGENT = Expert("agent", tools=[book, ASK])
ROME, OSLO = ("book", {"city": "Rome"}), ("book", {"city": "Oslo"})


async def test_evaluators_see_the_calls_the_run_tree_and_the_cost(database, model):
    def checks(city, member, most):
        return [
            their.ToolCorrectness(["spawn_expert", "wait_experts", "book"][:most]),
            their.ArgumentCorrectness("book", {"city": city}),
            their.MaxToolCalls(most),
            their.MaxModelRequests(most + 2),
            our.DelegatedTo([member]),
            our.MaxCost((most + 2) / 100),
            lambda ctx: (
                (member, "Booked Rome.")
                in [(each.expert_id, each.result.text) for each in ctx.attributes["calls"]]
            ),
        ]

    prompt = calls(("spawn_expert", {"expertId": "agent", "task": calls(ROME)}))
    inputs = {"prompt": prompt, "tickets": {"book": "approve"}}
    right = Case(inputs=inputs, evaluators=checks("Rome", "agent", 3))
    wrong = Case(inputs=inputs, evaluators=checks("Oslo", "other", 2))
    async with App(database, model=model) as app:
        report = await evaluate(app, Team("desk", Expert("lead"), [AGENT]), dataset(right, wrong))
        assert verdicts(report) == [[True] * 7, [False] * 7]
        session = await app.get_session(report.cases[1].attributes["session_id"])
        assert session.metadata["eval_case"] == "Case 2"


async def test_evaluators_see_the_outputs(app, tmp_path):
    writer = Expert("writer", tools=workspace_tools("write"))
    prompt = calls(("write", {"file_path": "outputs/a.md", "content": "Hello"}))
    files = [("a.md", "Hello"), ("a.md", "Bye"), ("b.md", "")]
    cases = dataset(prompt, evaluators=[our.OutputFileContains(*each) for each in files])
    (tmp_path / "work").mkdir()
    options = {"environment": Local(tmp_path / "work")}
    report = await evaluate(app, writer, cases, session_options=options)
    assert verdicts(report) == [[True, False, False]]


async def test_a_case_answers_its_tickets_in_order_over_its_turns(app):
    answers = [{"deny": "Too dear."}, {"approve": {"city": "Bern"}}, "approve"]
    inputs = {
        "prompt": [calls(ROME), calls(ROME, OSLO, OSLO, ("ask", {}))],
        "tickets": {"book": answers, "ask": {"result": "Friday."}},
    }
    [case] = (await evaluate(app, AGENT, dataset(inputs))).cases
    assert case.output.endswith("Booked Bern. Booked Oslo. Booked Oslo. Friday.")
    session = await app.get_session(case.attributes["session_id"])
    assert "Too dear." in await (await session.list_turns())[0].result()


@pytest.mark.parametrize(
    ("tickets", "said"),
    [
        ({}, "tickets: {book: approve}"),
        ({"book": {"result": 1}}, "needs approval"),
        ({"book": {"approve": {"town": "Bern"}}}, "town"),
    ],
)
async def test_a_ticket_with_no_fitting_answer_fails_only_its_case(app, tickets, said):
    cases = dataset({"prompt": calls(ROME), "tickets": tickets}, "Hi")
    for _ in range(2):
        report = await evaluate(app, AGENT, cases, run="r")
        assert said in report.failures[0].error_message
        assert [case.output for case in report.cases] == ["Hi"]
    assert list(await app.list_tickets()) == []
    assert report.experiment_metadata["sessions"]["Case 1"]["cost"] == 0.01


async def test_a_flow_is_evaluated_like_an_expert(app):
    @flow(experts=[AGENT])
    async def plan(flow: Flow, text: str) -> str:
        draft = await flow.run("draft", AGENT, text)
        return draft if await flow.ask("send?", draft, bool) else "Held."

    cases = [{"prompt": "Hi", "tickets": {"send?": {"result": each}}} for each in (True, False)]
    checks = [their.Equals("Hi"), our.DelegatedTo(["agent"])]
    report = await evaluate(app, plan, dataset(*cases, evaluators=checks))
    assert verdicts(report) == [[True, True], [False, True]]


async def test_a_slow_turn_fails_its_case(app):
    silent = Expert("a", model=ScriptedModel(lambda request: asyncio.Event().wait()))
    [failure] = (await evaluate(app, silent, dataset("Hi"), timeout=0.01)).failures
    assert "took over 0.01 s" in failure.error_message


async def test_cases_run_at_once_up_to_the_concurrency(app):
    barrier, busy, most = asyncio.Barrier(3), set(), set()

    async def meet(request):
        busy.add(request.prompt)
        most.add(len(busy))
        await barrier.wait()
        busy.remove(request.prompt)
        return "Met."

    expert = Expert("a", model=ScriptedModel(meet))
    report = await evaluate(app, expert, dataset(*"abcdef"), concurrency=3)
    assert (len(report.cases), max(most)) == (6, 3)


class Place(BaseModel):
    city: str


async def test_what_is_expected_takes_the_type_of_the_answer(app):
    async def scored(expert, answer, *expected):
        cases = [Case(inputs=answer, expected_output=each) for each in expected]
        checks = [their.EqualsExpected()]
        return verdicts(await evaluate(app, expert, dataset(*cases, evaluators=checks)))

    assert await scored(AGENT, "42", 42, 43) == [[True], [False]]
    rome, typed = '{"city": "Rome"}', Expert("a", output_type=Place)
    assert await scored(typed, rome, {"city": "Rome"}, rome, "Rome") == [[True], [True], [False]]


async def test_a_number_that_is_expected_may_be_written_in_any_way(app):
    """YAML reads 1.50 as 1.5, and 007 as 7."""
    pairs = [("1.50", 1.5), ("007", 7), ("1.51", 1.5), ("1", True), ("sNaN", 1)]
    cases = [Case(inputs=answer, expected_output=number) for answer, number in pairs]
    report = await evaluate(app, AGENT, dataset(*cases, evaluators=[their.EqualsExpected()]))
    assert verdicts(report) == [[True], [True], [False], [False], [False]]


@pytest.mark.parametrize(
    ("checks", "scored"),
    [
        ([], [False]),
        ([our.MaxCost(1), their.ToolCorrectness([])], [True, True, False]),
        ([our.ContainsExpected()], [True]),
    ],
)
async def test_what_is_expected_is_checked_if_no_evaluator_reads_the_answer(app, checks, scored):
    cases = dataset(Case(inputs="Not yet", expected_output="yet"), evaluators=checks)
    assert verdicts(await evaluate(app, AGENT, cases)) == [scored]


async def test_a_finished_run_is_followed_by_a_new_one_unless_it_is_named(app, model):
    first = await evaluate(app, AGENT, dataset("a", "b"), repeat=2)
    second = await evaluate(app, AGENT, dataset("a", "b"))
    assert (first.name != second.name, len(model.requests)) == (True, 6)
    changed = dataset("a", "c", evaluators=[their.Equals("a")])
    again = await evaluate(app, AGENT, changed, run=first.name, repeat=2)
    assert verdicts(again) == [[True], [True], [False], [False]]
    assert [request.prompt for request in model.requests[6:]] == ["c", "c"]


async def stopped_at_b(app, expert):
    """A run of three cases that is cancelled while the second is being judged."""
    judged, reached = [], asyncio.Event()

    async def judge(ctx):
        judged.append(ctx.output)
        if ctx.output == "b" and not reached.is_set():
            reached.set()
            await asyncio.Event().wait()
        return {"fair": their.EvaluationReason(True, "Why not."), "score": 1, "label": "x"}

    cases = dataset(*"abc", evaluators=[judge])
    running = asyncio.create_task(evaluate(app, expert, cases, concurrency=1))
    await reached.wait()
    running.cancel()
    await asyncio.wait([running])
    return cases, judged


async def test_a_stopped_run_pays_for_no_answer_or_verdict_twice(app, model):
    cases, judged = await stopped_at_b(app, AGENT)
    report = await evaluate(app, AGENT, cases, concurrency=1)
    assert [request.prompt for request in model.requests] == list("abc")
    assert judged == list("abbc")
    kept, _, fresh = ((case.assertions, case.scores, case.labels) for case in report.cases)
    assert kept == fresh
    assert [len(group) for group in kept] == [1, 1, 1]


@pytest.mark.parametrize(
    "change",
    [
        {"instructions": "New."},
        {"tools": [book, replace(ASK, description="New.")]},
        {"tools": [book, replace(ASK, parameters={"type": "object", "required": ["a"]})]},
        {"tools": [tool(book, approval=False), ASK]},
    ],
)
async def test_a_stopped_run_does_not_go_on_with_a_changed_expert(app, model, change):
    cases, _ = await stopped_at_b(app, AGENT)
    await evaluate(app, replace(AGENT, **change), cases, concurrency=1)
    assert [request.prompt for request in model.requests] == list("ababc")


@pytest.mark.parametrize("change", [{"handoff": {"agent": ["b"]}}, {"spawn": {"b": ["b"]}}])
async def test_a_stopped_run_does_not_go_on_with_other_rights_in_its_team(app, model, change):
    team = Team("desk", AGENT, [Expert("b")])
    cases, _ = await stopped_at_b(app, team)
    await evaluate(app, replace(team, **change), cases, concurrency=1)
    assert [request.prompt for request in model.requests] == list("ababc")


async def test_only_cases_that_the_provider_failed_are_tried_again(tmp_path):
    asked, clock = [], ManualClock()

    def reply(request):
        asked.append(request.prompt)
        clock.advance(2)
        if asked == ["a", "b"]:
            raise ModelHTTPError(402, "paid", "No credit.")
        return "Done."

    async with App(tmp_path / "test.db", model=ScriptedModel(reply), clock=clock) as app:
        first = await evaluate(app, AGENT, dataset("a", "b"), concurrency=1)
        assert "No credit." in first.failures[0].error_message
        clock.advance(3600)
        again = await evaluate(app, AGENT, dataset("a", "b"), run=first.name)
    assert asked == ["a", "b", "b"]
    assert [case.task_duration for case in again.cases] == [2, 4]


async def test_a_case_with_bad_inputs_is_refused_before_any_runs(app, model):
    with pytest.raises(DefinitionError, match=r"Case 2: .*`promt`"):
        await evaluate(app, AGENT, dataset("a", {"promt": "b"}))
    assert model.requests == []


async def test_a_regression_is_a_fall_in_a_case_that_both_reports_have(app):
    async def report(**scores):
        def measure(ctx):
            return {"good": scores[ctx.name] > 0, "score": float(scores[ctx.name])}

        cases = [Case(name=name, inputs="Hi") for name in scores]
        return await evaluate(app, AGENT, dataset(*cases, evaluators=[measure]))

    baseline = await report(a=0.5, b=0.5, c=0, d=0.5, gone=1)
    now = await report(a=0, b=0.4, c=0, d=0.9, new=0)
    worse = [
        "a: passed fell from 1 to 0",
        "a: good fell from 1 to 0",
        "a: score fell from 0.5 to 0",
    ]
    assert regressions(now, baseline) == [*worse, "b: score fell from 0.5 to 0.4"]
    assert regressions(now, baseline, tolerance=0.1) == worse
