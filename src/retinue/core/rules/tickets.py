"""Opening, answering and expiring tickets."""

from hashlib import sha256

import msgspec

from retinue.core import facts as f
from retinue.core.commands import Answer, OpenTicket
from retinue.core.content import ToolCall
from retinue.core.decision import Decision
from retinue.core.errors import TicketError
from retinue.core.state import Run, Ticketed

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
    d.emit(run, f.TicketOpened(ticket, ask.idempotent))


def answer(d: Decision, given: Answer) -> None:
    id = given.ticket_id
    digest = sha256(msgspec.json.encode((given.content, given.is_error))).hexdigest()[:32]
    closed = f.TicketClosed(
        id, given.outcome, given.by, given.reason, digest if given.outcome == "submitted" else None
    )
    if given.earlier:
        return _check_repeat(given.earlier, closed)
    run = next((run for run in d.state.active() if id in run.calls), None)
    if run is None or not isinstance(held := run.calls[id], Ticketed):
        message = f"Session {d.state.session_id} has no ticket {id!r}. List its open tickets."
        raise TicketError(message, code="ticket_not_found")
    kind = held.ticket.kind
    if (kind == "result") != (given.outcome == "submitted"):
        message = f"Ticket {id} cannot be {given.outcome}. {_WAY_TO_ANSWER[kind]}"
        raise TicketError(message, code="ticket_wrong_kind")
    if overdue(held.ticket, d.now):
        raise _lapsed(id, "expired")
    d.emit(run, closed)
    if given.outcome == "denied":
        why = f" Reason: {given.reason}" if given.reason else ""
        d.finish_call(run, held.call, f"The call was denied, and did not run.{why}", "denied")
    elif given.outcome == "submitted":
        d.finish_call(run, held.call, given.content, "error" if given.is_error else "ok")
    return None


def expire(d: Decision, run: Run) -> None:
    for held in run.calls.values():
        if isinstance(held, Ticketed) and overdue(held.ticket, d.now):
            d.emit(run, f.TicketClosed(held.ticket.id, "expired"))
            message = "Nobody approved the call in time, so it was denied, and did not run."
            d.finish_call(run, held.call, message, "denied")


def overdue(ticket: f.Ticket, now: float) -> bool:
    return ticket.deadline is not None and ticket.deadline <= now


def _check_repeat(first: f.TicketClosed, second: f.TicketClosed) -> None:
    """The same verdict is a repeat, whoever gives it and for whatever reason."""
    if first.outcome in ("expired", "revoked"):
        raise _lapsed(first.ticket_id, first.outcome)
    if (first.outcome, first.digest) != (second.outcome, second.digest):
        raise TicketError(
            f"Ticket {first.ticket_id} already has another answer ({first.outcome}), which stands.",
            code="ticket_answered",
        )


def _lapsed(id: str, how: str) -> TicketError:
    message = f"Ticket {id} is {how}, and its call will not run. Send a new prompt to ask again."
    return TicketError(message, code=f"ticket_{how}")
