"""A turn's events as the library's output items."""

from collections.abc import Iterator

from retinue.core import output as o
from retinue.core.content import Text, Thinking, ToolCall
from retinue.core.scope import Scope, covers
from retinue.core.status import Status
from retinue.views import events as e


def items_of(event: e.Event, scope: Scope) -> Iterator[o.OutputItem]:
    """Every thread's tickets are in every scope."""
    where = {"expert_id": event.expert_id, "thread_id": event.thread_id, "run_id": event.run_id}
    if isinstance(event, e.TicketRaised):
        yield o.TicketItem(event.ticket, **where)
    if not covers(scope, is_root=event.member_run_id is None, **where):
        return
    match event:
        case e.Streamed():
            kind = o.MessageItem if event.channel == "message" else o.ThoughtItem
            yield kind(delta=event.text, **where)
        case e.Progressed():
            yield o.ProgressItem(event.call_id, None, delta=event.text, **where)
        case e.Replied():
            for part in event.parts:
                if isinstance(part, ToolCall):
                    yield o.ToolItem(part, **where)
                elif isinstance(part, Text) and part.text:
                    yield o.MessageItem(part.text, **where)
                elif isinstance(part, Thinking) and part.text:
                    yield o.ThoughtItem(part.text, **where)
        case e.ReplyDropped():
            yield o.ResetItem(event.reason, **where)
        case e.CallReturned():
            yield o.ToolItem(event.result, **where)
        case e.Prompted():
            yield o.RunItem(Status.QUEUED, **where)
        case e.StatusChanged() | e.RunFinished():
            yield o.RunItem(event.status, **where)
