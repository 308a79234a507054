"""The one fold from a session's facts and deltas to its events.

To show a new fact, give it a `case` here. A fact without one gives no event, and no edge sees it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from retinue.core import facts as f
from retinue.core.apply import apply
from retinue.core.content import (
    CallOutcome,
    ProviderToolUse,
    ReplyPart,
    Text,
    ToolCall,
    ToolResult,
    text_of,
)
from retinue.core.facts import Fact
from retinue.core.output import Delta
from retinue.core.rules import hooks
from retinue.core.state import State
from retinue.core.status import Status
from retinue.views import events as e
from retinue.views.activity import changes_between
from retinue.views.events import Event
from retinue.views.format_4 import filled_in

E = TypeVar("E", bound=Event)


@dataclass(slots=True)
class _OpenRun:
    """What a run's later events need of its earlier facts."""

    peer: e.Peer
    parent_id: str | None
    answer: str = ""
    structured: bool = False
    steers: dict[int, str] = field(default_factory=dict)
    replies: int = 0
    streaming: bool = False  # it has given fragments of a reply that is not yet whole
    fault: f.Failure | None = None  # of the model, and not to be retried
    next_expert: str | None = None


class Fold:
    """Feed it commits in order, from anywhere in a log, of all threads or of one.

    What runs do that were queued before it began is skipped. Given the `state` at which it begins,
    and then every fact, it knows those runs too, and also tells of requests and of activity.
    """

    def __init__(self, state: State | None = None) -> None:
        self.state = state
        self.experts: dict[str, str] = {}  # by thread
        self._purposes: dict[str, f.Purpose | None] = {}  # likewise
        self._runs: dict[str, _OpenRun] = {}
        self._opened: dict[str, f.Ticket] = {}  # in the present commit
        self._closed: dict[str, e.TicketOutcome] = {}  # likewise
        self._outcomes: dict[str, f.OutcomeDefined] = {}  # likewise, by turn
        if state is not None:
            self._recall(state)

    def commit(self, facts: Sequence[Fact]) -> list[Event]:
        self._opened = {x.ticket.id: x.ticket for x in facts if isinstance(x, f.TicketOpened)}
        self._closed = {x.ticket_id: x.outcome for x in facts if isinstance(x, f.TicketClosed)}
        self._outcomes = {x.turn_id: x for x in facts if isinstance(x, f.OutcomeDefined)}
        events = [self._placed(each, fact) for fact in filled_in(facts) for each in self._of(fact)]
        if (before := self.state) is not None and facts:
            self.state = reduce(apply, facts, before)
            for each in changes_between(before, facts, self.state):
                whose = self._whose(each.thread_id)
                events.append(replace(each, cursor=facts[0].cursor, at=facts[0].at, **whose))
        return events

    def delta(self, delta: Delta) -> list[Event]:
        if (run := self._runs.get(delta.run_id)) is None:
            return []
        if delta.channel == "progress":
            return [self._placed(e.Progressed(delta.call_id or "", delta.text), delta)]
        run.streaming = True
        self._take_over(delta)
        return [self._placed(e.Streamed(delta.channel, delta.text, **self._numbers(run)), delta)]

    def _recall(self, state: State) -> None:
        self.experts[state.root.id] = state.speaker
        if state.turn:
            self._purposes = {id: thread.purpose for id, thread in state.turn.threads.items()}
        for run in (run for turn in state.turns.values() for run in turn.runs.values()):
            if run.parent_id or run.status is not Status.QUEUED:
                self.experts[run.thread_id] = run.expert_id
            if not run.status.ended:
                peer = e.Peer(run.id, run.thread_id, run.expert_id)
                steers = {steer.cursor: steer.instruction for steer in run.steers}
                known = _OpenRun(peer, run.parent_id, run.answer, run.structured, steers)
                self._runs[run.id], known.next_expert = known, run.next_expert

    def _take_over(self, source: Fact | Delta) -> None:
        """After a hand-off, the calls that are still open are the last speaker's."""
        if (run := self._runs.get(source.run_id)) and run.next_expert:
            run.peer = run.peer._replace(expert_id=run.next_expert)
            self.experts[source.thread_id], run.next_expert = run.next_expert, None

    def _placed(self, event: E, source: Fact | Delta) -> E:
        return replace(
            event,
            cursor=0 if isinstance(source, Delta) else source.cursor,
            at=0.0 if isinstance(source, Delta) else source.at,
            turn_id=source.turn_id,
            thread_id=source.thread_id,
            run_id=source.run_id,
            **self._whose(source.thread_id),
        )

    def _whose(self, id: str) -> dict[str, Any]:
        return {"expert_id": self.experts.get(id, ""), "purpose": self._purposes.get(id)}

    def _of(self, fact: Fact) -> Iterator[Event]:
        if isinstance(fact, f.Spending):
            self._take_over(fact)
            yield e.UsageAdded(fact.usage, getattr(fact, "model", None))
        match fact:
            case f.RunQueued():
                if fact.parent_id or not self._runs:  # Or else another speaker may be at work.
                    self.experts[fact.thread_id] = fact.expert_id
                peer = e.Peer(fact.run_id, fact.thread_id, fact.expert_id)
                self._runs[fact.run_id] = _OpenRun(peer, fact.parent_id)
                sender, outcome = self._peer(fact.parent_id), self._outcomes.get(fact.run_id)
                yield e.Prompted(fact.content, sender, fact.call_id, outcome)
                if fact.retry_of and fact.parent_id is None:
                    yield e.Noted("Trying again", f"It goes on with the turn {fact.retry_of}.")
            case f.Rewound():
                yield e.TurnsHidden(fact.before)
            case f.ThreadOpened(thread=thread):
                self.experts[thread.id] = thread.expert_id
                self._purposes[thread.id] = thread.purpose
                if thread.owners and not fact.restored:
                    yield e.MemberSpawned()
            case f.MessageInherited():
                yield e.Inherited(fact.message)
            case f.InstructionsAdded():
                yield e.Instructed(fact.text)
            case f.Summarised():
                yield e.Compacted(fact.text)
            case f.AttachmentMoved(state="failed"):
                yield e.ConnectionFailed(fact.server, fact.error or "The connection failed.")
            case f.BudgetSet() if fact.commit_cursor != 1:  # To begin with one is no change.
                yield e.BudgetChanged(fact.budget)
            case f.SessionUpdated() if fact.commit_cursor != 1:
                yield e.Relabelled(fact.title, fact.metadata, fact.unchanged)
            case f.SessionRedefined():
                yield e.Redefined(fact.definition_json)
            case f.SessionEnded(deleting=True):
                yield e.Deleted()
            case f.UsageMetered():
                yield e.UsageTotalled(fact.usage, fact.active_seconds, fact.budget)
            case _ if run := self._runs.get(fact.run_id):
                yield from self._of_step(fact, run)
                yield from self._of_run(fact, run)

    def _of_step(self, fact: Fact, run: _OpenRun) -> Iterator[Event]:
        """The facts after which a run's next fragment is of another reply."""
        match fact:
            case f.ModelReplied():
                numbers = self._numbers(run)
                yield from _replied(fact.parts, numbers)
                for call in fact.calls:
                    yield e.CallMade(call, self._opened.get(call.id), **numbers)
                if not fact.interim:
                    run.answer = fact.output or text_of(fact.parts)
                    run.structured = fact.output is not None
            case f.FlowAdvanced() if fact.operations:
                numbers = self._numbers(run)
                yield e.Replied(tuple(fact.calls), **numbers)
                for each in fact.operations:
                    yield e.CallMade(each.call, self._opened.get(each.call.id), each, **numbers)
            case f.ModelFailed():
                yield from self._dropped(run, fact.error.message)
            case f.ReplyRejected():
                yield from self._dropped(run, "A hook stopped the reply.")
            case f.RunRecovered():
                yield from self._dropped(run, "Another process took the run over.")
            case f.RunEnded():
                yield from self._dropped(run, f"The run ended: {fact.status}.")
            case _:
                return
        run.replies, run.streaming = run.replies + 1, False

    def _of_run(self, fact: Fact, run: _OpenRun) -> Iterator[Event]:
        match fact:
            case f.RunStarted():
                run.next_expert = fact.speaker or run.peer.expert_id
                self._take_over(fact)
                yield e.StatusChanged(Status.RUNNING)
            case f.RunMoved():
                yield e.StatusChanged(fact.status)
            case f.RunEnded():
                yield self._finished(fact)
            case f.ModelFailed(retry_at=float(retry_at)):
                yield e.Retrying(fact.error, retry_at)
                if fact.falls_back:
                    yield e.Noted(f"Falling back from {fact.model}")
            case f.ModelFailed():
                run.fault = fact.error
            case f.RequestCut() if fact.shown:
                yield e.ReplyCut(fact.shown)
            case f.CallFinished():
                yield e.CallReturned(fact.result, self._closed.get(fact.result.call_id))
            case f.JoinOpened(call_id=str(call_id)) | f.AdvisorConsulted(call_id=call_id):
                yield e.CallJoining(call_id)
            case f.TicketOpened():
                yield e.TicketRaised(fact.ticket)
            case f.TicketClosed():
                yield e.TicketSettled(fact.ticket_id, fact.outcome, fact.by, fact.reason)
                if fact.arguments is not None:
                    changed = msgspec.json.encode(fact.arguments).decode()
                    yield e.Noted("Approved with other arguments", changed)
            case f.SteerAccepted():
                run.steers[fact.cursor] = fact.instruction
                yield e.Steered(fact.instruction, self._peer(fact.by), fact.content)
            case f.SteerDelivered() | f.SteerUndelivered():
                delivered = isinstance(fact, f.SteerDelivered)
                yield e.SteerSettled(run.steers.pop(fact.steer), fact.steer, delivered)
            case f.RunRecovered():
                yield e.Noted("Picked up after a restart")
            case f.HandedOff():
                run.next_expert = fact.to
                yield e.Noted(f"Handed off to {fact.to}", fact.reason)
            case f.HookRuled() if (fact.point, fact.verdict) != ("before_model", "replaced"):
                yield e.Noted(hooks.describe(fact), fact.arguments_json or fact.reason)
            case f.RunParked():
                yield e.Noted("Paused until it can go on", f"It waits for {fact.waiting_for}.")
            case f.CallDetached():
                yield e.Noted(f"Going on while the call to {fact.tool} is open")
            case f.RunPaused():
                yield e.Noted("Paused at the session's budget", "Raise that, and it goes on.")
            case f.EvaluationBegan():
                yield e.EvaluationBegan(fact.iteration)
            case f.Evaluated(iteration=n, result=result, explanation=why):
                yield e.EvaluationEnded(n, result, why, fact.usage, fact.grader_id is not None)
                yield e.Noted(f"Against the rubric: {result.replace('_', ' ')}", why)
            case f.NoteAdded():
                yield e.Noted("Retinue told the model", fact.text)
            case f.AnswerRejected():
                yield e.Noted("The answer lacked the structure that was asked for", fact.text)
            case f.ContentWithheld():
                yield e.Noted("Content that the provider refused is withheld from the model")

    def _finished(self, fact: f.RunEnded) -> e.RunFinished:
        run, code = self._runs.pop(fact.run_id), fact.error and fact.error.code
        return e.RunFinished(
            fact.status,
            fact.error,
            run.answer,
            run.structured,
            parent=self._peer(run.parent_id),
            fault=run.fault if fact.status is Status.FAILED else None,
            by_user=fact.by is None and code in ("interrupted", "thread_interrupted"),
        )

    def _dropped(self, run: _OpenRun, reason: str) -> Iterator[Event]:
        if run.streaming:
            yield e.ReplyDropped(reason, **self._numbers(run))

    def _numbers(self, run: _OpenRun) -> dict[str, Any]:
        turn = self.state.turn if self.state else None
        known = turn.runs.get(run.peer.run_id) if turn else None
        return {"reply": run.replies, "step": known.step if known else 0}

    def _peer(self, run_id: str | None) -> e.Peer | None:
        if run_id is None:
            return None
        return run.peer if (run := self._runs.get(run_id)) else e.Peer(run_id)


def _replied(parts: tuple[ReplyPart, ...], numbers: dict[str, Any]) -> Iterator[Event]:
    """A provider's own tools are shown as any others, though they came with their results."""
    uses = [part for part in parts if isinstance(part, ProviderToolUse)]
    calls = {u: ToolCall(u.call_id, u.name, u.text, None, True) for u in uses if u.step == "call"}
    shown = tuple(calls.get(p, p) if isinstance(p, ProviderToolUse) else p for p in parts)
    yield e.Replied(shown, **numbers)
    for use in uses:
        if use in calls:
            yield e.CallMade(calls[use], None, **numbers)
        else:
            outcome: CallOutcome = "ok" if use.step == "result" else "error"
            result = ToolResult(use.call_id, use.name, (Text(use.text),), outcome)
            yield e.CallReturned(result, None)
