"""A session's events as those between the start and the end of one AG-UI run."""

from collections.abc import Iterator, Sequence

from ag_ui import core as ui

from retinue.core.facts import Ticket
from retinue.protocols.ag_ui.client_copy import ClientCopy
from retinue.protocols.ag_ui.messages import PREFIX, reply_id, result_message
from retinue.protocols.ag_ui.parts import PartWriter
from retinue.protocols.ag_ui.streamed_reply import StreamedReply
from retinue.protocols.ag_ui.subagents import SubagentEvents
from retinue.views import events as e

_CHANNELS: tuple[e.Channel, ...] = "thought", "message"


class Encoder:
    """`stale` is set once events alone cannot put the client's copy right. Then `restate` it."""

    def __init__(self, copy: ClientCopy) -> None:
        self.stale = False
        self._copy = copy
        self._subagents = SubagentEvents()
        self._replies: dict[str, StreamedReply] = {}
        self._unshown: dict[str, e.CallMade] = {}  # calls of earlier runs

    def recall(self, event: e.Event) -> None:
        """Take in an event from before the run."""
        if isinstance(event, e.Prompted) and event.sender:
            self._subagents.runs[event.run_id] = event
        elif isinstance(event, e.CallMade):
            self._unshown[event.call.id] = event

    def encode(self, event: e.Event) -> Iterator[ui.BaseEvent]:
        member = event.member_run_id
        if isinstance(event, e.Prompted) and member:
            self._subagents.runs[member] = event
        if isinstance(event, e.Prompted | e.Streamed | e.Progressed | e.Replied | e.CallReturned):
            yield from self._subagents.announce(member)
        match event:
            case e.Streamed():
                yield from self._reply(event).add(event.channel, event.text)
            case e.Progressed():
                yield _progress(event)
            case e.Replied() | e.ReplyDropped():
                yield from self._end_reply(event)
            case e.CallMade():
                self._copy.add(reply_id(event), "assistant")
                yield from _call(event)
            case e.CallReturned() if event.result.call_id not in self._copy.results:  # Its own.
                yield self._result(event)
            case e.Prompted() | e.SteerSettled(delivered=True) if member is None:
                self.stale = True  # Someone else has spoken.
            case e.RunFinished() if member:
                yield from self._subagents.end(event)

    def restate(self, committed: Sequence[ui.Message]) -> Iterator[ui.BaseEvent]:
        self.stale = False
        streamed = [message for reply in self._replies.values() for message in reply.messages()]
        return self._copy.replace([*committed, *streamed])

    def close(self, tickets: Sequence[Ticket]) -> Iterator[ui.BaseEvent]:
        """A run may leave a client only calls that it has shown, so older ones come again."""
        for reply in self._replies.values():
            yield from reply.close()
        for ticket in tickets:
            if ticket.kind == "result" and ticket.id in self._unshown:
                yield from self._subagents.announce(ticket.run_id)
                yield from _call(self._unshown[ticket.id])
        yield from self._subagents.suspend([t for t in tickets if t.kind == "approval"])

    def _reply(self, event: e.Streamed | e.Replied | e.ReplyDropped) -> StreamedReply:
        if event.run_id not in self._replies:
            self._replies[event.run_id] = StreamedReply(reply_id(event), event.member_run_id)
        return self._replies[event.run_id]

    def _end_reply(self, event: e.Replied | e.ReplyDropped) -> Iterator[ui.BaseEvent]:
        reply = self._reply(event)
        del self._replies[event.run_id]
        for channel in _CHANNELS:
            whole = e.said_in(event.parts, channel) if isinstance(event, e.Replied) else ""
            if not whole.startswith(sent := reply.sent(channel)):
                self.stale = True
            elif whole != sent:
                yield from reply.add(channel, whole[len(sent) :])
        yield from reply.close()
        for message in reply.messages():
            self._copy.add(message.id, message.role)

    def _result(self, event: e.CallReturned) -> ui.BaseEvent:
        message = result_message(event, PartWriter())
        self._copy.add(message.id, message.role)
        return ui.ToolCallResultEvent(
            message_id=message.id,
            tool_call_id=message.tool_call_id,
            content=message.content,
            subagent_run_id=message.subagent_run_id,
            metadata=message.metadata,
        )


def _call(event: e.CallMade) -> Iterator[ui.BaseEvent]:
    call, member = event.call, event.member_run_id
    yield ui.ToolCallStartEvent(
        tool_call_id=call.id,
        tool_call_name=call.name,
        parent_message_id=reply_id(event),
        subagent_run_id=member,
    )
    arguments = call.arguments_json
    yield ui.ToolCallArgsEvent(tool_call_id=call.id, delta=arguments, subagent_run_id=member)
    yield ui.ToolCallEndEvent(tool_call_id=call.id, subagent_run_id=member)


def _progress(event: e.Progressed) -> ui.BaseEvent:
    return ui.ActivitySnapshotEvent(
        message_id=f"{PREFIX}{event.call_id}_progress",
        activity_type="tool_progress",
        content={"toolCallId": event.call_id, "text": event.text},
        subagent_run_id=event.member_run_id,
    )
