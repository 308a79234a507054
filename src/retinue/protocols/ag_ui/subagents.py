"""Members' runs as AG-UI's subagents, which every stream that shows one must open and close."""

from collections.abc import Iterator, Sequence

from ag_ui import core as ui

from retinue.core.content import text_of
from retinue.core.facts import Ticket
from retinue.core.state import task_summary
from retinue.views.events import Prompted, RunFinished


class SubagentEvents:
    def __init__(self) -> None:
        self.runs: dict[str, Prompted] = {}
        self._open: list[str] = []

    def announce(self, run_id: str | None) -> Iterator[ui.BaseEvent]:
        """After its ancestors, unless it is open already, or is a root run."""
        if (run := self.runs.get(run_id or "")) is None or run.run_id in self._open:
            return
        parent_id = run.sender.run_id if run.sender else None
        yield from self.announce(parent_id)
        self._open.append(run.run_id)
        yield ui.SubagentStartedEvent(
            subagent_run_id=run.run_id,
            name=run.expert_id,
            description=task_summary(text_of(run.content)),
            parent_subagent_run_id=None if parent_id == run.turn_id else parent_id,
            parent_tool_call_id=run.call_id,
        )

    def end(self, run: RunFinished) -> Iterator[ui.BaseEvent]:
        yield from self.announce(id := run.run_id)
        self._open.remove(id)
        if error := run.error:
            yield ui.SubagentErrorEvent(subagent_run_id=id, message=error.message, code=error.code)
        else:
            yield ui.SubagentFinishedEvent(subagent_run_id=id)

    def suspend(self, approvals: Sequence[Ticket]) -> Iterator[ui.BaseEvent]:
        for ticket in approvals:
            yield from self.announce(ticket.run_id)
        while self._open:
            id = self._open.pop()
            own = [ticket.id for ticket in approvals if ticket.run_id == id]
            outcome = ui.SubagentFinishedSuspendedOutcome(interrupt_ids=own)
            yield ui.SubagentFinishedEvent(subagent_run_id=id, outcome=outcome)
