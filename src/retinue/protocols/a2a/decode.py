"""A client's message: a prompt or, to a task that needs input, the answers to its tickets."""

import json
from collections.abc import Sequence
from typing import Any

from a2a import types as a2a
from pydantic import JsonValue, StrictBool, ValidationError

from retinue.core.acceptance import IMAGE_TYPES, accept_prompt, require_readable
from retinue.core.commands import Answer
from retinue.core.content import Content, Document, Image, Text, text_of
from retinue.core.documents import signature_type
from retinue.core.errors import InvalidInput
from retinue.core.facts import Ticket
from retinue.core.limits import Limits
from retinue.runtimes.a2a.parts import data_in
from retinue.server.wire import Wire, explain
from retinue.service import commands

_VERDICTS = {"approve": True, "yes": True, "deny": False, "no": False}


class _Answer(Wire):
    ticket_id: str | None = None
    approved: StrictBool | None = None
    reason: str | None = None
    result: JsonValue = None
    is_error: StrictBool = False


def content_in(message: a2a.Message, limits: Limits) -> Content:
    content = accept_prompt(list(map(_part, message.parts)), limits, "message")
    try:
        require_readable(content)
    except InvalidInput as error:
        raise a2a.ContentTypeNotSupportedError(str(error)) from None
    return content


def _part(part: a2a.Part) -> Text | Image | Document:
    """A URL is not fetched. An expert with a tool for that can."""
    match part.WhichOneof("content"):
        case "raw" if (signed := signature_type(part.raw)) in IMAGE_TYPES:
            return Image(part.raw, signed)
        case "raw":
            media_type = part.media_type or signature_type(part.raw) or "application/octet-stream"
            return Document(part.raw, media_type, part.filename or None)
        case "url":
            return Text(f"[{part.filename or 'file'}]({part.url})")
        case "data":
            return Text(json.dumps(data_in(part), ensure_ascii=False))
    return Text(part.text)


def answers_in(
    message: a2a.Message, tickets: Sequence[Ticket], by: str, limits: Limits
) -> list[Answer]:
    """Each data part is one answer. With one ticket open, plain content will do."""
    data = [data_in(part) for part in message.parts if part.HasField("data")]
    if data:
        return [_from_data(each, tickets, by, limits) for each in data]
    ticket, content = _only(tickets), content_in(message, limits)
    if ticket.kind == "result":
        return [commands.result(ticket.id, content, False, by, limits)]
    if (approved := _VERDICTS.get(text_of(content).strip().rstrip(".!").lower())) is None:
        raise InvalidInput(
            f'The task awaits approval of {ticket.tool}. Send "approve" or "deny", or the data '
            'part {"approved": false, "reason": "..."}.'
        )
    return [commands.verdict(ticket.id, approved, None, by, limits)]


def _from_data(data: Any, tickets: Sequence[Ticket], by: str, limits: Limits) -> Answer:
    try:
        given = _Answer.model_validate(data)
    except ValidationError as error:
        faults = [{**fault, "loc": ("data", *fault["loc"])} for fault in error.errors()]
        raise InvalidInput(explain(faults)) from None
    if (given.approved is None) != ("result" in given.model_fields_set):
        raise InvalidInput('data: an answer has either "approved" or "result".')
    id = given.ticket_id or _only(tickets).id
    if given.approved is None:
        return commands.result(id, given.result, given.is_error, by, limits)
    return commands.verdict(id, given.approved, given.reason, by, limits)


def _only(tickets: Sequence[Ticket]) -> Ticket:
    if len(tickets) > 1:
        raise InvalidInput("The task has several tickets. Answer each with data and its ticket_id.")
    return tickets[0]
