import json
import os
import signal
import subprocess
import sys
from collections import Counter

import pytest

from retinue import Expert
from retinue.definitions.team_file.references import resolve
from retinue.sync import App
from retinue.testing import replay
from tests.cli.support import PROGRAM, Terminal, retinue
from tests.support.provider import Call, Status, Stream

CASES = """
cases:
  - {name: first, inputs: a, expected_output: A}
  - {name: second, inputs: b, expected_output: B}
"""


@pytest.fixture(autouse=True)
def cases(folder):
    (folder / "cases.yaml").write_text(CASES)


def shout(request):
    return request.prompt.upper()


def evaluate(*options):
    return retinue("eval", "solo.yaml", "cases.yaml", *options)


def test_it_prints_a_table_that_leads_to_each_session(model):
    model.script(lambda request: "A" if request.prompt == "a" else "[red]\x1b[2Jno")
    result = evaluate()
    head, first, second, *rest = result.stdout.splitlines()
    assert result.exit_code == 1
    assert head.split() == ["CASE", "RESULT", "CHECKS", "TOKENS", "COST", "SECONDS", "SESSION"]
    assert first.split()[:4] == ["first", "passed", "1/1", "120"]
    assert second.split()[:3] == ["second", "failed", "0/1"]
    assert "  answer: '[red]\\x1b[2Jno'" in rest
    assert "1 of 2 passed · 2 model calls · 240 tokens" in result.stdout
    assert "[red]" in retinue("sessions", "show", second.split()[-1]).stdout


def test_with_a_baseline_it_fails_only_on_a_regression(model):
    model.script(lambda request: "A")
    assert evaluate("--save", "base.json").exit_code == 1
    same = evaluate("--baseline", "base.json")
    assert (same.exit_code, "No regression" in same.stdout) == (0, True)
    model.script(lambda request: "No" if request.prompt == "a" else Status(400))
    worse = evaluate("--baseline", "base.json")
    assert worse.exit_code == 1
    assert "3 regressions from the baseline, where 1 of 2 passed." in worse.stdout
    report = json.loads(evaluate("--baseline", "base.json", "--json").stdout)
    assert report["regressions"] == [
        "first: passed fell from 1 to 0",
        "first: EqualsExpected fell from 1 to 0",
        "second: scored fell from 1 to 0",
    ]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--baseline", "absent.json"], "Cannot read absent.json"),
        (["--baseline", "cases.yaml"], "is not a report"),
        (["--baseline", "other.json"], "none of these cases"),
        (["--save", "absent/report.json"], "Cannot write"),
        (["--case", "frist"], "Did you mean `first`?"),
        (["--budget", "lots"], "is not a budget"),
    ],
)
def test_misuse_is_refused_before_a_model_is_paid(model, folder, options, said):
    (folder / "other.json").write_text('{"name": "other", "cases": []}')
    result = evaluate(*options)
    assert (result.exit_code, model.requests) == (2, [])
    assert said in result.stderr


def test_a_python_file_with_no_attribute_is_told_what_to_add(model):
    result = retinue("eval", "solo.yaml", "own.py")
    assert (result.exit_code, "own.py:NAME" in result.stderr) == (2, True)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pydantic_evals", None)
        result = evaluate()
    assert (result.exit_code, "pip install 'PATH[evals]'" in result.stderr) == (2, True)


OWN = """
from dataclasses import dataclass

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator


def loud(ctx):
    print("Judging")
    return ctx.output.isupper()


@dataclass
class Longest(Evaluator):
    most: int

    def evaluate(self, ctx):
        return 1 / self.most <= len(ctx.output) <= self.most


dataset = Dataset(name="own", cases=[Case(inputs="a"), Case(inputs="b")], evaluators=[loud])
"""


def test_evaluators_and_datasets_may_be_the_users_own(model, folder):
    model.script(shout)
    (folder / "own.py").write_text(OWN)
    (folder / "cases.yaml").write_text(CASES + "evaluators: [own:loud, {'own:Longest': 0}]")
    result = evaluate("--case", "second", "--repeat", "2")
    assert result.exit_code == 1
    assert result.stdout.count("Longest raised ZeroDivisionError") == 2
    result = retinue("eval", "solo.yaml", "own:dataset", "--json", "--case", "Case 2")
    assert result.exit_code == 0
    assert [case["output"] for case in json.loads(result.stdout)["cases"]] == ["B"]


def verdict(tool):
    """A judge does not stream."""
    passing = json.dumps({"reason": "Fine.", "pass": True, "score": 1})
    call = {"id": "c", "type": "function", "function": {"name": tool, "arguments": passing}}
    message = {"role": "assistant", "tool_calls": [call]}
    choice = {"index": 0, "finish_reason": "tool_calls", "message": message}
    reply = {"id": "r", "object": "chat.completion", "created": 1, "model": "gpt-5.4"}
    return Status(200, body={**reply, "choices": [choice]})


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["killed", "ctrl-c"])
def test_stopped_half_way_it_goes_on_without_paying_again(model, folder, stop):
    def reply(request):
        if "read_file" not in request.tools:
            paid["judge"] += 1
            return verdict(request.tools[0])
        paid[request.prompt, len(request.results)] += 1
        if not request.results:
            return Call("book", {"city": request.prompt})
        return Stream("Done.", end="stall" if request.prompt == "c" else "done")

    paid = Counter()
    model.script(reply)
    rows = [{"inputs": {"prompt": city, "tickets": {"book": "approve"}}} for city in "abcd"]
    checks = [{"ToolCorrectness": ["book"]}, {"LLMJudge": "It is polite."}]
    (folder / "cases.json").write_text(json.dumps({"cases": rows, "evaluators": checks}))
    arguments = "eval", "solo.yaml", "cases.json", "--concurrency", "1"
    with Terminal(*arguments) as terminal:
        terminal.expect("50%")
        assert model.stalled.wait(60)
        terminal.process.send_signal(stop)
        if stop == signal.SIGINT:
            terminal.expect("The same command goes on")
            assert terminal.process.wait() == 130
    model.release()
    result = retinue(*arguments)
    assert (result.exit_code, "4 of 4 passed" in result.stdout) == (0, True), result.stdout
    assert paid.pop("judge") == 4
    assert {key: times for key, times in paid.items() if times != 1} == {("c", 1): 2}
    assert (folder / "booked").read_text() == "abcd"


REAL = """
experts:
  reader:
    tools: [trip_tools:read_file]
    model_settings: {parallel_tool_calls: false}
"""
DOORS = """
- inputs: Read the file door.txt. What is the door code?
  expected_output: 4817
  evaluators: [ContainsExpected, ToolCorrectness: [read_file], Contains: "9999"]
"""


def test_a_real_model_is_scored_and_then_replayed(real_model, folder):
    (folder / "reader.yaml").write_text(REAL)
    (folder / "cases.yaml").write_text(DOORS)
    (folder / "door.txt").write_text("The door code is 4817.")
    env = {**os.environ, **real_model.env, "RETINUE_MODEL": real_model.model}
    command = [*PROGRAM, "eval", "reader.yaml", "cases.yaml", "--json"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    [case] = json.loads(done.stdout)["cases"]
    assert [each["value"] for each in case["assertions"].values()] == [True, True, False]
    with App("retinue.db") as app:
        model = replay(app.get_session(case["attributes"]["session_id"]))
        reader = Expert("reader", model=model, tools=[resolve("trip_tools:read_file", folder)])
        assert app.run(reader, model.prompts[0]) == case["output"]
