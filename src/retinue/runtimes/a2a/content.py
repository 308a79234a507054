"""A thread's messages as A2A's parts, and a task's parts as text and as requests for approval."""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby, takewhile

from a2a import types as a2a

from retinue.core.content import Document, Image, Message, Text, ToolCall, storable
from retinue.core.documents import is_text, text_or_cause
from retinue.core.rules.harness import CUT_SHORT
from retinue.runtimes.a2a.parts import data_in, part_of


def unanswered(messages: Sequence[Message]) -> list[Message]:
    """What has been said since the agent's last reply or call, less our note of a restart."""
    tail = list(takewhile(lambda message: message.role != "assistant", reversed(messages)))[::-1]
    return [message for message in tail if message.role == "user" and message.text != CUT_SHORT]


def last_said(messages: Sequence[Message]) -> list[Message]:
    """What was `unanswered` before the calls of steps that were cut short."""
    ends = (n for n in range(len(messages), 0, -1) if messages[n - 1].role == "user")
    return next((said for end in ends if (said := unanswered(messages[:end]))), [])


def parts_for(messages: Sequence[Message], instructions: str, note: str) -> list[a2a.Part]:
    parts = [a2a.Part(text=f"<instructions>\n{instructions}\n</instructions>")] * bool(instructions)
    said = (part for message in messages for part in message.parts)
    parts += [part_of(part) for part in said if isinstance(part, Text | Image | Document)]
    return [*parts, a2a.Part(text=note)] if note else parts


def answer_in(task: a2a.Task) -> str:
    """Agents answer in artifacts, in their status, or in the history."""
    said = [text_in(artifact.parts) for artifact in task.artifacts]
    last = [m for m in task.history[-1:] if m.role == a2a.Role.ROLE_AGENT]
    others = (text_in(message.parts) for message in (task.status.message, *last))
    return "\n\n".join(filter(None, said)) or next(filter(None, others), "")


def text_in(parts: Iterable[a2a.Part]) -> str:
    """Pieces of text that follow each other are the chunks of one."""
    paragraphs: list[str] = []
    for are_text, group in groupby(parts, lambda part: part.HasField("text")):
        alike = list(group)
        paragraphs += ["".join(part.text for part in alike)] if are_text else map(_other, alike)
    return storable("\n\n".join(filter(None, paragraphs)))


def _other(part: a2a.Part) -> str:
    name = part.filename or "file"
    match part.WhichOneof("content"):
        case "data":
            return json.dumps(data_in(part), ensure_ascii=False)
        case "url":
            return f"[{name}]({part.url})"
        case "raw" if is_text(file := Document(part.raw, part.media_type, name)):
            return f"[File: {name}]\n{text_or_cause(file)}"
        case "raw":
            return f"[File: {name}, {part.media_type}, {len(part.raw):,} bytes. It was not kept.]"
    return ""


def approval_in(task: a2a.Task) -> tuple[str, ToolCall] | None:
    """The first call that a Retinue server wants approved, with the id of its ticket there."""
    for part in task.status.message.parts:
        data = data_in(part) if part.HasField("data") else None
        match data:
            case {"kind": "approval", "ticket_id": str(id), "tool": str(tool), "arguments": given}:
                arguments = json.dumps(given, ensure_ascii=False)
                return id, ToolCall("", tool, arguments, observed=True)
    return None
