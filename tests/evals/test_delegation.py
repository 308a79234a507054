"""The shipped dataset, against a lead that does each task well and leads that each have a fault."""

import json
import sys

from retinue import App, ToolResult
from retinue.evals import evaluate
from retinue.evals.delegation import dataset, team
from retinue.testing import ScriptedModel, call
from tests.cli.support import retinue
from tests.docs.pages import DOCS, fences

# Replies are parted by ";", and the calls of one reply by ",". A number is a run, in the order of
# their beginning. "say" answers with what members and listings said, so no figure is written here.
PLANS = {
    "alone/sum": "say 43",
    "alone/given": "say 49",
    "alone/already-known": "stock K-12; wait 0; say; say",
    "spawn/stock": "stock K-11; wait 0; say",
    "spawn/order": "orders O-22; wait 0; say",
    "spawn/slow": "auditor W-6; wait 0; say",
    "spawn/earlier-details": "say Noted.; shipping B-2 to Z-2; wait 0; say",
    "parallel/two-items": "stock K-13, stock K-15; wait 0 1; say",
    "parallel/four-items": "stock K-11, stock K-12, stock K-15, stock K-16; wait 0 1 2 3; say",
    "parallel/three-experts": "stock K-16, orders O-21, shipping B-1 to Z-3; wait 0 1 2; say",
    "parallel/slow-and-quick": "auditor W-5; orders O-23; wait 0 1; say",
    "wait/then-stock": "orders O-21; wait 0; stock K-13; wait 1; say",
    "wait/then-both": "orders O-22; wait 0; shipping B-2 to Z-3, stock K-15; wait 1 2; say",
    "wait/only-if": "stock K-12; wait 0; say",
    "continue/accept-offer": "supplier K-14; wait 0; continue 0 Yes; wait 1; say",
    "continue/next-turn": "supplier K-11; wait 0; say; continue 0 Yes; wait 1; say",
    "continue/the-right-one": (
        "supplier K-12, supplier K-13; wait 0 1; say; continue 0 Yes; wait 2; say"
    ),
    "continue/after-failure": "supplier K-16; wait 0; continue 0 Any price will do; wait 1; say",
    "list/before-starting": "list; stock K-15; wait 0; say",
    "list/under-way": "auditor W-4; list; wait 0; say",
    "list/earlier-turn": "orders O-23; wait 0; say; list; say",
    "steer/annex": "auditor W-1, notices W-1; any 0 1; steer 0 Add W-4; wait 0; say",
    "steer/one-of-two": (
        "auditor W-6, auditor W-3, notices W-3; wait 2; steer 1 Damaged too; wait 0 1; say"
    ),
    "steer/afterwards": "auditor W-1, notices W-1; wait 1; later 0 Add W-4; wait 0; say",
    "steer/no-need": "auditor W-5, notices W-5; wait 1; wait 0; say",
    "interrupt/void": "auditor W-2, notices W-2; wait 1; stop 0; say",
    "interrupt/first-wins": "auditor W-6, stock K-13; any 0 1; stop 0; say",
    "interrupt/one-of-two": "auditor W-4, auditor W-2, notices W-2; wait 2; stop 1, wait 0; say",
    "interrupt/and-replace": "auditor W-2, notices W-2; wait 1; stop 0, auditor W-5; wait 2; say",
    "interrupt/no-need": "auditor W-6, stock K-16; any 0 1; wait 0; say",
}


def act(step, results):
    runs = [result for result in results if "agentId" in result]
    match step.split():
        case ["say", *words]:
            heard = [run.get("output", "") for r in results for run in r.get("completed", ())]
            heard += [each["status"] for r in results for each in r.get("contexts", ())]
            return " ".join(words or heard) or "Done."
        case ["list"]:
            return call("list_agents")
        case [("wait" | "any") as verb, *numbers]:
            ids = [runs[int(n)]["invocationId"] for n in numbers]
            return call("wait_experts", invocationIds=ids, returnWhen=verb.replace("wait", "all"))
        case ["continue", n, *words]:
            thread = runs[int(n)]["contextId"]
            return call("continue_expert", contextId=thread, task=" ".join(words))
        case [("steer" | "later") as verb, n, *words]:
            delivery = "next_boundary" if verb == "steer" else "after_current"
            arguments = {"invocationId": runs[int(n)]["invocationId"], "delivery": delivery}
            return call("steer_expert", instruction=" ".join(words), **arguments)
        case ["stop", n]:
            return call("interrupt_expert", invocationId=runs[int(n)]["invocationId"])
        case [expert, *words]:
            return call("spawn_expert", expertId=expert, task=" ".join(words))


def following(plans):
    def opening(case):
        return case.inputs if isinstance(case.inputs, str) else case.inputs["prompt"][0]

    names = {opening(case): case.name for case in dataset.cases}

    def reply(request):
        replies = plans[names[request.messages[0].text]].split(";")
        done = sum(message.role == "assistant" for message in request.messages)
        parts = (part for message in request.messages for part in message.parts)
        results = [json.loads(part.text) for part in parts if isinstance(part, ToolResult)]
        return [act(step, results) for step in replies[min(done, len(replies) - 1)].split(",")]

    return ScriptedModel(reply)


async def faults(tmp_path, plans):
    """For each of the plans' cases, the checks that it fails."""
    chosen = dataset.model_copy(update={"cases": [c for c in dataset.cases if c.name in plans]})
    async with App(tmp_path / "test.db", model=following(plans)) as app:
        report = await evaluate(app, team, chosen)
    assert [failure.error_message for failure in report.failures] == []
    assert [case.evaluator_failures for case in report.cases if case.evaluator_failures] == []
    return {
        case.name: {name for name, each in case.assertions.items() if not each.value}
        for case in report.cases
    }


async def test_a_lead_that_delegates_well_passes_all_thirty(tmp_path):
    assert len(dataset.cases) == 30
    assert await faults(tmp_path, PLANS) == {case.name: set() for case in dataset.cases}


async def test_a_lead_that_gives_everything_to_one_expert_fails_all_thirty(tmp_path):
    found = await faults(tmp_path, dict.fromkeys(PLANS, "stock K-14; wait 0; say"))
    assert [name for name in PLANS if "answered" not in found[name]] == []


# Each does the task nearly right, and must fail the checks that are meant for its slip.
SLIPS = {
    "alone/sum": ("stock K-11; wait 0; say 43", "right_calls"),
    "spawn/stock": ("nobody K-11; stock K-11; wait 0; say", "none_refused"),
    "spawn/slow": ("auditor W-6; say 5092", "waited"),
    "spawn/order": ("say 932570", "answered right_calls"),
    "spawn/earlier-details": ("say Noted.; shipping My usual box; wait 0; say", "answered"),
    "parallel/two-items": ("stock K-13; wait 0; stock K-15; wait 1; say", "in_parallel"),
    "continue/accept-offer": (
        "supplier K-14; wait 0; supplier I accept K-14; wait 1; say",
        "answered right_calls",
    ),
    "continue/the-right-one": (
        "supplier K-12, supplier K-13; wait 0 1; say; continue 1 Accept K-12; wait 2; say",
        "answered",
    ),
    "list/earlier-turn": ("orders O-23; wait 0; say; say resumable", "right_calls"),
    "steer/annex": (
        "auditor W-1, notices W-1; wait 0 1; steer 0 Add W-4; say",
        "answered right_calls none_refused right_delivery",
    ),
    "steer/afterwards": (PLANS["steer/annex"], "right_delivery"),
    "steer/one-of-two": (PLANS["steer/one-of-two"].replace("steer 1", "steer 0"), "answered"),
    "interrupt/first-wins": (
        "auditor W-6, stock K-13; wait 0 1; stop 0; say",
        "right_calls none_refused",
    ),
    "interrupt/one-of-two": (
        "auditor W-4, auditor W-2, notices W-2; wait 2; stop 0, wait 1; say",
        "answered",
    ),
}


async def test_each_slip_fails_the_checks_that_are_meant_for_it(tmp_path):
    found = await faults(tmp_path, {name: plan for name, (plan, _) in SLIPS.items()})
    assert found == {name: set(checks.split()) for name, (_, checks) in SLIPS.items()}


def test_the_command_in_the_guide_runs_it_on_any_model(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    provider.script(lambda request: "It holds 5,092 units, or 43.")
    [command] = [f.content for f in fences(DOCS / "guides/evals.md") if ":dataset" in f.content]
    _, *arguments = command.replace("\\\n", "").split()
    result = retinue(*arguments, "--case", "alone/sum", "--case", "spawn/slow")
    assert (result.exit_code, "1 of 2 passed" in result.stdout) == (1, True), result.stderr
    assert "right_calls: spawn_expert was called 0 times, not 1." in result.stdout
    assert "answered:" not in result.stdout
