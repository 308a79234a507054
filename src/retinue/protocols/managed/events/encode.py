"""One commit's events as the API's. It is pure, so every server gives the same ones."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import msgspec

from retinue.core.content import Content, Text, Thinking, ToolResult
from retinue.core.facts import Failure, OutcomeDefined
from retinue.core.status import Status
from retinue.protocols.managed.events.content import Json, blocks_of
from retinue.protocols.managed.events.outcomes import outcome_id, shown_definition
from retinue.protocols.managed.spending import shown_budget, shown_usage, token_counts
from retinue.server.wire import as_text
from retinue.views import events as e

_ERROR_TYPES = {
    "model_unavailable": "model_overloaded_error",
    "model_rate_limited": "model_rate_limited_error",
    "model_quota_exceeded": "billing_error",
    "model_call_limit": "tool_use_limit_reached_error",
}


@dataclass(frozen=True, slots=True)
class Encoded:
    """An event before it has a cursor. If `shared`, it shows on the session's stream too."""

    id: str
    type: str
    thread_id: str
    fields: Json = field(default_factory=dict)
    shared: bool = False


def encode(
    events: Sequence[e.Event], root_id: str, root_name: str, worker_tools: Collection[str] = ()
) -> list[Encoded]:
    """What a client sent comes first, and then that the session wakes. Cursors count on this."""
    sent, waking, rest = list[Encoded](), list[Encoded](), list[Encoded]()
    for event in events:
        if isinstance(event, e.ActivityChanged):
            is_root = event.thread_id == root_id
            statuses = _statuses(event, root_name if is_root else event.expert_id)
            if is_root and event.activity.phase == "running" and not event.resumed:
                waking[:0] = statuses
            else:
                rest += statuses
        for each in (*_of_thread(event, root_id), *_of_session(event), *_spans(event)):
            each = _for_workers(each, event, worker_tools)
            first = each.type.startswith(("user.", "system.")) or isinstance(event, e.Inherited)
            (sent if first else rest).append(each)
    return [*sent, *waking, *_in_order(_one_update(rest))]


def _one_update(events: list[Encoded]) -> list[Encoded]:
    """One request may change several things, each with a fact of its own."""
    updates = [each for each in events if each.type == "session.updated"]
    for later in updates[1:]:
        updates[0].fields.update(later.fields)
    return [each for each in events if each not in updates[1:]] if updates[1:] else events


def _in_order(events: list[Encoded]) -> list[Encoded]:
    """Usage comes just before the session is idle, and nothing after it is deleted."""
    types = [each.type for each in events]
    if "session.usage" in types and "session.status_idle" in types:
        usage = events.pop(types.index("session.usage"))
        events.insert(types.index("session.status_idle") - 1, usage)
    elif "session.deleted" in types:
        events.append(events.pop(types.index("session.deleted")))
    return events


def step_id(event: e.Streamed | e.Replied | e.RequestBegan | e.RequestEnded, what: str) -> str:
    """Known before the step's reply is, so that a preview can carry it."""
    return f"sevt_{event.run_id}_{event.step}_{what}"


def _of_thread(event: e.Event, root_id: str) -> Iterator[Encoded]:
    thread_id, here = event.thread_id, e.Peer(event.run_id, event.thread_id, event.expert_id)
    match event:
        case e.Prompted(outcome=OutcomeDefined() as outcome):
            yield _at(event, "user.define_outcome", **shown_definition(outcome))
        case e.Prompted(content=()):  # It retries a turn, and nobody has said anything.
            pass
        case e.Prompted() if event.purpose:  # Its task only repeats what the client has seen.
            pass
        case e.Prompted() | e.Steered():
            content = event.content
            if event.sender is None:
                yield _at(event, "user.message", content=blocks_of(content))
            else:
                yield from _handed(event, event.sender, here, content, root_id)
        case e.Instructed():
            yield _at(event, "system.message", content=blocks_of([Text(event.text)]))
        case e.Inherited(message=message) if blocks := blocks_of(message.parts):
            type = "agent.message" if message.role == "assistant" else "user.message"
            yield _at(event, type, content=blocks)
        case e.MemberSpawned():
            named = {"session_thread_id": thread_id, "agent_name": event.expert_id}
            yield _at(event, "session.thread_created", shared=event.purpose != "grader", **named)
        case e.Replied(parts=parts):
            if any(isinstance(part, Thinking) for part in parts):
                yield Encoded(step_id(event, "thinking"), "agent.thinking", thread_id)
            if blocks := blocks_of(part for part in parts if isinstance(part, Text) and part.text):
                fields: Json = {"content": blocks}
                yield Encoded(step_id(event, "message"), "agent.message", thread_id, fields)
        case e.CallMade():
            yield _use(event)
        case e.TicketSettled(outcome="approved" | "denied"):
            result = "allow" if event.outcome == "approved" else "deny"
            answer = {"tool_use_id": event.ticket_id, "deny_message": event.reason or None}
            yield _at(event, "user.tool_confirmation", shared=True, result=result, **answer)
        case e.CallReturned():
            yield _result(event)
        case e.Retrying():
            yield _error(event, event.error, "retrying")
        case e.RunFinished(by_user=True):
            yield _at(event, "user.interrupt", shared=True)
        case e.RunFinished(status=Status.FAILED, error=Failure() as error):
            if error.code not in ("refusal", "budget_reached"):
                yield _error(
                    event, Failure((event.fault or error).code, error.message), "exhausted"
                )
        case e.RunFinished(purpose="grader"):
            pass
        case e.RunFinished(status=Status.SUCCEEDED, parent=e.Peer() as parent):
            yield from _handed(event, here, parent, (Text(event.answer),), root_id)
        case e.ConnectionFailed():
            named = {"type": "mcp_connection_failed_error", "mcp_server_name": event.server}
            yield _error(event, Failure("mcp_failed", event.message), "retrying", **named)
        case e.Compacted():
            yield _at(event, "agent.thread_context_compacted")


def _of_session(event: e.Event) -> Iterator[Encoded]:
    match event:
        case e.BudgetChanged():
            yield _at(event, "session.updated", budget=shown_budget(event.budget))
        case e.Relabelled():
            labels = {"title": event.title, "metadata": as_text(event.metadata)}
            if changed := {k: v for k, v in labels.items() if k not in event.unchanged}:
                yield _at(event, "session.updated", **changed)
        case e.Deleted():
            yield Encoded("sevt_deleted", "session.deleted", event.thread_id)
        case e.Redefined():
            yield _at(event, "session.updated", agent=msgspec.json.decode(event.definition_json))
        case e.UsageTotalled():
            usage = shown_usage(event.usage, event.active_seconds)
            yield _at(event, "session.usage", usage=usage, budget=shown_budget(event.budget))


def _spans(event: e.Event) -> Iterator[Encoded]:
    match event:
        case e.EvaluationBegan() | e.EvaluationAdvanced() | e.EvaluationEnded():
            yield _evaluation(event)
        case e.RequestBegan():
            yield Encoded(step_id(event, "start"), "span.model_request_start", event.thread_id)
        case e.RequestEnded():
            fields = {
                "model_request_start_id": step_id(event, "start"),
                "is_error": event.failed,
                "model_usage": token_counts(event.usage),
            }
            yield Encoded(step_id(event, "end"), "span.model_request_end", event.thread_id, fields)


def _at(event: e.Event, type: str, /, *, shared: object = False, **fields: object) -> Encoded:
    return Encoded(f"sevt_{event.cursor}", type, event.thread_id, fields, bool(shared))


def _evaluation(event: e.EvaluationBegan | e.EvaluationAdvanced | e.EvaluationEnded) -> Encoded:
    stem, stage = f"sevt_{event.turn_id}_evaluation_{event.iteration}", "start"
    fields: Json = {"outcome_id": outcome_id(event.turn_id), "iteration": event.iteration}
    if isinstance(event, e.EvaluationAdvanced):
        stem, stage = f"{stem}_{event.step}", "ongoing"
    elif isinstance(event, e.EvaluationEnded):
        stage = "end"
        fields |= {
            "outcome_evaluation_start_id": f"{stem}_start" if event.began else "",
            "result": event.result,
            "explanation": event.explanation,
            "usage": token_counts(event.usage),
        }
    return Encoded(f"{stem}_{stage}", f"span.outcome_evaluation_{stage}", event.thread_id, fields)


def _use(event: e.CallMade) -> Encoded:
    """Its id is the call's, and so its ticket's. What a client confirms is what will run."""
    call, ticket = event.call, event.ticket
    permission = "ask" if ticket and ticket.kind == "approval" else "allow"
    type, fields = "agent.tool_use", {"name": call.name, "input": (ticket or call).arguments}
    if ticket and ticket.kind == "result":
        type = "agent.custom_tool_use"
    elif call.name.startswith("mcp__"):
        server, _, name = call.name.removeprefix("mcp__").partition("__")
        type, fields = "agent.mcp_tool_use", {**fields, "mcp_server_name": server, "name": name}
    verdict = {"evaluated_permission": permission, "evaluation": {"type": f"always_{permission}"}}
    return Encoded(call.id, type, event.thread_id, fields | verdict, shared=ticket is not None)


def _result(event: e.CallReturned) -> Encoded:
    result = event.result
    if event.ticket_outcome == "submitted":
        type, use, content = "user.custom_tool_result", "custom_tool_use_id", result.content
    elif result.name.startswith("mcp__"):
        type, use, content = "agent.mcp_tool_result", "mcp_tool_use_id", _as_shown(result)
    else:
        type, use, content = "agent.tool_result", "tool_use_id", _as_shown(result)
    fields = {use: result.call_id, "content": blocks_of(content), "is_error": result.is_error}
    return _at(event, type, shared=event.ticket_outcome, **fields)


def _for_workers(shown: Encoded, event: e.Event, tools: Collection[str]) -> Encoded:
    """A worker's call awaits a result as a custom tool's does, and is shown as a built-in one's."""
    match shown.type, event:
        case "agent.custom_tool_use", e.CallMade(call=call) if call.name in tools:
            return replace(shown, type="agent.tool_use")
        case "user.custom_tool_result", e.CallReturned(result=result) if result.name in tools:
            fields = {name.removeprefix("custom_"): x for name, x in shown.fields.items()}
            return replace(shown, type="user.tool_result", fields=fields)
    return shown


def _as_shown(result: ToolResult) -> Content:
    """As much as the model saw. The library's own event has it all."""
    if result.shown is None:
        return result.content
    start = result.text[: result.shown].encode()[: result.shown].decode(errors="ignore")
    media = (part for part in result.content if not isinstance(part, Text))
    return Text(f"{start}\n[Cut at {result.shown:,} bytes.]"), *media


def _handed(
    event: e.Event, source: e.Peer, target: e.Peer, content: Content, root_id: str
) -> Iterator[Encoded]:
    """A message between threads, which shows on both."""
    for verb, here, way, there in (
        ("sent", source, "to", target),
        ("received", target, "from", source),
    ):
        fields = {
            "content": blocks_of(content),
            f"{way}_session_thread_id": there.thread_id,
            f"{way}_agent_name": None if there.thread_id == root_id else there.expert_id,
        }
        type = f"agent.thread_message_{verb}"
        yield Encoded(f"sevt_{event.cursor}_{verb}", type, here.thread_id, fields)


def _error(event: e.Event, failure: Failure, retry: str, **more: str) -> Encoded:
    other = "model_request_failed_error" if failure.code.startswith("model_") else "unknown_error"
    error = {
        "type": _ERROR_TYPES.get(failure.code, other),
        "code": failure.code,
        "message": failure.message,
        "retry_status": {"type": retry},
    }
    return _at(event, "session.error", error=error | more)


def _statuses(event: e.ActivityChanged, agent_name: str) -> Iterator[Encoded]:
    thread_id, number, phase = event.thread_id, event.thread_number, event.activity.phase
    for status in ("rescheduled", phase) if event.resumed else (phase,):
        id, fields = f"sevt_{event.cursor}_{status}", _stop(event) if status == "idle" else {}
        if number is None:
            yield Encoded(id, f"session.status_{status}", thread_id, fields)
        else:
            fields = {"session_thread_id": thread_id, "agent_name": agent_name, **fields}
            type = f"session.thread_status_{status}"
            id, shared = f"{id}_{number}", event.purpose != "grader"
            yield Encoded(id, type, thread_id, fields, shared)


def _stop(event: e.ActivityChanged) -> Json:
    if ticket_ids := event.activity.ticket_ids:
        return {"stop_reason": {"type": "requires_action", "event_ids": ticket_ids}}
    match "budget_reached" if event.activity.paused else event.error and event.error.code:
        case None:
            return {"stop_reason": {"type": "end_turn"}}
        case "refusal":
            return {"stop_reason": {"type": "refusal"}, "stop_details": {"type": "refusal"}}
        case "budget_reached":
            return {"stop_reason": {"type": "budget_reached"}}
    return {"stop_reason": {"type": "retries_exhausted"}}
