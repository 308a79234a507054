"""One step: send what has been said, or find the task that has it, and follow that task.

Two calls are recorded on the way, since only a call can carry a snapshot before the answer does:
`a2a_send` before the message leaves, and `a2a_follow` once its task is known.
"""

import asyncio
import json
from collections.abc import Sequence
from hashlib import sha256
from uuid import uuid4

import httpx2
from a2a import types as a2a
from a2a.utils.errors import A2AError
from google.protobuf.json_format import ParseError
from msgspec.structs import replace

from retinue.core.content import Message, Text, ToolCall
from retinue.core.errors import DefinitionError
from retinue.core.step import Fault, Host, OpenStep, Reply
from retinue.core.usage import Usage
from retinue.runtimes.a2a import content
from retinue.runtimes.a2a.address import Address
from retinue.runtimes.a2a.parts import data_part
from retinue.runtimes.a2a.remote import Remote, is_outage
from retinue.runtimes.a2a.snapshot import RemoteState, last_snapshot
from retinue.threads import to_thread

S = a2a.TaskState

TIMEOUT = httpx2.Timeout(300, connect=10)


async def take_step(address: Address, messages: Sequence[Message], host: Host) -> Reply | Fault:
    # It reads certificates.
    http = await to_thread(lambda: httpx2.AsyncClient(headers=address.headers, timeout=TIMEOUT))
    try:
        async with http:
            remote = await Remote.connect(http, address, host)
            return await _Step(address, remote, await host.open(), host, messages).take()
    except (A2AError, DefinitionError, ParseError, ValueError) as error:
        why = address.redact(f"The agent at {address.url} failed. {error}")[:2000]
        if is_outage(error):  # Only of the card: once the step is open, it waits an outage out.
            return Fault("model_unavailable", why, retryable=True, unreachable=True)
        return Fault("agent_failed", why)


class _Step:
    def __init__(
        self,
        address: Address,
        remote: Remote,
        step: OpenStep,
        host: Host,
        messages: Sequence[Message],
    ) -> None:
        self._address, self._remote, self._step = address, remote, step
        self._host, self._messages = host, messages
        self._state = last_snapshot(messages)
        self._call_id = ""  # of the one that is open

    async def take(self) -> Reply | Fault:
        try:
            await self._begin()
            while self._needs_input and (approval := content.approval_in(self._remote.task)):
                await self._ask(*approval)
        except asyncio.CancelledError:
            if self._step.stopped and (task_id := self._remote.task.id or self._state.task_id):
                await self._remote.cancel(task_id)
            raise
        return await self._outcome()

    @property
    def _needs_input(self) -> bool:
        return self._remote.task.status.state == S.TASK_STATE_INPUT_REQUIRED

    async def _begin(self) -> None:
        state, said = self._state, content.unanswered(self._messages)
        if state.task_id and not (state.following or await self._remote.is_asking(state.task_id)):
            # With nothing new, our answer had reached it. Otherwise it has gone on without one.
            state = replace(state, task_id="") if said else replace(state, following=True)
        if state.following and not said:
            self._state = state
            await self._record("a2a_follow", task_id=state.task_id)
            await self._remote.follow(state.task_id)
            return
        if state.following:  # It was stopped, perhaps while no process was there to say so.
            await self._remote.cancel(state.task_id)
            state = replace(state, task_id="", following=False)
        id = state.sending if state.sending and not said else str(uuid4())
        self._state = replace(state, sending=id)
        await self._record("a2a_send", message_id=id)
        host, digest = self._host, sha256(self._host.instructions.encode()).hexdigest()[:16]
        instructions = "" if digest == state.instructions else host.instructions
        parts = content.parts_for(content.last_said(self._messages), instructions, host.note)
        await self._send(id, parts, digest)

    async def _send(self, id: str, parts: Sequence[a2a.Part], instructions: str) -> None:
        async def taken() -> None:
            task = self._remote.task
            self._state = RemoteState(task.context_id, task.id, "", bool(task.id), instructions)
            if task.id:
                await self._record("a2a_follow", task_id=task.id)

        message = a2a.Message(
            message_id=id,
            context_id=self._state.context_id,
            task_id=self._state.task_id,
            role=a2a.Role.ROLE_USER,
            parts=parts,
        )
        await self._remote.send(message, taken)

    async def _ask(self, ticket_id: str, call: ToolCall) -> None:
        """A remote approval is a ticket here too, so that no model can give it."""
        await self._finish("It needs approval.")
        call = replace(call, id=await self._step.call((), call, self._state.encode()))
        await self._step.ask(call)
        if approved := await self._step.allowed(call.id):
            await self._step.finish(call.id, "Approved.", "ok")
        parts, state = [data_part({"ticket_id": ticket_id, "approved": approved})], self._state
        try:
            await self._send(str(uuid4()), parts, state.instructions)
        except (a2a.InvalidParamsError, a2a.UnsupportedOperationError):
            await self._remote.follow(state.task_id)  # Its ticket may have closed meanwhile.
            if (again := content.approval_in(self._remote.task)) and again[0] == ticket_id:
                raise

    async def _outcome(self) -> Reply | Fault:
        task, address = self._remote.task, self._address
        how = S.Name(task.status.state).removeprefix("TASK_STATE_").lower().replace("_", "-")
        await self._finish(f"The task is {how}.")
        said = content.text_in(task.status.message.parts)
        if self._needs_input:  # The thread's next message goes to the same task.
            answer, task_id = said or content.answer_in(task) or "I need more input.", task.id
        elif task.status.state == S.TASK_STATE_COMPLETED:
            answer, task_id = content.answer_in(task), ""
        else:
            why = f"The task of the agent at {address.url} is {how}. {said}".strip()
            return Fault("agent_failed", address.redact(why)[:2000])
        state = replace(self._state, task_id=task_id, following=False)
        unknown = Usage(requests=1, cost=None, partial=True)
        return Reply((Text(answer),), unknown, address.name, opaque=state.encode())

    async def _record(self, name: str, **arguments: str) -> None:
        """The snapshot is stored before anything else is."""
        call = ToolCall("", name, json.dumps(arguments), observed=True)
        call_id = await self._step.call((), call, self._state.encode())
        await self._finish("The agent has it.")
        self._call_id = call_id

    async def _finish(self, text: str) -> None:
        if call_id := self._call_id:
            self._call_id = ""
            await self._step.finish(call_id, text, "ok")
