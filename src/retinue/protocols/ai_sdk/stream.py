"""A turn's message as a stream, until the turn ends or only a ticket can move it.

The message's metadata has the `cursor` up to which it holds the log. A client that brings it back
gets only what follows, so the server keeps nothing between requests.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from retinue.core.rules.scheduling import turn_status
from retinue.core.state import State
from retinue.core.status import Status
from retinue.protocols.ai_sdk.encode import Encoder
from retinue.protocols.ai_sdk.models import UIMessage
from retinue.protocols.ai_sdk.parts import Json
from retinue.service.reading import SessionReader
from retinue.views.activity import session_activity
from retinue.views.fold import Fold


def cursor_of(held: UIMessage, otherwise: int) -> int:
    match held.metadata:
        case {"cursor": int(cursor)} if 0 <= cursor <= otherwise:
            return cursor
    return otherwise


async def watch(
    session: SessionReader, turn_id: str, held: UIMessage | None = None, after: int = 0
) -> AsyncGenerator[list[Json]]:
    """Each list is sent in one piece. The client has the message `held`, as of a cursor."""
    encoder, fold = Encoder(held.parts if held else ()), Fold()
    opened = (await session.find_turn(turn_id)).opened - 1
    cursor = max(after, opened)
    async for event in session.events(opened, cursor, fold):
        if event.turn_id == turn_id:
            encoder.recall(event)
    begun = {"sessionId": session.id, "status": Status.RUNNING, "cursor": cursor}
    yield [{"type": "start", "messageId": turn_id, "messageMetadata": begun}, *encoder.begin()]

    state = session.state
    async with aclosing(session.follow(cursor, fold)) as updates:
        while not encoder.ended:
            state = session.state
            if cursor == state.head and session_activity(state).phase != "running":
                break
            start, cursor, events = await anext(updates)
            own = (event for event in events if event.turn_id == turn_id)
            if chunks := [chunk for event in own for chunk in encoder.encode(event)]:
                yield [*chunks, _metadata({"cursor": cursor})] if start <= cursor else chunks

    metadata = metadata_of(encoder, state, turn_id) | {"cursor": cursor}
    yield [*closing(encoder, state, turn_id), _metadata(metadata), _end(encoder)]


def closing(encoder: Encoder, state: State, turn_id: str) -> list[Json]:
    is_current = not encoder.ended and state.turn is not None and state.turn.id == turn_id
    return list(encoder.close(state.tickets() if is_current else ()))


def metadata_of(encoder: Encoder, state: State, turn_id: str) -> Json:
    if (ended := encoder.ended) is None:
        return {"status": turn_status(state, state.turns[turn_id])}
    return {"status": ended.status, **({"error": ended.error} if ended.error else {})}


def _metadata(metadata: Json) -> Json:
    return {"type": "message-metadata", "messageMetadata": metadata}


def _end(encoder: Encoder) -> Json:
    if (ended := encoder.ended) is None:
        return {"type": "finish", "finishReason": "tool-calls"}
    if ended.error and ended.status is Status.FAILED:
        return {"type": "error", "errorText": ended.error.message}
    succeeded = ended.status is Status.SUCCEEDED
    return {"type": "finish", "finishReason": "stop" if succeeded else "interrupted"}
