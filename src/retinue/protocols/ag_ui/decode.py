"""What is new in a run's input: user messages, and answers to tickets. The rest is history."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import takewhile

from ag_ui import core as ui
from pydantic import Field, StrictBool, ValidationError

from retinue.core.acceptance import accept_content, accept_name, accept_prompt
from retinue.core.commands import Answer
from retinue.core.content import Content, Text
from retinue.core.errors import InvalidInput, Refused
from retinue.core.facts import RunQueued, Ticket
from retinue.core.limits import Limits
from retinue.core.rules.tickets import overdue
from retinue.protocols.ag_ui.messages import is_ours
from retinue.protocols.ag_ui.parts import parts_of
from retinue.server.context import Call
from retinue.server.errors import unsupported
from retinue.server.wire import Wire, explain
from retinue.service import commands, marks
from retinue.service.reading import SessionReader


class Verdict(Wire):
    """Whether the call may run."""

    approved: StrictBool
    reason: str = Field("", description="Why not. The agent reads it.")


@dataclass(frozen=True)
class NewInput:
    """The messages make one prompt. `answers` may also repeat earlier ones, to be checked."""

    message_ids: Sequence[str]
    prompt: Content
    answers: Sequence[Answer]
    answered: Sequence[Ticket]
    unanswered: Sequence[Ticket]

    def __bool__(self) -> bool:
        return bool(self.message_ids or self.answered)


async def new_in(call: Call, session: SessionReader, input: ui.RunAgentInput) -> NewInput:
    known = await marks.find(session, "message")
    said = new_messages(input.messages, known)
    tickets = {ticket.id: ticket for ticket in session.tickets()}
    results = [m for m in input.messages if isinstance(m, ui.ToolMessage) and not is_ours(m.id)]
    answers = [_result(call, m) for m in results if m.tool_call_id in tickets]
    answers += [a for entry in input.resume or () if (a := await _verdict(call, session, entry))]
    if len(ids := {answer.ticket_id for answer in answers}) < len(answers):
        raise InvalidInput("The run answers one call twice. Send one result or resume entry each.")
    answered = [ticket for id, ticket in tickets.items() if id in ids]
    if not said and not answered:  # What it ends on is then meant as new, and must agree.
        for message in _tail(input.messages):
            if isinstance(message, ui.ToolMessage) and not is_ours(message.id):
                answers.append(_result(call, message))
            elif isinstance(message, ui.UserMessage) and message.id in known:
                await _refuse_edit(call, session, message, known[message.id])
    return NewInput(
        [message.id for message in said],
        prompt_of(said, call.server.limits),
        answers,
        answered,
        [ticket for id, ticket in tickets.items() if id not in ids],
    )


def new_messages(messages: Sequence[ui.Message], known: Container[str]) -> list[ui.UserMessage]:
    """The user's since the last that the log has or, if it has none, since the last reply."""
    own = [m for m in messages if isinstance(m, ui.UserMessage) and not is_ours(m.id)]
    new = list(takewhile(lambda message: message.id not in known, reversed(own)))[::-1]
    if len(new) == len(own):
        new = [m for m in _tail(messages) if isinstance(m, ui.UserMessage) and not is_ours(m.id)]
    if len({accept_name(message.id, "id of a message") for message in new}) < len(new):
        raise InvalidInput("messages: two new ones have the same id.")
    return new


def prompt_of(messages: Sequence[ui.UserMessage], limits: Limits) -> Content:
    parts = [part for message in messages for part in parts_of(message)]
    return accept_prompt(parts, limits, "message") if messages else ()


def _tail(messages: Sequence[ui.Message]) -> list[ui.Message]:
    return list(takewhile(lambda message: message.role != "assistant", reversed(messages)))[::-1]


async def _refuse_edit(
    call: Call, session: SessionReader, message: ui.UserMessage, mark: marks.Mark
) -> None:
    """It may be less than the prompt: one of several messages, or without a large attachment."""
    taken = session.facts(mark.position - 1, mark.position + 1)  # Required hooks may come first.
    queued = await anext(fact async for fact in taken if isinstance(fact, RunQueued))
    if queued.checksum:  # A hook has replaced it, so there is nothing to hold it against.
        return
    parts = accept_content(parts_of(message), call.server.limits)
    if {p for p in parts if not isinstance(p, Text) or p.text.strip()} - set(queued.content):
        what = f"editing a message that was sent ({message.id!r})"
        raise unsupported(what, "Send the new text as a message with a new id.")


def _result(call: Call, message: ui.ToolMessage) -> Answer:
    parts = parts_of(message)
    if message.error:
        parts = [*(part for part in parts if part != Text("")), Text(message.error)]
    id = accept_name(message.tool_call_id, "toolCallId")
    return commands.result(id, parts, bool(message.error), call.key.id, call.server.limits)


async def _verdict(call: Call, session: SessionReader, entry: ui.ResumeEntry) -> Answer | None:
    """An interrupt can be cancelled however it closed: a client cannot go on until it has."""
    id, by = accept_name(entry.interrupt_id, "interruptId"), call.key.id
    if entry.status == "cancelled":
        if entry.payload is not None:
            raise Refused(f"resume: {id} is cancelled, so send no payload.", code="invalid_resume")
        lapsed = (t.id == id and overdue(t, session.now()) for t in session.state.tickets())
        if any(lapsed) or await session.ticket_closing(id):
            return None
        return commands.verdict(id, False, "The user dismissed it.", by, call.server.limits)
    try:
        verdict = Verdict.model_validate(entry.payload)
    except ValidationError as error:
        faults = explain([{**fault, "loc": ("payload", *fault["loc"])} for fault in error.errors()])
        message = f'resume: {id} takes {{"approved": true or false}}. {faults}'
        raise Refused(message, code="invalid_resume") from None
    return commands.verdict(id, verdict.approved, verdict.reason or None, by, call.server.limits)
