"""Finding a client's task or context, and putting its message into the session."""

from contextlib import suppress

from a2a import types as a2a

from retinue.core.acceptance import accept_name
from retinue.core.commands import Command
from retinue.core.errors import BindingMismatch, InvalidInput, NotFound, SessionNotFound
from retinue.core.facts import Fact
from retinue.protocols.a2a.decode import answers_in, content_in
from retinue.protocols.a2a.push_configs import Config, PushConfigs, accept_config
from retinue.protocols.a2a.tasks import CONTEXT, CONTEXT_ID, TurnTask
from retinue.server.agent_sessions import AgentSessions
from retinue.service import commands, marks
from retinue.service.session import SessionService, Writes


async def find_task(sessions: AgentSessions, id: str) -> TurnTask:
    session_id, _, turn_id = id.rpartition(":")
    try:
        session = await sessions.get(session_id)
        return await TurnTask.read(sessions.call.tenancy, session, accept_name(turn_id, "task id"))
    except (NotFound, BindingMismatch, InvalidInput):
        raise a2a.TaskNotFoundError("This agent has no task with that id.") from None


async def find_context(sessions: AgentSessions, id: str) -> SessionService | None:
    """It is a session's id, or one that the client made up."""
    for session_id in id, sessions.id_for(CONTEXT, id):
        with suppress(SessionNotFound):
            return await sessions.get(session_id)
    return None


async def send(sessions: AgentSessions, request: a2a.SendMessageRequest) -> TurnTask:
    """A message that was sent before changes nothing."""
    call, message = sessions.call, request.message
    id = accept_name(message.message_id, "messageId")
    if message.role != a2a.Role.ROLE_USER:
        raise InvalidInput("A client's message has the role ROLE_USER.")
    push = await _push_in(sessions, request)
    if message.task_id:
        task = await find_task(sessions, message.task_id)
        if message.context_id not in ("", task.context_id, task.session.id):
            raise InvalidInput(f"That task is in the context {task.context_id!r}.")
        if push:
            await PushConfigs(call.tenancy, task.session, task.request_id).set(push)
        await _answer(sessions, task, message)
        return await find_task(sessions, task.id)
    prompt = commands.prompt(content_in(message, call.server.limits), id)
    session = await _session_for(sessions, message)
    if push:
        await PushConfigs(call.tenancy, session, id).set(push)
    turn = await session.prompt(prompt, may_repeat=True)
    return await TurnTask.read(call.tenancy, session, turn.id)


async def _session_for(sessions: AgentSessions, message: a2a.Message) -> SessionService:
    if not (id := message.context_id):
        return await sessions.named("a2a message", message.message_id)
    if session := await find_context(sessions, accept_name(id, "contextId")):
        return session
    return await sessions.named(CONTEXT, id, metadata={CONTEXT_ID: id})


async def _push_in(sessions: AgentSessions, request: a2a.SendMessageRequest) -> Config | None:
    if not request.configuration.HasField("task_push_notification_config"):
        return None
    return await accept_config(sessions.call, request.configuration.task_push_notification_config)


async def _answer(sessions: AgentSessions, task: TurnTask, message: a2a.Message) -> None:
    """Its id is stored with its effect, or a repeated "approve" would approve the next call."""
    call, session, name = sessions.call, task.session, f"a2a {message.message_id}"
    mark = await marks.present(session)

    async def build() -> list[Command]:
        if await marks.find(session, "run", name):
            return []
        turn = session.state.turn
        if turn is None or turn.id != task.turn_id or not (tickets := session.tickets()):
            how = "needs no input" if task.turn_id in session.state.turns else "has ended"
            way_out = "Send the message with its contextId and no taskId."
            raise a2a.UnsupportedOperationError(f"The task {how}. {way_out}")
        return [*answers_in(message, tickets, call.key.id, call.server.limits)]

    def remembered(facts: list[Fact]) -> Writes:
        return [mark.saving(session.id, "run", name)] if facts else []

    await session.submit(build, remembered)
