"""Members' runs as AG-UI's subagents, which every stream that shows one must open and close."""

from collections.abc import Iterator, Sequence

from ag_ui import core as ui

from retinue.core import facts as f
from retinue.core.content import text_of
from retinue.core.facts import Fact, Ticket
from retinue.core.state import task_summary


class Members:
    def __init__(self) -> None:
        self._runs: dict[str, f.RunQueued] = {}
        self._calls: dict[str, str] = {}  # the call that delegated each run
        self._open: list[str] = []
        self._delegated: f.RunQueued | None = None

    def add(self, fact: Fact) -> str | None:
        """Returns the run that the fact tells the last of: its call's result follows it at once."""
        queued, self._delegated = self._delegated, None
        if isinstance(fact, f.RunQueued) and fact.parent_id is not None:
            self._delegated = self._runs[fact.run_id] = fact
        if queued is None or not isinstance(fact, f.CallFinished):
            return None
        self._calls[queued.run_id] = fact.result.call_id
        return queued.run_id

    def announce(self, run_id: str | None) -> Iterator[ui.BaseEvent]:
        """After its ancestors, unless it is open already, or is a root run."""
        if (run := self._runs.get(run_id or "")) is None or run.run_id in self._open:
            return
        yield from self.announce(run.parent_id)
        self._open.append(run.run_id)
        yield ui.SubagentStartedEvent(
            subagent_run_id=run.run_id,
            name=run.expert_id,
            description=task_summary(text_of(run.content)),
            parent_subagent_run_id=None if run.parent_id == run.turn_id else run.parent_id,
            parent_tool_call_id=self._calls.get(run.run_id),
        )

    def end(self, fact: f.RunEnded) -> Iterator[ui.BaseEvent]:
        yield from self.announce(id := fact.run_id)
        self._open.remove(id)
        if error := fact.error:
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
