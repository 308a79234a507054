"""What a page links to and does not hold: attachments, the whole of a long text, output files."""

from collections.abc import Sequence
from typing import Annotated
from urllib.parse import quote

from fastapi import Path, Response

from retinue.core import facts as f
from retinue.core.acceptance import IMAGE_TYPES
from retinue.core.content import (
    Document,
    Image,
    Message,
    Part,
    ProviderToolUse,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from retinue.core.errors import NotFound
from retinue.protocols.console.auth import page_router
from retinue.protocols.console.formats import json
from retinue.server.context import Call, Caller
from retinue.server.downloads import BINARY, download

router = page_router()

_EVENT = "/sessions/{session_id}/events/{cursor}"

Cursor = Annotated[int, Path(ge=1, lt=2**62)]


@router.get("/files/{file_id}")
async def file(call: Caller, file_id: str) -> Response:
    stored = await call.catalog.files.get(file_id)
    return download(await call.catalog.files.open(stored), stored.name, stored.media_type)


@router.get(_EVENT)
async def event(call: Caller, session_id: str, cursor: Cursor) -> Response:
    return Response(json(await _fact(call, session_id, cursor)), media_type="application/json")


@router.get(_EVENT + "/{index}")
async def part(call: Caller, session_id: str, cursor: Cursor, index: int) -> Response:
    """A browser is let to show only plain text, and the image formats that a prompt may hold."""
    parts = dict(enumerate(_parts_of(await _fact(call, session_id, cursor))))
    match found := parts.get(index):
        case Text() | Thinking() | ProviderToolUse():
            return Response(found.text, media_type="text/plain")
        case ToolCall():
            return Response(found.arguments_json, media_type="text/plain")
        case Image() if found.media_type in IMAGE_TYPES:
            return Response(found.data, media_type=found.media_type)
        case Image() | Document():
            name = quote(getattr(found, "name", None) or "attachment", safe="")
            saved = {"content-disposition": f"attachment; filename*=UTF-8''{name}"}
            return Response(found.data, headers=saved, media_type=BINARY)
    raise NotFound("The event has no such part.")


@router.get("/sessions/{session_id}/tickets/{ticket_id}")
async def ticket(call: Caller, session_id: str, ticket_id: str, kind: str = "") -> Response:
    """How it was closed, or null. `/v1` takes a repeat of another's verdict in silence.

    Once an external call is approved, the ticket for its result takes the id over.
    """
    session = await call.session(session_id)
    closing = await session.ticket_closing(ticket_id)
    results = [each.id for each in session.state.tickets() if each.kind == "result"]
    if kind == "approval" and ticket_id in results:
        closing = f.TicketClosed(ticket_id, "approved")
    shown = {"outcome": closing.outcome, "by": closing.by} if closing else None
    return Response(json(shown), media_type="application/json")


async def _fact(call: Call, session_id: str, cursor: int) -> f.Fact:
    session = await call.session(session_id)
    if (fact := await session.fact(cursor)) is None:
        raise NotFound("This session has no such event.")
    return fact


def _parts_of(fact: f.Fact) -> Sequence[Part]:
    match fact:
        case f.RunQueued() | f.SteerAccepted():
            return fact.content
        case f.ModelReplied():
            return fact.parts
        case f.FlowAdvanced():
            return fact.calls
        case f.CallFinished():
            return fact.result.content
        case f.MessageInherited(message=Message(parts=[ToolResult() as result])):
            return result.content
        case f.MessageInherited():
            return fact.message.parts
    return ()
