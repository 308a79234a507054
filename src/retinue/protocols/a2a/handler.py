"""The protocol's methods, for its own package to dispatch to, and its errors."""

import logging
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager

from a2a import types as a2a
from a2a.server.context import ServerCallContext as Context
from a2a.server.request_handlers import RequestHandler
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from a2a.utils.errors import A2AError
from a2a.utils.task import apply_history_length, validate_history_length, validate_page_size
from fastapi import Request, Response
from sse_starlette import EventSourceResponse, ServerSentEvent

from retinue.core.commands import Interrupt
from retinue.core.errors import InvalidInput
from retinue.core.facts import RunEnded
from retinue.protocols.a2a.push_configs import Config, PushConfigs, accept_config
from retinue.protocols.a2a.submit import find_context, find_task, send
from retinue.protocols.a2a.tasks import TurnTask, Update
from retinue.server.agent_sessions import AgentSessions
from retinue.server.errors import translate
from retinue.server.paging import position
from retinue.server.streams import COMMENT_PING, EventStream

log = logging.getLogger(__name__)

Events = AsyncGenerator[a2a.Task | Update]


async def respond(sessions: AgentSessions, request: Request) -> Response:
    call = sessions.call
    dispatcher = JsonRpcDispatcher(_Handler(sessions), enable_v0_3_compat=True)
    with call.server.quotas.open_stream(call.key):  # A key that is over it starts no work.
        response = await dispatcher.handle_requests(request)
    if isinstance(response, EventSourceResponse):
        return EventStream(call, _frames(response), COMMENT_PING)
    return response


async def _frames(response: EventSourceResponse) -> AsyncGenerator[bytes]:
    async for event in response.body_iterator:
        assert isinstance(event, dict)
        yield ServerSentEvent(**event, sep="\n").encode()


@contextmanager
def _refusals() -> Iterator[None]:
    """The dispatcher would show a client any error's text, which may name paths and hosts."""
    try:
        yield
    except A2AError:
        raise
    except Exception as error:
        refused = translate(error)
        if refused.status_code == 500:
            log.exception("An A2A request failed")
        kind = a2a.InvalidParamsError if refused.status_code < 500 else a2a.InternalError
        raise kind(refused.detail) from None


class _Handler(RequestHandler):
    def __init__(self, sessions: AgentSessions) -> None:
        self._sessions, self._tenancy = sessions, sessions.call.tenancy

    async def on_message_send(self, params: a2a.SendMessageRequest, context: Context) -> a2a.Task:
        with _refusals():
            validate_history_length(params.configuration)
            task = await send(self._sessions, params)
            if not params.configuration.return_immediately:
                async with aclosing(task.updates()) as updates:
                    async for _ in updates:
                        pass
                await self._sessions.call.check_again()
            return apply_history_length(await task.whole(), params.configuration)

    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: Context
    ) -> Events:
        with _refusals():
            validate_history_length(params.configuration)
            task = await send(self._sessions, params)
            yield apply_history_length(await task.whole(), params.configuration)
            async with aclosing(task.updates()) as updates:
                async for update in updates:
                    yield update

    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: Context
    ) -> Events:
        with _refusals():
            if (task := await find_task(self._sessions, params.id)).end:
                raise a2a.UnsupportedOperationError("The task has ended. Get it instead.")
            yield await task.whole()
            async with aclosing(task.updates()) as updates:
                async for update in updates:
                    yield update

    async def on_get_task(self, params: a2a.GetTaskRequest, context: Context) -> a2a.Task:
        with _refusals():
            validate_history_length(params)
            task = await find_task(self._sessions, params.id)
            return apply_history_length(await task.whole(), params)

    async def on_cancel_task(self, params: a2a.CancelTaskRequest, context: Context) -> a2a.Task:
        with _refusals():
            task = await find_task(self._sessions, params.id)
            facts = [] if task.end else await task.session.submit([Interrupt(task.turn_id)])
            if not any(isinstance(x, RunEnded) and x.run_id == task.turn_id for x in facts):
                raise a2a.TaskNotCancelableError("The task has ended.")
            return await (await find_task(self._sessions, params.id)).whole()

    async def on_list_tasks(
        self, params: a2a.ListTasksRequest, context: Context
    ) -> a2a.ListTasksResponse:
        with _refusals():
            validate_history_length(params)
            size = (
                params.page_size if params.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
            )
            validate_page_size(size)
            tasks = [task for task in await self._tasks_in(params) if _is_wanted(task, params)]
            start = position(params.page_token) or 0
            page = [await task.whole() for task in tasks[start : start + size]]
            return a2a.ListTasksResponse(
                tasks=[apply_history_length(task, params) for task in page],
                next_page_token=str(start + size) if start + size < len(tasks) else "",
                page_size=size,
                total_size=len(tasks),
            )

    async def on_create_task_push_notification_config(
        self, params: Config, context: Context
    ) -> Config:
        with _refusals():
            configs = await self._configs(params.task_id)
            await configs.set(await accept_config(self._sessions.call, params))
            return Config(id=params.id, task_id=params.task_id, url=params.url)

    async def on_get_task_push_notification_config(
        self, params: a2a.GetTaskPushNotificationConfigRequest, context: Context
    ) -> Config:
        with _refusals():
            for config in await (await self._configs(params.task_id)).shown(params.task_id):
                if config.id == params.id:
                    return config
            raise a2a.TaskNotFoundError(f"The task has no push config {params.id!r:.80}.")

    async def on_list_task_push_notification_configs(
        self, params: a2a.ListTaskPushNotificationConfigsRequest, context: Context
    ) -> a2a.ListTaskPushNotificationConfigsResponse:
        with _refusals():
            configs = await (await self._configs(params.task_id)).shown(params.task_id)
            return a2a.ListTaskPushNotificationConfigsResponse(configs=configs)

    async def on_delete_task_push_notification_config(
        self, params: a2a.DeleteTaskPushNotificationConfigRequest, context: Context
    ) -> None:
        with _refusals():
            await (await self._configs(params.task_id)).delete(params.id)

    async def on_get_extended_agent_card(
        self, params: a2a.GetExtendedAgentCardRequest, context: Context
    ) -> a2a.AgentCard:
        raise a2a.UnsupportedOperationError("The agent has only its one card.")

    async def _configs(self, task_id: str) -> PushConfigs:
        task = await find_task(self._sessions, task_id)
        return PushConfigs(self._tenancy, task.session, task.request_id)

    async def _tasks_in(self, params: a2a.ListTasksRequest) -> list[TurnTask]:
        """The one that changed last comes first."""
        if not params.context_id:
            raise InvalidInput("Give a contextId. GET /v1/sessions lists the sessions.")
        if (session := await find_context(self._sessions, params.context_id)) is None:
            return []
        tasks = [await TurnTask.read(self._tenancy, session, t.id) for t in await session.turns()]
        return sorted(tasks, key=lambda task: task.status().timestamp.ToNanoseconds())[::-1]


def _is_wanted(task: TurnTask, params: a2a.ListTasksRequest) -> bool:
    status, after = task.status(), params.status_timestamp_after.ToNanoseconds()
    return params.status in (0, status.state) and status.timestamp.ToNanoseconds() >= after
