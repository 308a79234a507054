"""A decision in the making: its facts so far, and the state that they lead to."""

from collections.abc import Callable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from retinue.core import facts as f
from retinue.core.apply import apply
from retinue.core.content import CallOutcome, Content, Text, ToolCall, ToolResult, text_of
from retinue.core.facts import Fact, Failure
from retinue.core.limits import Limits
from retinue.core.state import Made, OpenCall, Run, Started, State, Ticketed, TurnState
from retinue.core.status import Status
from retinue.core.usage import Usage
from retinue.core.work import TakeStep

INDETERMINATE = (
    "The call was started, but no result was recorded, so it may or may not have taken effect. "
    "Find out which before you repeat it."
)


class Moment(Struct, frozen=True):
    """When a command is decided, and whether by the driver: only a driver starts work.

    Only the driver knows the `requests` that are under way, and what to record if one is cut.
    """

    now: float
    driving: bool = False
    limits: Limits = Limits()
    requests: Mapping[TakeStep, Callable[[], f.RequestCut]] | None = None


class Decision:
    def __init__(self, state: State, moment: Moment) -> None:
        self.state = state
        self.facts: list[Fact] = []
        self.now = moment.now
        self.driving = moment.driving
        self.limits = moment.limits
        self._requests = moment.requests
        self._before = state

    def turn_of(self, run: Run) -> TurnState:
        return self.state.turns[run.turn_id]

    def latest(self, run: Run) -> Run:
        """The run as the facts so far have left it."""
        return self.turn_of(run).runs[run.id]

    def emit(self, run: Run, fact: Fact) -> None:
        self.emit_at(run.turn_id, run.thread_id, run.id, fact)

    def emit_at(self, turn_id: str, thread_id: str, run_id: str, fact: Fact) -> None:
        fact = replace(
            fact,
            cursor=self.state.head + 1,
            commit_cursor=self._before.head + 1,
            at=self.now,
            turn_id=turn_id,
            thread_id=thread_id,
            run_id=run_id,
        )
        self.state = apply(self.state, fact)
        self.facts.append(fact)

    def finish_call(
        self,
        run: Run,
        call: ToolCall,
        content: str | Content,
        outcome: CallOutcome,
        read_at: float | None = None,
    ) -> None:
        if isinstance(content, str):
            content = (Text(content),)
        limit = self.limits.shown_output_bytes
        shown = limit if len(text_of(content).encode()) > limit else None
        result = ToolResult(call.id, call.name, content, outcome, shown, _note_on(run, call.id))
        self.emit(run, f.CallFinished(result, read_at))

    def answer_call(self, run: Run, result: ToolResult, *, hooked: bool) -> None:
        """Give a result that we wrote ourselves, and that is never clipped."""
        result = replace(result, note=_note_on(run, result.call_id))
        self.emit(run, f.ResultHeld(result) if hooked else f.CallFinished(result))

    def storable(self, request: f.RequestSpec | None) -> f.RequestSpec | None:
        """Without the texts that earlier facts hold."""
        if request is None or not (stored := self.state.stored_texts):
            return request
        return replace(request, texts={k: v for k, v in request.texts.items() if k not in stored})

    def close_call(
        self, run: Run, held: OpenCall, content: str | Content, outcome: CallOutcome
    ) -> None:
        """Finish a call that may still be waiting for a ticket, or in mid-step for a join."""
        if isinstance(held, Ticketed):
            self.emit(run, f.TicketClosed(held.ticket.id, "revoked"))
        if run.in_step and held.call.id in run.joins:
            self.emit(run, f.JoinClosed(held.call.id, ()))
        self.finish_call(run, held.call, content, outcome)

    def abandon_call(self, run: Run, held: OpenCall, why: str) -> None:
        if isinstance(held, Started) or (isinstance(held, Made) and held.call.observed):
            self.close_call(run, held, INDETERMINATE, "indeterminate")
        else:
            self.close_call(run, held, why, "cancelled")

    def deliver_results(self, run: Run) -> bool:
        """Those of its detached calls that have ended. Says whether there were any."""
        for call_id in run.late:
            self.emit(run, f.ResultDelivered(call_id))
        return bool(run.late)

    def wake(self, run: Run) -> None:
        """One that is running a detached call stays running, or that would cease to be due."""
        self.emit(run, f.RunMoved(Status.RUNNING if run.runs_a_call else Status.READY))

    def cut_request(self, run: Run) -> None:
        """Count the request that the run had under way before this decision, if it had one."""
        before = self._before.at_step(run.id, run.step)
        if before is None or before.in_step or not before.at_a_step:
            return
        if self._requests is None:
            self.emit(run, f.RequestCut(self.state.likely_request(run)))
        elif so_far := self._requests.get(TakeStep(run.id, run.step)):
            cut = so_far()
            self.emit(run, replace(cut, request=self.storable(cut.request)))

    def stop(self, run: Run, error: Failure, by: str | None = None) -> Status:
        status = Status.CANCELLED if run.status is Status.QUEUED else Status.INTERRUPTED
        self.end(run, status, error, by)
        return status

    def end(
        self, run: Run, status: Status, error: Failure | None = None, by: str | None = None
    ) -> None:
        """End a run after its descendants, leaving no call, ticket, steer or outcome open."""
        for child in self.turn_of(run).unfinished_children(self.latest(run)):
            self.stop(child, Failure("parent_ended", "The run that delegated this one has ended."))
        run = self.latest(run)
        self.cut_request(run)
        for held in run.calls.values():
            self.abandon_call(run, held, "The run was stopped first.")
        self.deliver_results(self.latest(run))
        for steer in run.steers:
            self.emit(run, f.SteerUndelivered(steer.cursor))
        if error and run.parent_id is None:
            self._cut_outcome(run, "failed" if status is Status.FAILED else "interrupted", error)
        self.emit(run, f.RunEnded(status, error, by))

    def _cut_outcome(self, run: Run, result: f.Verdict, error: Failure) -> None:
        turn = self.turn_of(run)
        if outcome := turn.open_outcome:
            usage = turn.runs[run.grader_id].usage if run.grader_id else Usage()
            verdict = f.Evaluated(outcome.iteration, result, error.message, usage, run.grader_id)
            self.emit(run, verdict)


def _note_on(run: Run, call_id: str) -> str | None:
    if call_id not in run.changed_calls or run.flow:
        return None
    arguments = run.calls[call_id].call.arguments_json
    return f"[The person who approved this call changed its arguments to {arguments}]"
