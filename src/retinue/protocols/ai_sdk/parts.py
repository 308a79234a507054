"""The parts of the SDK's messages, to and from the library's."""

import json
from base64 import b64encode
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec

from retinue.core.acceptance import accept_prompt
from retinue.core.commands import Answer
from retinue.core.content import Content, Document, Image, Text, ToolResult
from retinue.core.context.clipping import page
from retinue.core.errors import InvalidInput
from retinue.core.facts import Ticket
from retinue.core.limits import Limits
from retinue.protocols.ai_sdk.models import UIMessage, UIPart
from retinue.server.errors import unsupported
from retinue.server.wire import from_base64
from retinue.service import commands

Json = dict[str, Any]
"""A chunk of the stream, a part or a message, as the SDK spells it."""


def prompt_in(message: UIMessage, limits: Limits) -> Content:
    return accept_prompt([_read(part) for part in message.parts], limits, "message")


def _read(part: UIPart) -> Text | Image | Document:
    match part:
        case UIPart(type="text", text=str(text)):
            return Text(text)
        case UIPart(type="file", url=str(url), media_type=str(media_type)):
            if media_type.lower().startswith("image/"):
                return Image(_data_in(url), media_type)
            # A browser gives no type for a file whose extension it does not know.
            return Document(_data_in(url), media_type or "application/octet-stream", part.filename)
        case UIPart(type="text" | "file"):
            raise InvalidInput(
                "messages: a text part needs text, and a file a url and a mediaType."
            )
    raise unsupported(f"{part.type!r:.80} parts in a user's message", "Send text and files.")


def _data_in(url: str) -> bytes:
    header, comma, data = url.partition(",")
    if not (comma and header.lower().startswith("data:")):
        raise unsupported("files that must be fetched", "Send the file as a data: URL.")
    if not header.lower().endswith(";base64"):
        return unquote_to_bytes(data)
    return from_base64(data, "messages: the data in a file's URL")


def answer_in(part: UIPart, ticket: Ticket, by: str, limits: Limits) -> Answer | None:
    """What the client's copy of a call says to its ticket, if anything."""
    match ticket.kind, part.state:
        case "approval", "approval-responded":
            if (verdict := part.approval) is None or verdict.approved is None:
                raise InvalidInput(f"messages: the approval of {ticket.id} lacks `approved`.")
            return commands.verdict(ticket.id, verdict.approved, verdict.reason, by, limits)
        case "result", "output-available":
            given = part.output
            text = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
            return commands.result(ticket.id, text, False, by, limits)
        case "result", "output-error":
            return commands.result(ticket.id, part.error_text or "It failed.", True, by, limits)
    return None


def written(part: Text | Image | Document) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    url = f"data:{part.media_type};base64,{b64encode(part.data).decode()}"
    named = {"filename": part.name} if isinstance(part, Document) and part.name else {}
    return {"type": "file", "mediaType": part.media_type, "url": url, **named}


def text_shown(result: ToolResult) -> str:
    """Clipped as it is for the model."""
    return result.text if result.shown is None else page(result.text, result.call_id, result.shown)


def output_of(result: ToolResult) -> object:
    """The log has what a tool returned as text. A page wants an object or a list as such."""
    if (text := text_shown(result)).startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(text)
    return text
