"""A turn's events as progress, and its end as a tool's result."""

import json
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from mcp import types

from retinue.core.acceptance import IMAGE_TYPES
from retinue.core.facts import Ticket
from retinue.core.status import Status
from retinue.service.turn_files import TurnFile
from retinue.views import events as e
from retinue.views.phrases import activity_in, question


def progress_in(event: e.Event) -> str | None:
    match event:
        case e.Prompted(sender=e.Peer()):
            return f"{event.expert_id} has a task"
        case e.Retrying():
            return f"{event.expert_id} will try again: {event.error.message}"
        case e.RunFinished(parent=e.Peer()):
            return f"{event.expert_id} has ended: {event.status}"
        case e.RunFinished():
            return f"The turn has ended: {event.status}"
    return activity_in(event)


def ended(session_id: str, end: e.RunFinished, files: Sequence[TurnFile]) -> types.CallToolResult:
    fields: dict[str, Any] = {"status": end.status.value}
    if end.status is not Status.SUCCEEDED:
        why = end.error.message if end.error else f"The turn was {end.status}."
        return _result(session_id, why, fields | {"error": why}, is_error=True)
    fields["answer"] = json.loads(end.answer) if end.structured else end.answer
    return _result(session_id, end.answer, fields, [_file(session_id, file) for file in files])


def awaiting(session_id: str, tickets: Sequence[Ticket]) -> types.CallToolResult:
    """For a client that cannot ask its user. Its model is given no way to answer."""
    lines = [f"{question(ticket)} (ticket {ticket.id})" for ticket in tickets]
    lines.append(
        "A person must answer, in Retinue's console or with `retinue sessions`. "
        "Then call again with this session_id and an empty prompt."
    )
    why = "\n".join(lines)
    return _result(session_id, why, {"status": "awaiting", "error": why}, is_error=True)


def refusal(message: str, session_id: str | None = None) -> types.CallToolResult:
    if session_id:
        return _result(session_id, message, {"status": "unknown", "error": message}, is_error=True)
    return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)


def _result(
    session_id: str,
    text: str,
    fields: dict[str, Any],
    files: Sequence[types.ContentBlock] = (),
    *,
    is_error: bool = False,
) -> types.CallToolResult:
    """Some clients show a model only the content, and others only the structure."""
    said, session = types.TextContent(text=text), f"session_id: {session_id}"
    return types.CallToolResult(
        content=[said, *files, types.TextContent(text=session)],
        structured_content={"session_id": session_id, **fields},
        is_error=is_error,
    )


def _file(session_id: str, file: TurnFile) -> types.ContentBlock:
    if file.data is None:
        return types.TextContent(text=file.notice)
    if file.media_type in IMAGE_TYPES:
        return types.ImageContent(data=b64encode(file.data).decode(), mime_type=file.media_type)
    uri = f"retinue://sessions/{quote(session_id, safe='')}/outputs/{quote(file.path)}"
    if b"\0" not in file.data:
        with suppress(UnicodeDecodeError):
            text = file.data.decode()
            contents = types.TextResourceContents(uri=uri, text=text, mime_type=file.media_type)
            return types.EmbeddedResource(resource=contents)
    blob = b64encode(file.data).decode()
    binary = types.BlobResourceContents(uri=uri, blob=blob, mime_type=file.media_type)
    return types.EmbeddedResource(resource=binary)
