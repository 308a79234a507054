"""One turn's events as the chunks that build its assistant message. A step is a root's reply."""

import json
from collections.abc import Iterator, Sequence
from typing import Literal

from retinue.core.content import text_of
from retinue.core.facts import Ticket
from retinue.core.state import task_summary
from retinue.core.status import Status
from retinue.protocols.ai_sdk.calls import CallParts
from retinue.protocols.ai_sdk.models import UIPart
from retinue.protocols.ai_sdk.parts import Json
from retinue.views import events as e

Kind = Literal["reasoning", "text"]

_KINDS: dict[Kind, e.Channel] = {"reasoning": "thought", "text": "message"}


class Encoder:
    """`held` is what the client already has of the message. The chunks go on from there."""

    def __init__(self, held: Sequence[UIPart] = ()) -> None:
        self.ended: e.RunFinished | None = None
        self._calls = CallParts(held)
        self._members: dict[str, Json] = {}
        self._in_step = False
        self._drafting = False  # the step is that of a reply which is not yet committed
        self._sent: dict[Kind, list[str]] = {"reasoning": [], "text": []}
        self._open: Kind | None = None
        self._is_cut = any(part.state == "streaming" for part in held)

    def recall(self, event: e.Event) -> None:
        """Take in an event that the client has had."""
        match event:
            case e.CallMade():
                self._calls.recall(event)
            case e.Prompted(member_run_id=str(id)):
                self._members[id] = {"expert": event.expert_id, "task": _task(event)}
            case e.RunFinished(member_run_id=None):
                self.ended = event

    def begin(self) -> Iterator[Json]:
        if self._is_cut:
            self._in_step = self._drafting = True
            yield {"type": "reset-step"}

    def encode(self, event: e.Event) -> Iterator[Json]:
        self.recall(event)
        match event:
            case e.Streamed(member_run_id=None):
                yield from self._add(
                    "text" if event.channel == "message" else "reasoning", event.text
                )
            case e.Replied(member_run_id=None):
                yield from self._commit(event)
            case e.ReplyDropped(member_run_id=None):
                yield from self._reset()
            case e.SteerSettled(member_run_id=None, delivered=True):
                parts = [{"type": "text", "text": event.text}]
                yield {"type": "steering-message", "id": f"steer_{event.steer}", "parts": parts}
            case e.Progressed():
                data = {"toolCallId": event.call_id, "text": event.text}
                yield {"type": "data-progress", "data": data, "transient": True}
            case e.Prompted(member_run_id=str(id)):
                yield self._member(id, status=Status.RUNNING)
            case e.RunFinished(member_run_id=str(id)):
                yield self._member(id, status=event.status, answer=event.answer)
            case e.RunFinished(structured=True, error=None):
                yield {"type": "data-result", "data": json.loads(event.answer)}
            case e.CallMade() | e.TicketSettled() | e.CallReturned():
                yield from self._calls.encode(event, may_add=not self._drafting)

    def close(self, tickets: Sequence[Ticket]) -> Iterator[Json]:
        """The SDK sends answers by itself only once no call of the last step is still running.

        A coordinator's call to its members is, so their tickets get a step of their own.
        """
        if tickets and not any(self._calls.is_shown(ticket.id) for ticket in tickets):
            yield from self._next_step()
        for ticket in tickets:
            yield from self._calls.ask(ticket)
        if self._in_step:
            yield {"type": "finish-step"}

    def _next_step(self) -> Iterator[Json]:
        if self._in_step:
            yield {"type": "finish-step"}
        self._in_step = True
        yield {"type": "start-step"}

    def _add(self, kind: Kind, text: str) -> Iterator[Json]:
        if not self._drafting:
            self._drafting = True
            yield from self._next_step()
        if text and kind != self._open:
            yield from self._end_part()
            self._open = kind
            yield {"type": f"{kind}-start", "id": kind}
        if text:
            self._sent[kind].append(text)
            yield {"type": f"{kind}-delta", "id": kind, "delta": text}

    def _commit(self, reply: e.Replied) -> Iterator[Json]:
        """Fragments may have been missed, and a hook may have changed the reply since."""
        whole = {kind: e.said_in(reply.parts, channel) for kind, channel in _KINDS.items()}
        if not all(text.startswith("".join(self._sent[kind])) for kind, text in whole.items()):
            yield from self._reset()
        for kind, text in whole.items():
            yield from self._add(kind, text[sum(map(len, self._sent[kind])) :])
        yield from self._end_part()
        self._drafting, self._sent = False, {kind: [] for kind in _KINDS}

    def _reset(self) -> Iterator[Json]:
        self._open, self._sent = None, {kind: [] for kind in _KINDS}
        if self._drafting:
            yield {"type": "reset-step"}

    def _end_part(self) -> Iterator[Json]:
        if kind := self._open:
            self._open = None
            yield {"type": f"{kind}-end", "id": kind}

    def _member(self, run_id: str, **data: object) -> Json:
        return {"type": "data-member", "id": run_id, "data": self._members[run_id] | data}


def _task(run: e.Prompted) -> str:
    return task_summary(text_of(run.content))
