"""What good delegation looks like. A case's `metadata` holds its labels."""

import json
import re
from collections import Counter
from typing import Any

from pydantic_evals.evaluators import EvaluationReason, EvaluatorContext, FunctionEvaluator

from retinue.evals.evaluators import verdict
from retinue.evals.evidence import Call

_Context = EvaluatorContext[Any, Any, Any]
_STARTING = ("spawn_expert", "continue_expert")
_COUNTED = (*_STARTING, "steer_expert", "interrupt_expert")


def answered(ctx: _Context) -> EvaluationReason:
    """The last answer has each word or number of `says`."""
    ungrouped = re.sub(r"(?<=\d)[,\s](?=\d{3}\b)", "", ctx.output)  # 6,214 is 6214.
    words = re.findall(r"[a-z]+|\d+", f"{ctx.output} {ungrouped}".lower())
    lacking = [str(word) for word in _labels(ctx)["says"] if str(word) not in words]
    return verdict(not lacking, f"The answer lacks {', '.join(lacking)}.")


def right_calls(ctx: _Context) -> EvaluationReason:
    """Tools that act were called as often as `calls` says. Looking more than once is no fault."""
    made = Counter(call.name for call in _accepted(ctx))
    wanted = Counter[str](_labels(ctx)["calls"])
    wrong = [name for name in _COUNTED if made[name] != wanted[name]]
    wrong += [name for name in wanted if name not in _COUNTED and not made[name]]
    counts = (f"{name} was called {made[name]} times, not {wanted[name]}." for name in wrong)
    return verdict(not wrong, " ".join(counts))


def none_refused(ctx: _Context) -> EvaluationReason:
    refused = [f"{call.name}: {call.result.text}" for call in _own(ctx) if _in_vain(call)]
    return verdict(not refused, " ".join(refused[:1]))


def waited(ctx: _Context) -> EvaluationReason:
    """It waited for, or stopped, each run that it began, and left none to the closing barrier."""
    calls = _accepted(ctx)
    seen_to = {call.arguments["invocationId"] for call in calls if call.name == "interrupt_expert"}
    for call in calls:
        if call.name == "wait_experts":
            seen_to.update(run["invocationId"] for run in json.loads(call.result.text)["completed"])
    begun = {json.loads(c.result.text)["invocationId"] for c in calls if c.name in _STARTING}
    left = begun - seen_to
    return verdict(not left, f"It never waited for {len(left)} of its {len(begun)} runs.")


def in_parallel(ctx: _Context) -> EvaluationReason | dict[str, bool]:
    """At some point it began `together` runs with no wait between them."""
    if (wanted := _labels(ctx).get("together")) is None:
        return {}
    most = streak = 0
    for call in _accepted(ctx):
        streak = 0 if call.name == "wait_experts" else streak + (call.name in _STARTING)
        most = max(most, streak)
    return verdict(most >= wanted, f"It began {most} at once, where {wanted} could have run.")


def right_delivery(ctx: _Context) -> EvaluationReason | dict[str, bool]:
    if (wanted := _labels(ctx).get("delivery")) is None:
        return {}
    used = {call.arguments["delivery"] for call in _accepted(ctx) if call.name == "steer_expert"}
    return verdict(used == {wanted}, f"It did not steer with {wanted}.")


def _labels(ctx: _Context) -> dict[str, Any]:
    return ctx.metadata or {}


def _own(ctx: _Context) -> list[Call]:
    lead = ctx.attributes["run_tree"].expert_id
    return [call for call in ctx.attributes["calls"] if call.expert_id == lead]


def _accepted(ctx: _Context) -> list[Call]:
    return [call for call in _own(ctx) if not _in_vain(call)]


def _in_vain(call: Call) -> bool:
    """To stop a run that has ended is no error, but it is too late."""
    too_late = call.name == "interrupt_expert" and "already_terminal" in call.result.text
    return call.result.is_error or too_late


CHECKS = [
    FunctionEvaluator[Any, Any, Any](check)
    for check in (answered, right_calls, none_refused, waited, in_parallel, right_delivery)
]
