"""Calls as the SDK's tool parts. A member's is shown only if it has had a ticket."""

from collections.abc import Iterator, Sequence

from retinue.core.content import Text, ToolResult
from retinue.core.facts import Ticket
from retinue.protocols.ai_sdk.models import UIPart
from retinue.protocols.ai_sdk.parts import Json, output_of, text_shown, written
from retinue.views import events as e


class CallParts:
    """A page runs any call that is not `providerExecuted`, and sends any such that has an output.

    So every call is marked as that, except from when it is asked for until its result is in.
    """

    def __init__(self, held: Sequence[UIPart]) -> None:
        self._made: dict[str, e.CallMade] = {}
        self._shown = {part.tool_call_id for part in held}
        self._asked = {(part.tool_call_id, "approval") for part in held if part.approval}
        self._asked |= {(p.tool_call_id, "result") for p in held if p.provider_executed is False}
        self._denied: set[str] = set()

    def is_shown(self, id: str) -> bool:
        return id in self._shown

    def recall(self, event: e.CallMade) -> None:
        self._made[event.call.id] = event

    def encode(
        self, event: e.CallMade | e.TicketSettled | e.CallReturned, *, may_add: bool
    ) -> Iterator[Json]:
        """No part is added to a step that may yet be reset, since later chunks would miss it."""
        match event:
            case e.CallMade(member_run_id=None):
                yield self._input(event.call.id, by_server=True)
            case e.TicketSettled(ticket_id=id) if id in self._made:
                if may_add and not self.is_shown(id):
                    yield self._input(id, by_server=True)
                if self.is_shown(id) and event.outcome in ("approved", "denied"):
                    yield from self._verdict(event)
            case e.CallReturned() if self.is_shown(event.result.call_id):
                yield from self._output(event.result)

    def ask(self, ticket: Ticket) -> Iterator[Json]:
        if (ticket.id, ticket.kind) in self._asked:
            return
        if ticket.kind == "result" or not self.is_shown(ticket.id):
            chunk = self._input(ticket.id, by_server=ticket.kind == "approval")
            yield chunk | {"input": ticket.arguments}
        if ticket.kind == "approval":
            yield _request(ticket.id)

    def _input(self, id: str, *, by_server: bool) -> Json:
        self._shown.add(id)
        made = self._made[id]
        return {
            "type": "tool-input-available",
            "toolCallId": id,
            "toolName": made.call.name,
            "input": made.call.arguments,
            "providerExecuted": by_server,
            "toolMetadata": {"expert": made.expert_id},
        }

    def _verdict(self, event: e.TicketSettled) -> Iterator[Json]:
        id, approved = event.ticket_id, event.outcome == "approved"
        if (id, "approval") not in self._asked:
            yield _request(id)
        if not approved:
            self._denied.add(id)
        why = {"reason": event.reason} if event.reason else {}
        yield {"type": "tool-approval-response", "approvalId": id, "approved": approved, **why}

    def _output(self, result: ToolResult) -> Iterator[Json]:
        call = {"toolCallId": result.call_id, "providerExecuted": True}
        if result.call_id in self._denied:
            yield {"type": "tool-output-denied", "toolCallId": result.call_id}
        elif result.is_error:
            yield {"type": "tool-output-error", **call, "errorText": text_shown(result)}
        else:
            yield {"type": "tool-output-available", **call, "output": output_of(result)}
            yield from (written(part) for part in result.content if not isinstance(part, Text))


def _request(id: str) -> Json:
    return {"type": "tool-approval-request", "approvalId": id, "toolCallId": id}
