"""A chat's messages, as a client that had followed every stream would hold them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from retinue.core.content import Content, Message, text_of
from retinue.protocols.ai_sdk.encode import Encoder
from retinue.protocols.ai_sdk.parts import Json, written
from retinue.protocols.ai_sdk.stream import closing, metadata_of
from retinue.protocols.ai_sdk.versions import default_id, versions
from retinue.service.reading import SessionReader
from retinue.views import events as e

_STATES = {
    "tool-input-available": "input-available",
    "tool-output-available": "output-available",
    "tool-output-error": "output-error",
    "tool-output-denied": "output-denied",
}


@dataclass
class _Turn:
    prompt: Content
    opened: int
    encoder: Encoder = field(default_factory=Encoder)
    chunks: list[Json] = field(default_factory=list)


async def messages_of(session: SessionReader) -> list[Json]:
    state, messages = session.state, list[Json]()
    turns, opened = dict[str, _Turn](), dict[str, int]()
    async for event in session.events(0, state.head):
        match event:
            case e.Inherited():
                messages += _inherited(event.message, event.cursor)
            case e.Prompted(member_run_id=None):
                turns[event.turn_id] = _Turn(event.content, event.cursor)
                opened[event.turn_id] = event.cursor
            case e.TurnsHidden():
                while turns and next(reversed(turns.values())).opened >= opened[event.before]:
                    turns.popitem()
            case _ if turn := turns.get(event.turn_id):
                turn.chunks += turn.encoder.encode(event)
    names = {version.turn_id: version.message_id for version in await versions(session)}
    for id, turn in turns.items():
        if turn.prompt:
            said = list(map(written, turn.prompt))
            messages.append({"id": names.get(id, default_id(id)), "role": "user", "parts": said})
        parts = _assembled([*turn.chunks, *closing(turn.encoder, state, id)])
        metadata = {"sessionId": session.id, "cursor": state.head}
        metadata |= metadata_of(turn.encoder, state, id)
        messages.append({"id": id, "role": "assistant", "parts": parts, "metadata": metadata})
    return messages


async def last_shown(session: SessionReader) -> str | None:
    """The id of the last turn, unless it has been rewound."""
    state = session.state
    for turn in await session.last_runs(state.root.id, state.head + 1, 1):
        later = session.events(turn.ended or state.head, state.head)
        if not [event async for event in later if isinstance(event, e.TurnsHidden)]:
            return turn.id
    return None


def _inherited(message: Message, cursor: int) -> list[Json]:
    """What was said before a branch or an import, without its calls."""
    if message.role not in ("user", "assistant") or not (text := text_of(message.parts)):
        return []
    parts = [{"type": "text", "text": text}]
    return [{"id": default_id(f"evt_{cursor}"), "role": message.role, "parts": parts}]


def _assembled(chunks: Iterable[Json]) -> list[Json]:
    """What the SDK makes of the chunks of committed events, each of whose texts comes whole."""
    parts: dict[object, Json] = {}
    for n, chunk in enumerate(chunks):
        type, fields = chunk["type"], {k: v for k, v in chunk.items() if k != "type"}
        match type:
            case "start-step":
                parts[n] = {"type": "step-start"}
            case "text-delta" | "reasoning-delta":
                parts[n] = {"type": chunk["id"], "text": chunk["delta"], "state": "done"}
            case "tool-approval-request":
                approval = {"id": chunk["approvalId"]}
                parts[chunk["toolCallId"]] |= {"state": "approval-requested", "approval": approval}
            case "tool-approval-response":
                approval = {"id": (id := fields.pop("approvalId")), **fields}
                parts[id] |= {"state": "approval-responded", "approval": approval}
            case _ if type in _STATES:
                named = {"type": f"tool-{fields.pop('toolName')}"} if "toolName" in fields else {}
                parts.setdefault(chunk["toolCallId"], {}).update(
                    named | fields, state=_STATES[type]
                )
            case "file" | "steering-message" | "data-member" | "data-result":
                parts[chunk.get("id", n)] = chunk
    return list(parts.values())
