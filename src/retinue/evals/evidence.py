"""What evaluators are shown. It is read from the log, so it is the same after a restart."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise
from typing import Any

from pydantic_evals.otel.span_tree import SpanNode, SpanTree

from retinue.core import facts as f
from retinue.core.content import ToolCall, ToolResult
from retinue.core.usage import Usage


@dataclass(frozen=True)
class Call:
    """A tool call by any expert of a case's session, with its result."""

    expert_id: str
    name: str
    arguments: dict[str, Any]
    result: ToolResult


def calls_in(facts: Sequence[f.Fact]) -> list[Call]:
    """In the order in which they were asked for."""
    results = {x.result.call_id: x.result for x in facts if isinstance(x, f.CallFinished)}
    experts: dict[str, str] = {}
    asked: list[tuple[str, ToolCall]] = []
    for fact in facts:
        match fact:
            case f.RunQueued():
                experts[fact.run_id] = fact.expert_id
            case f.ModelReplied():
                asked += [(fact.expert_id or experts[fact.run_id], call) for call in fact.calls]
            case f.FlowAdvanced():
                asked += [(experts[fact.run_id], call) for call in fact.calls]
    return [Call(who, c.name, c.arguments, results[c.id]) for who, c in asked if c.id in results]


def duration_of(facts: Sequence[f.Fact]) -> float:
    """The seconds that its turns took, less any time for which the eval was not running."""
    of_turns = (fact for fact in facts if fact.turn_id)
    commits = [list(group) for _, group in groupby(of_turns, lambda fact: fact.commit_cursor)]
    return sum(
        later[0].at - earlier[0].at
        for earlier, later in pairwise(commits)
        if not any(map(_ends_a_pause, later))
    )


def _ends_a_pause(fact: f.Fact) -> bool:
    is_turn = isinstance(fact, f.RunQueued) and fact.parent_id is None
    return is_turn or isinstance(fact, f.RunRecovered | f.TicketClosed)


def metrics_of(usage: Usage) -> dict[str, float]:
    """Under the names that pydantic-evals uses. An unknown cost is left out."""
    counts = {key: getattr(usage, key) for key in ("requests", "input_tokens", "output_tokens")}
    return counts if usage.cost is None else {**counts, "cost": float(usage.cost)}


def spans_of(calls: Sequence[Call]) -> SpanTree:
    """The calls as spans, which is where pydantic-evals' evaluators of tool use look for them.

    Their times give only their order.
    """
    tree = SpanTree()
    root = {"gen_ai.operation.name": "invoke_agent"}
    spans = [_span("invoke_agent", 0, root)]
    for number, call in enumerate(calls, 1):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.agent.name": call.expert_id,
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.arguments": json.dumps(call.arguments),
        }
        spans.append(_span(f"execute_tool {call.name}", number, attributes))
        spans[-1].status = "error" if call.result.is_error else "ok"
    tree.add_spans(spans)
    return tree


def _span(name: str, number: int, attributes: dict[str, Any]) -> SpanNode:
    at = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=number)
    return SpanNode(
        name=name,
        trace_id=1,
        span_id=number + 1,
        parent_span_id=1 if number else None,
        start_timestamp=at,
        end_timestamp=at,
        attributes=attributes,
    )
