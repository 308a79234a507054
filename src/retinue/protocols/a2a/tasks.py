"""A turn as a task: how it stands, and its updates from then on."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from hashlib import sha256
from typing import Self

from a2a import types as a2a

from retinue.core.facts import Ticket
from retinue.core.status import Status
from retinue.protocols.a2a import encode
from retinue.protocols.a2a.encode import S
from retinue.runtimes.a2a.parts import part_of
from retinue.server.client_threads import session_id_of
from retinue.server.wire import moment
from retinue.service.session import SessionService
from retinue.service.tenancy import Tenancy
from retinue.service.turn_files import files_written
from retinue.service.watching import Watch
from retinue.views import events as e
from retinue.views.phrases import activity_in

CONTEXT_ID = "a2a_context_id"
"""The key in a session's metadata for the id that its client chose, if it did."""

CONTEXT = "a2a context"  # what such an id is the name of
ANSWER = "answer"

Update = a2a.TaskStatusUpdateEvent | a2a.TaskArtifactUpdateEvent


def task_id(session_id: str, turn_id: str) -> str:
    return f"{session_id}:{turn_id}"


def context_id(tenant: str, session: SessionService) -> str:
    """The chosen id only where it leads back here: not in a branch, nor for another user."""
    chosen = str(session.binding.metadata.get(CONTEXT_ID))
    named = session_id_of(tenant, session.binding.expert_id, CONTEXT, chosen)
    return chosen if named == session.id else session.id


class TurnTask:
    """Made by `read`."""

    request_id: str
    _watch: Watch
    _prompted: e.Prompted
    _moved: e.Prompted | e.StatusChanged | e.RunFinished  # the last change of its status

    def __init__(self, tenancy: Tenancy, session: SessionService, turn_id: str) -> None:
        self.session, self.turn_id, self._tenancy = session, turn_id, tenancy
        self.id, self.context_id = task_id(session.id, turn_id), context_id(tenancy.tenant, session)
        self._reply, self._streamed = 0, list[str]()  # the last that had fragments, and those

    @classmethod
    async def read(cls, tenancy: Tenancy, session: SessionService, turn_id: str) -> Self:
        task, turn = cls(tenancy, session, turn_id), await session.find_turn(turn_id)
        task.request_id, task._watch = turn.request_id or "", Watch(session, turn.opened - 1)
        async for event in task._watch.stored(turn.ended):
            task._note(event)
        return task

    @property
    def end(self) -> e.RunFinished | None:
        return self._watch.ends.get(self.turn_id)

    @property
    def tickets(self) -> list[Ticket]:
        """None are its own while it is queued behind another turn."""
        turn = self.session.state.turn
        return self._watch.tickets if turn and turn.id == self.turn_id else []

    async def whole(self) -> a2a.Task:
        status, end, artifacts = self.status(), self.end, []
        if end and end.status is Status.SUCCEEDED:
            artifacts = [_answer(encode.answer_of(end)), *await self._files(end)]
        parts = [part_of(part) for part in self._prompted.content]
        prompt = self._message(self.request_id, a2a.Role.ROLE_USER, parts)
        return a2a.Task(
            id=self.id,
            context_id=self.context_id,
            status=status,
            artifacts=artifacts,
            history=[prompt] if parts else [],
        )

    def status(self) -> a2a.TaskStatus:
        if end := self.end:
            why = [a2a.Part(text=end.error.message)] if end.error else []
            return self._status(encode.ENDINGS[end.status], why)
        if tickets := self.tickets:
            return self._status(S.TASK_STATE_INPUT_REQUIRED, encode.asking(tickets))
        if (ahead := self.session.state.turn) and self._watch.tickets:
            text = f"It waits for the task {task_id(self.session.id, ahead.id)}, which needs input."
            return self._status(S.TASK_STATE_SUBMITTED, [a2a.Part(text=text)])
        queued = isinstance(self._moved, e.Prompted)
        return self._status(S.TASK_STATE_SUBMITTED if queued else S.TASK_STATE_WORKING)

    async def updates(self) -> AsyncGenerator[Update]:
        """Until it ends, or the session needs input. The last one is its status."""
        ended_before = self.end
        async with aclosing(self._watch.until_settled(self.turn_id)) as events:
            async for event in events:
                if event.turn_id == self.turn_id:
                    for update in self._updates_for(event):
                        yield update
        last = self.status()
        if (end := self.end) and end.status is Status.SUCCEEDED and not ended_before:
            yield self._rest_of_answer(end)
            for artifact in await self._files(end):
                yield self._artifact_update(artifact, last=True)
        yield self._status_update(last)

    def _note(self, event: e.Event) -> None:
        if event.run_id != self.turn_id:
            return
        if isinstance(event, e.Prompted):
            self._prompted = event
        if isinstance(event, e.Prompted | e.StatusChanged | e.RunFinished):
            self._moved = event

    def _updates_for(self, event: e.Event) -> Iterator[Update]:
        """Each reply takes the place of the one before it, until the last is the answer."""
        was_queued = isinstance(self._moved, e.Prompted)
        self._note(event)
        if activity := activity_in(event):
            yield self._status_update(self._status(S.TASK_STATE_WORKING, [a2a.Part(text=activity)]))
        match event:
            case _ if event.member_run_id:
                pass
            case e.StatusChanged() if was_queued:
                yield self._status_update(self._status(S.TASK_STATE_WORKING))
            case e.Streamed(channel="message"):
                append = bool(self._streamed) and event.reply == self._reply
                self._streamed, self._reply = self._streamed if append else [], event.reply
                self._streamed.append(event.text)
                yield self._artifact_update(_answer(a2a.Part(text=event.text)), append=append)

    def _rest_of_answer(self, end: e.RunFinished) -> Update:
        sent = "".join(self._streamed)
        if append := bool(sent) and not end.structured and end.answer.startswith(sent):
            part = a2a.Part(text=end.answer[len(sent) :])
        else:
            part = encode.answer_of(end)
        return self._artifact_update(_answer(part), append=append, last=True)

    async def _files(self, end: e.RunFinished) -> list[a2a.Artifact]:
        files = await files_written(self._tenancy, self.session, self._prompted.at, end.at)
        return list(map(encode.file_artifact, files))

    def _status(self, state: S, parts: Sequence[a2a.Part] = ()) -> a2a.TaskStatus:
        status = a2a.TaskStatus(state=state)
        status.timestamp.FromDatetime(moment(self._moved.at))
        if parts:
            said = sha256(b"".join(p.SerializeToString(deterministic=True) for p in parts))
            id = f"{self.turn_id}-{self._moved.cursor}-{said.hexdigest()[:8]}"
            status.message.CopyFrom(self._message(id, a2a.Role.ROLE_AGENT, parts))
        return status

    def _message(self, id: str, role: a2a.Role, parts: Sequence[a2a.Part]) -> a2a.Message:
        return a2a.Message(
            message_id=id, context_id=self.context_id, task_id=self.id, role=role, parts=parts
        )

    def _status_update(self, status: a2a.TaskStatus) -> Update:
        return a2a.TaskStatusUpdateEvent(task_id=self.id, context_id=self.context_id, status=status)

    def _artifact_update(
        self, artifact: a2a.Artifact, *, append: bool = False, last: bool = False
    ) -> Update:
        return a2a.TaskArtifactUpdateEvent(
            task_id=self.id,
            context_id=self.context_id,
            artifact=artifact,
            append=append,
            last_chunk=last,
        )


def _answer(part: a2a.Part) -> a2a.Artifact:
    return a2a.Artifact(artifact_id=ANSWER, name=ANSWER, parts=[part])
