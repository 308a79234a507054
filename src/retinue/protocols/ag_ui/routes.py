"""The routes, and which refusals are HTTP's and which are the protocol's."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from ag_ui import core as ui
from ag_ui.encoder import EventEncoder
from fastapi import Response
from pydantic import Field

from retinue.core import errors as e
from retinue.protocols.ag_ui.decode import new_messages, prompt_of
from retinue.protocols.ag_ui.stream import watch
from retinue.protocols.ag_ui.submit import send
from retinue.protocols.ag_ui.validation import brief_in, check_input
from retinue.server.auth import keyed_router
from retinue.server.client_threads import ClientThread, Stopped, stop
from retinue.server.context import Call, Caller
from retinue.server.streams import COMMENT_PING, STREAMING, EventStream
from retinue.server.wire import Id, Wire
from retinue.service import marks

router = keyed_router("/v1/retinue/agents", "retinue")
ROUTERS = [router]

Events = AsyncGenerator[ui.BaseEvent]

_THREAD_REFUSES = e.TicketError, e.Refused, e.RequestConflict, e.BindingMismatch, e.SessionClosed
_encode = EventEncoder().encode


class _Thread(ClientThread):
    id_field, metadata_key = "threadId", "ag_ui_thread_id"
    session_prefix = "sesn_"  # Released clients count on any other id being a thread's own.


class RunToStop(Wire):
    """Without a `runId`, every turn of the thread is stopped."""

    thread_id: Id = Field(alias="threadId")
    run_id: Id | None = Field(None, alias="runId")


@router.post("/{agent_id}/ag-ui", **STREAMING)
async def run_ag_ui(call: Caller, agent_id: str, body: ui.RunAgentInput) -> Response:
    """One run of the AG-UI protocol. `threadId` names a session, and `runId` is safe to repeat."""
    check_input(body)
    with call.server.quotas.open_stream(call.key):  # A key that is over it starts no work.
        thread = _Thread(call, agent_id, body.thread_id)
        try:
            events = await _run(call, thread, body)
        except _THREAD_REFUSES as refusal:  # The protocol wants these as events.
            events = _only(ui.RunErrorEvent(message=str(refusal), code=refusal.code))
    return EventStream(call, _frames(body, thread, events), COMMENT_PING)


@router.post("/{agent_id}/ag-ui/stop")
async def stop_ag_ui(call: Caller, agent_id: str, body: RunToStop) -> Stopped:
    """Stop a run's turn, which to drop the connection does not. Its stream ends as `cancelled`."""
    if (session := await _Thread(call, agent_id, body.thread_id).find()) is None:
        return Stopped(turn_ids=[])
    if body.run_id is None:
        return await stop(session, None)
    if mark := (await marks.find(session, "run", body.run_id)).get(body.run_id):
        return await stop(session, mark.turn_id)
    raise e.NotFound(f"No run {body.run_id!r} has brought this thread anything. Omit runId.")


async def _run(call: Call, thread: ClientThread, input: ui.RunAgentInput) -> Events:
    brief = await brief_in(input, call.server.limits)
    session = await thread.find(brief)
    if session is None:
        if input.resume or (input.messages and input.messages[-1].role == "tool"):
            message = f"Thread {input.thread_id!r} has not begun, so it has no call to answer."
            raise e.TicketError(message, code="ticket_not_found")
        if not prompt_of(new_messages(input.messages, ()), call.server.limits):
            return _only(ui.RunFinishedEvent(thread_id=input.thread_id, run_id=input.run_id))
        session = await thread.begin()
    return watch(session, input, *await send(call, session, input, brief))


async def _only(event: ui.BaseEvent) -> Events:
    yield event


async def _frames(
    input: ui.RunAgentInput, thread: ClientThread, events: Events
) -> AsyncGenerator[bytes]:
    started = ui.RunStartedEvent(
        thread_id=input.thread_id,
        run_id=input.run_id,
        protocol_version=ui.PROTOCOL_VERSION,
        metadata={"sessionId": thread.session_id},
    )
    async with aclosing(events):
        yield _encode(started).encode()
        try:
            async for event in events:
                yield _encode(event).encode()
        except e.SessionNotFound as error:
            yield _encode(ui.RunErrorEvent(message=str(error), code=error.code)).encode()
        except (e.StorageError, e.AppClosed) as error:  # Its own message names paths and hosts.
            message = "The server cannot follow the turn just now. Run again to catch up."
            yield _encode(ui.RunErrorEvent(message=message, code=error.code)).encode()
            raise
