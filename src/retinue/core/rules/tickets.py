"""Opening, answering and expiring tickets."""

from hashlib import sha256

import msgspec
from msgspec.structs import replace

from retinue.core import facts as f
from retinue.core.commands import Answer, OpenTicket
from retinue.core.content import CallOutcome, ToolCall
from retinue.core.decision import Decision
from retinue.core.errors import TicketError
from retinue.core.rules import hooks
from retinue.core.state import Run, State, Ticketed

_TOO_LATE = {
    "approval": "Nobody approved the call in time, so it was denied, and did not run.",
    "result": "Nobody answered in time.",
}
_WAY_TO_ANSWER = {"approval": "Approve or deny it.", "result": "Submit a result for it."}


def open_ticket(d: Decision, run: Run, call: ToolCall, ask: OpenTicket) -> None:
    arguments = call.arguments if ask.arguments is None else ask.arguments
    try:
        msgspec.msgpack.encode(arguments)
    except OverflowError:
        why = "Not run: a whole number in the arguments does not fit in 64 bits."
        d.finish_call(run, call, why, "error")
        return
    ticket = f.Ticket(
        id=call.id,
        kind=ask.kind,
        tool=call.name,
        arguments=arguments,
        session_id=d.state.session_id,
        expert_id=run.expert_id,
        thread_id=run.thread_id,
        run_id=run.id,
        deadline=None if ask.timeout is None else d.now + ask.timeout,
    )
    d.emit(run, f.TicketOpened(ticket, ask.idempotent, ask.hooks))


def answer(d: Decision, given: Answer) -> None:
    id, rulings = given.ticket_id, given.screening.rulings
    digest = given.screening.checksum or digest_of(given)
    closed = f.TicketClosed(id, given.outcome, given.by, given.reason, digest)
    if given.earlier:
        return _check_repeat(given.earlier, closed)
    run, held = holder_of(d.state, id)
    if held.approved and given.outcome == "approved":
        if given.arguments not in (None, held.ticket.arguments):
            raise _answered(id, "approved")
        return None
    check_answerable(held.ticket, given, d.now)
    if brings_content(given):
        hooks.check_passed(d, held.hooks, given.screening, hooks.POINT_OF_ANSWER[held.ticket.kind])
    hooks.record(d, run, rulings)
    if given.arguments not in (None, held.ticket.arguments):
        assert given.screening.checksum, "Other arguments must have been checked."
        closed = replace(closed, arguments=given.arguments, original=held.ticket.arguments)
    d.emit(run, closed)
    if given.outcome == "denied":
        why = f" Reason: {given.reason}" if given.reason else ""
        d.finish_call(run, held.call, f"The call was denied, and did not run.{why}", "denied")
    elif given.outcome == "submitted":
        outcome: CallOutcome = "error" if given.is_error else "ok"
        d.finish_call(run, held.call, given.content, "denied" if hooks.veto(rulings) else outcome)
    return None


def brings_content(given: Answer) -> bool:
    return given.outcome == "submitted" or given.arguments is not None


def digest_of(given: Answer) -> str | None:
    """What tells one result, or one change of arguments, from another."""
    said = (given.content, given.is_error) if given.outcome == "submitted" else given.arguments
    if said is None:
        return None
    return sha256(msgspec.json.encode(said, order="deterministic")).hexdigest()[:32]


def holder_of(state: State, ticket_id: str) -> tuple[Run, Ticketed]:
    for run in state.active():
        if isinstance(held := run.calls.get(ticket_id), Ticketed):
            return run, held
    message = f"Session {state.session_id} has no ticket {ticket_id!r}. List its open tickets."
    raise TicketError(message, code="ticket_not_found")


def check_answerable(ticket: f.Ticket, given: Answer, now: float) -> None:
    if (ticket.kind == "result") != (given.outcome == "submitted"):
        message = f"Ticket {ticket.id} cannot be {given.outcome}. {_WAY_TO_ANSWER[ticket.kind]}"
        raise TicketError(message, code="ticket_wrong_kind")
    if overdue(ticket, now):
        raise _lapsed(ticket.id, "expired")


def expire(d: Decision, run: Run) -> None:
    for held in run.calls.values():
        if isinstance(held, Ticketed) and overdue(held.ticket, d.now):
            d.emit(run, f.TicketClosed(held.ticket.id, "expired"))
            d.finish_call(run, held.call, _TOO_LATE[held.ticket.kind], "denied")


def overdue(ticket: f.Ticket, now: float) -> bool:
    return ticket.deadline is not None and ticket.deadline <= now


def _check_repeat(first: f.TicketClosed, second: f.TicketClosed) -> None:
    """The same verdict is a repeat, whoever gives it and for whatever reason."""
    if first.outcome in ("expired", "revoked"):
        raise _lapsed(first.ticket_id, first.outcome)
    if (first.outcome, first.digest) != (second.outcome, second.digest):
        raise _answered(first.ticket_id, first.outcome)


def _answered(id: str, how: str) -> TicketError:
    message = f"Ticket {id} already has another answer ({how}), which stands."
    return TicketError(message, code="ticket_answered")


def _lapsed(id: str, how: str) -> TicketError:
    message = f"Ticket {id} is {how}, and its call will not run. Send a new prompt to ask again."
    return TicketError(message, code=f"ticket_{how}")
