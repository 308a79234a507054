"""The routes, which lie where the SDK's default transport looks for them."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from fastapi import Response

from retinue.core import errors as e
from retinue.protocols.ai_sdk.history import last_shown, messages_of
from retinue.protocols.ai_sdk.models import ChatRequest, MessageToStop
from retinue.protocols.ai_sdk.parts import Json, prompt_in
from retinue.protocols.ai_sdk.stream import cursor_of, watch
from retinue.protocols.ai_sdk.submit import new_prompt, send_answers, send_prompt
from retinue.server.auth import keyed_router
from retinue.server.client_threads import ClientThread, Stopped, stop
from retinue.server.context import Call, Caller
from retinue.server.errors import unsupported
from retinue.server.responses import respond
from retinue.server.streams import COMMENT_PING, STREAMING, EventStream, frame

router = keyed_router("/v1/retinue/agents/{agent_id}/ai-sdk", "retinue")
ROUTERS = [router]

Chunks = AsyncGenerator[list[Json]]

_HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}


class _Chat(ClientThread):
    id_field, metadata_key = "chat id", "ai_sdk_chat_id"


@router.post("", **STREAMING)
async def send_to_chat(call: Caller, agent_id: str, body: ChatRequest) -> Response:
    """Send a message, or answers to the calls in one. It is safe to repeat."""
    with call.server.quotas.open_stream(call.key):  # A caller who is over it starts no work.
        chunks = await _send(call, _Chat(call, agent_id, body.id), body)
    return EventStream(call, _frames(chunks), COMMENT_PING, _HEADERS)


@router.get("/{chat_id}/stream", **STREAMING)
async def resume_chat(call: Caller, agent_id: str, chat_id: str) -> Response:
    """The last turn's message from its start, even if it has ended: the client may lack the end."""
    session = await _Chat(call, agent_id, chat_id).find()
    if session is None or (turn_id := await last_shown(session)) is None:
        return Response(status_code=204)
    return EventStream(call, _frames(watch(session, turn_id)), COMMENT_PING, _HEADERS)


@router.get("/{chat_id}/messages")
async def list_chat_messages(call: Caller, agent_id: str, chat_id: str) -> Response:
    """The list that a page begins with. It is empty for a chat that has not begun."""
    session = await _Chat(call, agent_id, chat_id).find()
    return respond(await messages_of(session) if session else [])


@router.post("/{chat_id}/stop")
async def stop_chat(
    call: Caller, agent_id: str, chat_id: str, body: MessageToStop | None = None
) -> Stopped:
    """Stop a turn, which to drop the connection does not."""
    if (session := await _Chat(call, agent_id, chat_id).find()) is None:
        return Stopped(turn_ids=[])
    return await stop(session, body.message_id if body else None)


async def _send(call: Call, chat: _Chat, request: ChatRequest) -> Chunks:
    message = request.subject
    if message.role == "system":
        raise unsupported("system messages", "Send context, which instructions can read.")
    if message.role == "user":
        prompt = new_prompt(call, request, prompt_in(message, call.server.limits))
        session = await chat.find() or await chat.begin()
        return watch(session, await send_prompt(call, session, request, prompt))
    if (begun := await chat.find()) is None:
        raise e.NotFound(f"Chat {request.id!r} has not begun. Send a user's message.")
    await begun.find_turn(message.id)
    after = cursor_of(message, begun.state.head)
    await send_answers(call, begun, message)
    return watch(begun, message.id, message, after)


async def _frames(pieces: Chunks) -> AsyncGenerator[bytes]:
    try:
        async with aclosing(pieces):
            async for chunks in pieces:
                yield b"".join(frame(None, chunk) for chunk in chunks)
    except e.SessionNotFound as error:
        yield frame(None, {"type": "error", "errorText": str(error)})
    except (e.StorageError, e.AppClosed):  # Its own message names paths and hosts.
        message = "The server cannot follow the turn just now. Resume the stream to catch up."
        yield frame(None, {"type": "error", "errorText": message})
        raise
    yield b"data: [DONE]\n\n"
