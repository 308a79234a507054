"""A connection to a remote agent, and one task there as far as it has been seen."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any, Self, cast

import httpx2
from a2a import types as a2a
from a2a.client import A2ACardResolver, A2AClientError, Client, ClientConfig, ClientFactory
from a2a.utils.constants import INTERRUPTED_TASK_STATES, TERMINAL_TASK_STATES
from a2a.utils.errors import A2AError

from retinue.core.errors import DefinitionError
from retinue.core.step import Host
from retinue.runtimes.a2a.address import Address, origin_of
from retinue.runtimes.a2a.content import text_in

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0  # seconds, between two looks at a task
RECHECK = 60.0  # seconds for which a stream may be silent before the task is looked at
GRACE = 2.0  # seconds, for a request to cancel

SETTLED = TERMINAL_TASK_STATES | INTERRUPTED_TASK_STATES


def is_outage(error: BaseException) -> bool:
    """Whether the same request may work later."""
    match error.__cause__:
        case httpx2.HTTPStatusError(response=response):
            return response.status_code in (408, 429, 502, 503, 504)
        case cause:
            return isinstance(cause, httpx2.TransportError)


class Remote:
    """A message that is answered without a task counts as a completed task without an id."""

    def __init__(self, client: Client, streams: bool, host: Host) -> None:
        self.task = a2a.Task()
        self._client, self._streams, self._host = client, streams, host

    @classmethod
    async def connect(cls, http: httpx2.AsyncClient, address: Address, host: Host) -> Self:
        card = await A2ACardResolver(http, address.url).get_agent_card()
        own = [x for x in card.supported_interfaces if origin_of(x.url) == origin_of(address.url)]
        if address.headers and card.supported_interfaces:
            if not own:
                raise DefinitionError(
                    f"Its card names another server, {card.supported_interfaces[0].url:.200}, "
                    "which is not sent the headers. If you trust it, give A2A that address."
                )
            del card.supported_interfaces[:]
            card.supported_interfaces.extend(own)
        config = ClientConfig(
            httpx_client=http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"]
        )
        return cls(ClientFactory(config).create(card), card.capabilities.streaming, host)

    async def send(self, message: a2a.Message, taken: Callable[[], Awaitable[None]]) -> None:
        """Calls `taken` once the agent is known to have it, and then follows the task.

        If that never becomes known, it is sent again, with the id by which the agent can tell.
        """
        # A task that is answered at once may still show the question, so that is waited for.
        at_once = a2a.SendMessageConfiguration(return_immediately=not message.task_id)
        request = a2a.SendMessageRequest(message=message, configuration=at_once)
        is_taken = False
        async for _ in _attempts():
            with _outages(), suppress(TimeoutError):
                events = _closing(self._client.send_message(request))
                async with asyncio.timeout(None) as silence, events as stream:
                    async for event in stream:
                        self._apply(event)
                        if not is_taken:
                            is_taken = True
                            await taken()
                        if event.HasField("status_update") and self._is_settled:
                            return
                        silence.reschedule(asyncio.get_running_loop().time() + RECHECK)
                if is_taken and self._is_settled:
                    return
            if is_taken:
                break
        await self.follow(self.task.id)

    async def follow(self, task_id: str) -> None:
        """Until the task ends or needs something. The engine limits how long it may be away."""
        async for _ in _attempts():
            with _outages():
                task = await self._client.get_task(a2a.GetTaskRequest(id=task_id))
                self._apply(a2a.StreamResponse(task=task))
                if self._is_settled:
                    return
                if self._streams:
                    await self._subscribe()

    async def is_asking(self, task_id: str) -> bool:
        """Whether the task is still there, and needs input."""
        try:
            task = await self._client.get_task(a2a.GetTaskRequest(id=task_id))
        except a2a.TaskNotFoundError:
            return False
        return task.status.state == a2a.TaskState.TASK_STATE_INPUT_REQUIRED

    async def cancel(self, task_id: str) -> None:
        """As far as the agent will, and can be reached."""
        with suppress(A2AError, TimeoutError):
            async with asyncio.timeout(GRACE):
                await self._client.cancel_task(a2a.CancelTaskRequest(id=task_id))

    @property
    def _is_settled(self) -> bool:
        return self.task.status.state in SETTLED

    async def _subscribe(self) -> None:
        """However it ends, the next look tells how the task stands."""
        request = a2a.SubscribeToTaskRequest(id=self.task.id)
        with suppress(A2AError, TimeoutError):
            async with (
                asyncio.timeout(RECHECK),
                _closing(self._client.subscribe(request)) as events,
            ):
                async for event in events:
                    self._apply(event)
                    if self._is_settled:
                        return

    def _apply(self, event: a2a.StreamResponse) -> None:
        self._host.progress()
        task = self.task
        match event.WhichOneof("payload"):
            case "task":
                task.CopyFrom(event.task)
            case "message":
                done = a2a.TaskStatus(state=a2a.TaskState.TASK_STATE_COMPLETED)
                done.message.CopyFrom(event.message)
                task.CopyFrom(a2a.Task(context_id=event.message.context_id, status=done))
            case "status_update":
                update = event.status_update
                task.id, task.context_id = update.task_id, update.context_id
                task.status.CopyFrom(update.status)
            case "artifact_update":
                task.id = event.artifact_update.task_id
                task.context_id = event.artifact_update.context_id
                self._add(event.artifact_update)

    def _add(self, update: a2a.TaskArtifactUpdateEvent) -> None:
        new, artifacts = update.artifact, self.task.artifacts
        held = next((x for x in artifacts if x.artifact_id == new.artifact_id), None)
        if held is None:
            artifacts.append(new)
        elif update.append:
            held.parts.extend(new.parts)
        else:
            held.CopyFrom(new)
        self._host.show("message", text_in(part for part in new.parts if part.HasField("text")))


async def _attempts() -> AsyncIterator[None]:
    pause = FIRST_PAUSE
    while True:
        yield
        await asyncio.sleep(pause)
        pause = min(pause * 2, LONGEST_PAUSE)


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except A2AClientError as error:
        if not is_outage(error):
            raise


def _closing(events: AsyncIterator[a2a.StreamResponse]) -> "aclosing[Any]":
    return aclosing(cast(Any, events))
