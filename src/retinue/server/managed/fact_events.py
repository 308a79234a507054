"""The events that each kind of fact stands for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from retinue.core import facts as f
from retinue.core.content import Content, Text, Thinking, ToolCall, ToolResult, text_of
from retinue.core.facts import Fact, Failure
from retinue.core.state import Run, State
from retinue.core.status import Status
from retinue.server.managed.content import Json, blocks_of
from retinue.server.managed.spending import shown_budget

_ERROR_TYPES = {
    "model_unavailable": "model_overloaded_error",
    "model_rate_limited": "model_rate_limited_error",
    "model_quota_exceeded": "billing_error",
    "model_call_limit": "tool_use_limit_reached_error",
}


@dataclass(frozen=True, slots=True)
class Draft:
    """An event before it has a place. If `shared`, it shows on the session's stream too."""

    id: str
    type: str
    thread_id: str
    fields: Json = field(default_factory=dict)
    shared: bool = False


@dataclass(frozen=True)
class Commit:
    before: State
    facts: Sequence[Fact]
    after: State
    names: Mapping[str, str]

    def id(self, what: str) -> str:
        return f"sevt_{self.facts[0].cursor}_{what}"

    def run(self, id: str | None) -> Run | None:
        """A run as it was before the commit or, if it is new, after."""
        turns = (turn for state in (self.before, self.after) if (turn := state.turn))
        return next((turn.runs[id] for turn in turns if id in turn.runs), None) if id else None

    @cached_property
    def opened(self) -> dict[str, f.Ticket]:
        return {x.ticket.id: x.ticket for x in self.facts if isinstance(x, f.TicketOpened)}

    @cached_property
    def closed(self) -> dict[str, f.TicketClosed]:
        return {x.ticket_id: x for x in self.facts if isinstance(x, f.TicketClosed)}


def step_id(run_id: str, step: int, what: str) -> str:
    """Known before the step's reply is, so that a preview can carry it."""
    return f"sevt_{run_id}_{step}_{what}"


def is_input(draft: Draft) -> bool:
    return draft.type.startswith(("user.", "system."))


def events_of(fact: Fact, commit: Commit) -> Iterator[Draft]:
    match fact:
        case f.RunQueued(parent_id=None):
            yield _draft(fact, "user.message", content=blocks_of(fact.content))
        case f.RunQueued():
            yield from _handed(fact, commit, commit.run(fact.parent_id), fact.content)
        case f.SteerAccepted(by=None):
            yield _draft(fact, "user.message", content=blocks_of([Text(fact.instruction)]))
        case f.SteerAccepted():
            yield from _handed(fact, commit, commit.run(fact.by), (Text(fact.instruction),))
        case f.InstructionsAdded():
            yield _draft(fact, "system.message", content=blocks_of([Text(fact.text)]))
        case f.MessageInherited(message=message) if content := blocks_of(message.parts):
            type = "agent.message" if message.role == "assistant" else "user.message"
            yield _draft(fact, type, content=content)
        case f.ThreadOpened(thread=thread, restored=False) if thread.owners:
            named = {"session_thread_id": thread.id, "agent_name": commit.names[thread.id]}
            yield _draft(fact, "session.thread_created", shared=True, **named)
        case f.ModelReplied():
            yield from _reply(fact, commit)
        case f.TicketClosed(outcome="approved" | "denied"):
            result = "allow" if fact.outcome == "approved" else "deny"
            answer = {"tool_use_id": fact.ticket_id, "deny_message": fact.reason or None}
            yield _draft(fact, "user.tool_confirmation", shared=True, result=result, **answer)
        case f.CallFinished():
            yield _result(fact, commit)
        case f.ModelFailed(retry_at=float()):
            yield _error(fact, fact.error, "retrying")
        case f.RunEnded():
            yield from _ended(fact, commit)
        case f.AttachmentMoved(state="failed"):
            failure = Failure("mcp_failed", fact.error or "The connection failed.")
            named = {"type": "mcp_connection_failed_error", "mcp_server_name": fact.server}
            yield _error(fact, failure, "retrying", **named)
        case f.Summarised():
            yield _draft(fact, "agent.thread_context_compacted")
        case f.BudgetSet() if commit.before.head:
            yield _draft(fact, "session.updated", budget=shown_budget(fact.budget))


def _draft(fact: Fact, type: str, /, *, shared: object = False, **fields: object) -> Draft:
    return Draft(f"sevt_{fact.cursor}", type, fact.thread_id, fields, bool(shared))


def _reply(fact: f.ModelReplied, commit: Commit) -> Iterator[Draft]:
    run, thread_id = commit.run(fact.run_id), fact.thread_id
    step = run.step if run else 0
    if any(isinstance(part, Thinking) for part in fact.parts):
        yield Draft(step_id(fact.run_id, step, "thinking"), "agent.thinking", thread_id)
    if content := blocks_of(part for part in fact.parts if isinstance(part, Text) and part.text):
        fields = {"content": content}
        yield Draft(step_id(fact.run_id, step, "message"), "agent.message", thread_id, fields)
    yield from (_use(call, thread_id, commit) for call in fact.calls)


def _use(call: ToolCall, thread_id: str, commit: Commit) -> Draft:
    """Its id is the call's, and so its ticket's."""
    ticket = commit.opened.get(call.id)
    permission = "ask" if ticket and ticket.kind == "approval" else "allow"
    type, fields = "agent.tool_use", {"name": call.name, "input": call.arguments}
    if ticket and ticket.kind == "result":
        type = "agent.custom_tool_use"
    elif call.name.startswith("mcp__"):
        server, _, name = call.name.removeprefix("mcp__").partition("__")
        type, fields = "agent.mcp_tool_use", {**fields, "mcp_server_name": server, "name": name}
    verdict = {"evaluated_permission": permission, "evaluation": {"type": f"always_{permission}"}}
    return Draft(call.id, type, thread_id, {**fields, **verdict}, shared=ticket is not None)


def _result(fact: f.CallFinished, commit: Commit) -> Draft:
    result, closed = fact.result, commit.closed.get(fact.result.call_id)
    if closed and closed.outcome == "submitted":
        type, use, content = "user.custom_tool_result", "custom_tool_use_id", result.content
    elif result.name.startswith("mcp__"):
        type, use, content = "agent.mcp_tool_result", "mcp_tool_use_id", _as_shown(result)
    else:
        type, use, content = "agent.tool_result", "tool_use_id", _as_shown(result)
    fields = {use: result.call_id, "content": blocks_of(content), "is_error": result.is_error}
    return _draft(fact, type, shared=closed is not None, **fields)


def _as_shown(result: ToolResult) -> Content:
    """As much as the model saw. The library's own event has it all."""
    if result.shown is None:
        return result.content
    start = result.text[: result.shown].encode()[: result.shown].decode(errors="ignore")
    media = (part for part in result.content if not isinstance(part, Text))
    return Text(f"{start}\n[Cut at {result.shown:,} bytes.]"), *media


def _ended(fact: f.RunEnded, commit: Commit) -> Iterator[Draft]:
    code, run = fact.error and fact.error.code, commit.run(fact.run_id)
    if code in ("interrupted", "thread_interrupted") and fact.by is None:
        yield _draft(fact, "user.interrupt", shared=True)
    elif fact.error and fact.status is Status.FAILED and code not in ("refusal", "budget_reached"):
        causes = [x.error for x in commit.facts if isinstance(x, f.ModelFailed)]
        yield _error(
            fact, Failure((causes or [fact.error])[0].code, fact.error.message), "exhausted"
        )
    elif fact.status is Status.SUCCEEDED and run and (parent := commit.run(run.parent_id)):
        replies = [x for x in commit.facts if isinstance(x, f.ModelReplied) and x.run_id == run.id]
        answer = text_of(replies[-1].parts) if replies else run.answer
        yield from _handed(fact, commit, run, (Text(answer),), to=parent.thread_id)


def _handed(
    fact: Fact, commit: Commit, sender: Run | None, content: Content, to: str | None = None
) -> Iterator[Draft]:
    """A message between threads, which shows on both. By default it is to the fact's thread."""
    root_id, blocks = commit.before.root.id, blocks_of(content)
    source, target = sender.thread_id if sender else root_id, to or fact.thread_id
    for verb, here, way, there in (
        ("sent", source, "to", target),
        ("received", target, "from", source),
    ):
        fields = {
            "content": blocks,
            f"{way}_session_thread_id": there,
            f"{way}_agent_name": None if there == root_id else commit.names[there],
        }
        yield Draft(f"sevt_{fact.cursor}_{verb}", f"agent.thread_message_{verb}", here, fields)


def _error(fact: Fact, failure: Failure, retry: str, **more: str) -> Draft:
    other = "model_request_failed_error" if failure.code.startswith("model_") else "unknown_error"
    error = {
        "type": _ERROR_TYPES.get(failure.code, other),
        "code": failure.code,
        "message": failure.message,
        "retry_status": {"type": retry},
    }
    return _draft(fact, "session.error", error=error | more)
