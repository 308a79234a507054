"""Facts and deltas as the events between the start and the end of one AG-UI run."""

from collections.abc import Iterator, Sequence

from ag_ui import core as ui

from retinue.core import facts as f
from retinue.core.content import Text, Thinking, ToolCall
from retinue.core.facts import Fact, Ticket
from retinue.core.output import Delta
from retinue.server.ag_ui.copy import Copy
from retinue.server.ag_ui.drafts import Channel, Draft
from retinue.server.ag_ui.members import Members
from retinue.server.ag_ui.messages import (
    PREFIX,
    ReplyIds,
    StepEnd,
    member_of,
    reply_messages,
    result_message,
    said_in,
)
from retinue.server.ag_ui.parts import Writer

_CHANNELS: dict[Channel, type[Text | Thinking]] = {"thought": Thinking, "message": Text}


class Projection:
    """`stale` is set once events alone cannot put the client's copy right. Then `restate` it."""

    def __init__(self, copy: Copy) -> None:
        self.stale = False
        self._copy = copy
        self._ids = ReplyIds()
        self._members = Members()
        self._drafts: dict[str, Draft] = {}
        self._unshown: dict[str, tuple[ToolCall, str, str | None]] = {}  # calls of earlier runs

    def recall(self, fact: Fact) -> list[ui.Message]:
        """Take in a fact from before the run. Returns the reply in it, if any."""
        self._members.add(fact)
        if isinstance(fact, StepEnd):
            id = self._ids.take(fact)
            if isinstance(fact, f.ModelReplied):
                self._unshown |= {call.id: (call, id, member_of(fact)) for call in fact.calls}
                return list(reply_messages(id, fact))
        return []

    def events(self, source: Fact | Delta) -> Iterator[ui.BaseEvent]:
        member = member_of(source)
        delegated = None if isinstance(source, Delta) else self._members.add(source)
        if isinstance(source, Delta | f.ModelReplied | f.CallFinished):
            yield from self._members.announce(member)
        match source:
            case Delta(channel="message" | "thought" as channel):
                yield from self._draft(source).add(channel, source.text)
            case Delta():
                yield _progress(source)
            case f.ModelReplied() | f.ModelFailed() | f.RunRecovered() | f.RunEnded():
                yield from self._end_step(source)
            case f.CallFinished():
                yield from self._members.announce(delegated)
                yield from self._result(source)
            case f.RunQueued() | f.SteerDelivered() if member is None:
                self.stale = True  # Someone else has spoken.
        if isinstance(source, f.RunEnded) and member:
            yield from self._members.end(source)

    def restate(self, committed: Sequence[ui.Message]) -> Iterator[ui.BaseEvent]:
        self.stale = False
        drafted = [message for draft in self._drafts.values() for message in draft.messages()]
        return self._copy.replace([*committed, *drafted])

    def close(self, tickets: Sequence[Ticket]) -> Iterator[ui.BaseEvent]:
        """A run may leave a client only calls that it has shown, so older ones come again."""
        for draft in self._drafts.values():
            yield from draft.close()
        for ticket in tickets:
            if ticket.kind == "result" and ticket.id in self._unshown:
                yield from self._members.announce(ticket.run_id)
                yield from _call(*self._unshown[ticket.id])
        yield from self._members.suspend([t for t in tickets if t.kind == "approval"])

    def _draft(self, source: Fact | Delta) -> Draft:
        if source.run_id not in self._drafts:
            self._drafts[source.run_id] = Draft(self._ids.next(source.run_id), member_of(source))
        return self._drafts[source.run_id]

    def _end_step(self, fact: StepEnd) -> Iterator[ui.BaseEvent]:
        draft, id = self._draft(fact), self._ids.take(fact)
        del self._drafts[fact.run_id]
        reply = fact if isinstance(fact, f.ModelReplied) else None
        for channel, kind in _CHANNELS.items():
            whole, sent = said_in(reply, kind) if reply else "", draft.sent(channel)
            if not whole.startswith(sent):
                self.stale = True
            elif whole != sent:
                yield from draft.add(channel, whole[len(sent) :])
        yield from draft.close()
        for message in draft.messages():
            self._copy.add(message.id, message.role)
        for call in reply.calls if reply else ():
            self._copy.add(id, "assistant")
            yield from _call(call, id, member_of(fact))

    def _result(self, fact: f.CallFinished) -> Iterator[ui.BaseEvent]:
        if fact.result.call_id in self._copy.results:  # It is the client's own.
            return
        message = result_message(fact, Writer())
        self._copy.add(message.id, message.role)
        yield ui.ToolCallResultEvent(
            message_id=message.id,
            tool_call_id=message.tool_call_id,
            content=message.content,
            subagent_run_id=message.subagent_run_id,
            metadata=message.metadata,
        )


def _call(call: ToolCall, reply_id: str, member: str | None) -> Iterator[ui.BaseEvent]:
    id, name, arguments = call.id, call.name, call.arguments_json
    yield ui.ToolCallStartEvent(
        tool_call_id=id, tool_call_name=name, parent_message_id=reply_id, subagent_run_id=member
    )
    yield ui.ToolCallArgsEvent(tool_call_id=id, delta=arguments, subagent_run_id=member)
    yield ui.ToolCallEndEvent(tool_call_id=id, subagent_run_id=member)


def _progress(delta: Delta) -> ui.BaseEvent:
    return ui.ActivitySnapshotEvent(
        message_id=f"{PREFIX}{delta.call_id}_progress",
        activity_type="tool_progress",
        content={"toolCallId": delta.call_id, "text": delta.text},
        subagent_run_id=member_of(delta),
    )
