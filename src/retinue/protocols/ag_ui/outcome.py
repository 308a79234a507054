"""The event that ends an AG-UI run."""

import json
from collections.abc import Sequence

from ag_ui import core as ui

from retinue.core.facts import Ticket
from retinue.core.status import Status
from retinue.core.usage import Usage
from retinue.protocols.ag_ui.decode import Verdict
from retinue.server.wire import moment
from retinue.views.events import Event, RunFinished, UsageAdded


class RunOutcome:
    """What a turn comes to, and what is spent on the way."""

    def __init__(self, input: ui.RunAgentInput, turn_id: str) -> None:
        self.ended: RunFinished | None = None
        self._input = input
        self._turn_id = turn_id
        self._usage: dict[str, Usage] = {}

    def recall(self, event: Event) -> None:
        """Take in an event from before the run, whose usage is not the run's."""
        if isinstance(event, RunFinished) and event.run_id == self._turn_id:
            self.ended = event

    def add(self, event: Event) -> None:
        self.recall(event)
        if isinstance(event, UsageAdded) and event.usage.total_tokens:
            model = event.model or ""
            self._usage[model] = self._usage.get(model, Usage()) + event.usage

    def event(self, tickets: Sequence[Ticket], root_id: str) -> ui.BaseEvent:
        """`root_id` is the root thread's."""
        ended, usage = self.ended, [_tokens(*each) for each in self._usage.items()] or None
        if ended and ended.error and ended.status is Status.FAILED:
            return ui.RunErrorEvent(message=ended.error.message, code=ended.error.code, usage=usage)
        output = ended.answer if ended and ended.structured and not ended.error else None
        return ui.RunFinishedEvent(
            thread_id=self._input.thread_id,
            run_id=self._input.run_id,
            outcome=self._outcome(tickets, root_id),
            result=json.loads(output) if output else None,
            usage=usage,
        )

    def _outcome(self, tickets: Sequence[Ticket], root_id: str) -> ui.RunFinishedOutcome:
        if self.ended and self.ended.status is not Status.SUCCEEDED:
            return ui.RunFinishedCancelledOutcome()
        if interrupts := [_interrupt(t, root_id) for t in tickets if t.kind == "approval"]:
            return ui.RunFinishedInterruptOutcome(interrupts=interrupts)
        return ui.RunFinishedSuccessOutcome(pending_tool_call_ids=[t.id for t in tickets] or None)


def _interrupt(ticket: Ticket, root_id: str) -> ui.Interrupt:
    return ui.Interrupt(
        id=ticket.id,
        reason="tool_call",
        message=f"{ticket.expert_id} asks to run {ticket.tool}.",
        tool_call_id=ticket.id,
        response_schema=Verdict.model_json_schema(),
        expires_at=None if ticket.deadline is None else moment(ticket.deadline).isoformat(),
        subagent_run_id=None if ticket.thread_id == root_id else ticket.run_id,
        metadata={"tool": ticket.tool, "arguments": ticket.arguments},
    )


def _tokens(name: str, usage: Usage) -> ui.TokenUsage:
    provider, model = name.split(":", 1) if ":" in name else (None, name)
    return ui.TokenUsage(
        provider=provider,
        model=model or None,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        total_tokens=usage.total_tokens,
        cached_input_tokens=usage.cache_read_tokens,
        cache_write_input_tokens=usage.cache_write_tokens,
    )
