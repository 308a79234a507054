"""A session's events as updates for an editor. Of members it shows the calls, and not the talk."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Sequence

from acp import schema as s

from retinue.core.content import Content, Document, Image, Part, Text
from retinue.core.facts import Ticket
from retinue.views import events as e

Update = (
    s.UserMessageChunk
    | s.AgentMessageChunk
    | s.AgentThoughtChunk
    | s.ToolCallStart
    | s.ToolCallProgress
)
_CHANNELS: tuple[e.Channel, ...] = "thought", "message"

_KINDS: dict[str, s.ToolKind] = {
    "read": "read",
    "write": "edit",
    "edit": "edit",
    "glob": "search",
    "grep": "search",
    "bash": "execute",
    "web_fetch": "fetch",
}


class Encoder:
    """`own_turns` are those whose prompts the editor has sent, and so shows already."""

    def __init__(self) -> None:
        self.own_turns: set[str] = set()
        self._streamed: defaultdict[e.Channel, list[str]] = defaultdict(list)

    def encode(self, event: e.Event) -> Iterator[Update]:
        yield from _of_call(event)
        if event.member_run_id is not None:
            return
        match event:
            case e.Prompted() if event.turn_id not in self.own_turns:
                yield from _from_user(event.content)
            case e.Steered(sender=None):
                yield from _from_user([Text(event.text)])
            case e.Inherited() if event.message.role == "user":
                yield from _from_user(event.message.parts)
            case e.Inherited() if event.message.role == "assistant":
                yield from self._rest_of(event.message.parts)
            case e.Streamed():
                self._streamed[event.channel].append(event.text)
                yield chunk(event.channel, event.text)
            case e.Replied():
                yield from self._rest_of(event.parts)
            case e.ReplyDropped():  # What was sent cannot be taken back.
                self._streamed.clear()
                yield chunk("message", f"\n\n[That reply was dropped. {event.reason}]\n\n")

    def _rest_of(self, parts: Sequence[Part]) -> Iterator[Update]:
        """What the fragments lacked, or all of it if they turn out to differ."""
        for channel in _CHANNELS:
            whole, sent = e.said_in(parts, channel), "".join(self._streamed.pop(channel, ()))
            if rest := whole[len(sent) :] if whole.startswith(sent) else whole and f"\n\n{whole}":
                yield chunk(channel, rest)


def asking_for(ticket: Ticket, root_id: str) -> s.ToolCallUpdate:
    return s.ToolCallUpdate(
        tool_call_id=ticket.id,
        title=ticket.tool if ticket.thread_id == root_id else f"{ticket.expert_id}: {ticket.tool}",
        kind=_KINDS.get(ticket.tool, "other"),
        raw_input=ticket.arguments,
    )


def chunk(channel: e.Channel, text: str) -> Update:
    content = _block(Text(text))
    if channel == "thought":
        return s.AgentThoughtChunk(session_update="agent_thought_chunk", content=content)
    return s.AgentMessageChunk(session_update="agent_message_chunk", content=content)


def _of_call(event: e.Event) -> Iterator[Update]:
    match event:
        case e.CallMade(call=call):
            yield s.ToolCallStart(
                session_update="tool_call",
                tool_call_id=call.id,
                title=f"{event.expert_id}: {call.name}" if event.member_run_id else call.name,
                kind=_KINDS.get(call.name, "other"),
                status="pending" if event.ticket else "in_progress",
                raw_input=call.arguments,
            )
        case e.TicketSettled(outcome="approved"):
            yield _progress(event.ticket_id, "in_progress", ())
        case e.Progressed():
            yield _progress(event.call_id, "in_progress", (Text(event.text),))
        case e.CallReturned(result=result):
            status: s.ToolCallStatus = "failed" if result.is_error else "completed"
            yield _progress(result.call_id, status, result.content)


def _progress(call_id: str, status: s.ToolCallStatus, content: Content) -> Update:
    return s.ToolCallProgress(
        session_update="tool_call_update",
        tool_call_id=call_id,
        status=status,
        content=[s.ContentToolCallContent(type="content", content=_block(x)) for x in content],
    )


def _from_user(parts: Sequence[Part]) -> Iterator[Update]:
    for part in parts:
        if isinstance(part, Text | Image | Document):
            yield s.UserMessageChunk(session_update="user_message_chunk", content=_block(part))


def _block(
    part: Text | Image | Document,
) -> s.TextContentBlock | s.ImageContentBlock | s.ResourceContentBlock:
    if isinstance(part, Text):
        return s.TextContentBlock(type="text", text=part.text)
    if isinstance(part, Image):
        data = b64encode(part.data).decode()
        return s.ImageContentBlock(type="image", data=data, mime_type=part.media_type)
    uri = part.name or "document"
    return s.ResourceContentBlock(
        type="resource_link", name=uri.rpartition("/")[2], uri=uri, mime_type=part.media_type
    )
