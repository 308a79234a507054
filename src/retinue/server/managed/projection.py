"""One commit's facts as Managed Agents events. It is pure, so every server gives the same ones.

A status is read only between commits: within one, a session passes through states that nobody
could have acted on.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from retinue.core import facts as f
from retinue.core.apply import apply
from retinue.core.facts import Fact
from retinue.core.state import State
from retinue.core.status import Status
from retinue.core.usage import Usage
from retinue.core.work import TakeStep, work_due
from retinue.server.managed.content import Json
from retinue.server.managed.fact_events import Commit, Draft, events_of, is_input, step_id
from retinue.server.managed.spending import token_counts
from retinue.server.managed.standing import Standing, at_rest, session_standing, thread_standings
from retinue.server.wire import moment


class Place(NamedTuple):
    """The cursor of a commit's first fact, and a number among that commit's events."""

    commit: int
    number: int

    def __str__(self) -> str:
        return f"{self.commit}.{self.number}"


@dataclass(frozen=True, slots=True)
class Event:
    place: Place
    at: float
    draft: Draft

    def shown_on(self, thread_id: str, root_id: str) -> Json | None:
        """The session's stream is the root thread's, on which members' news is posted too."""
        draft = self.draft
        own = draft.thread_id == thread_id
        if not own and not (draft.shared and thread_id == root_id):
            return None
        return {
            "id": draft.id,
            "type": draft.type,
            "processed_at": moment(self.at),
            "cursor": str(self.place),
            **({} if own else {"session_thread_id": draft.thread_id}),
            **draft.fields,
        }


def project(
    before: State, facts: Sequence[Fact], names: Mapping[str, str]
) -> tuple[list[Event], State]:
    """`names` gives the agent's name for each thread. Also returns the state after the commit."""
    commit = Commit(before, facts, reduce(apply, facts, before), names)
    told = [draft for fact in facts for draft in events_of(fact, commit)]
    due_before, due_after = _steps(before), _steps(commit.after)
    statuses = [*_thread_statuses(commit), *_session_statuses(commit)]
    root_id = before.root.id
    waking = [s for s in statuses if s.thread_id == root_id and s.type.endswith("running")]
    if _rescheduled(commit, root_id):
        waking = []
    drafts = [
        *(draft for draft in told if is_input(draft)),
        *reversed(waking),
        *(draft for draft in told if not is_input(draft)),
        *(_span_end(commit, s, thread) for s, thread in due_before.items() if s not in due_after),
        *(status for status in statuses if status not in waking),
        *(_span_start(s, thread) for s, thread in due_after.items() if s not in due_before),
    ]
    first = facts[0]
    events = [Event(Place(first.cursor, n), first.at, draft) for n, draft in enumerate(drafts)]
    return events, commit.after


def _steps(state: State) -> dict[TakeStep, str]:
    """The model requests that are under way, each with its thread."""
    threads = {run.id: run.thread_id for run in state.active()}
    return {work: threads[work.run_id] for work in work_due(state) if isinstance(work, TakeStep)}


def _span_start(step: TakeStep, thread_id: str) -> Draft:
    return Draft(step_id(step.run_id, step.step, "start"), "span.model_request_start", thread_id)


def _span_end(commit: Commit, step: TakeStep, thread_id: str) -> Draft:
    spent = (fact for fact in commit.facts if isinstance(fact, f.Spending))
    outcome = next((fact for fact in spent if fact.run_id == step.run_id), None)
    fields = {
        "model_request_start_id": step_id(step.run_id, step.step, "start"),
        "is_error": outcome is None or isinstance(outcome, f.ModelFailed),
        "model_usage": token_counts(outcome.usage if outcome else Usage()),
    }
    return Draft(
        step_id(step.run_id, step.step, "end"), "span.model_request_end", thread_id, fields
    )


def _session_statuses(commit: Commit) -> Iterator[Draft]:
    root_id = commit.before.root.id
    was, now = session_standing(commit.before), session_standing(commit.after)
    for status, fields in _moves(commit, root_id, was, now):
        yield Draft(commit.id(status), f"session.status_{status}", root_id, fields)


def _thread_statuses(commit: Commit) -> Iterator[Draft]:
    before, after = thread_standings(commit.before), thread_standings(commit.after)
    root_id = commit.before.root.id
    touched = dict.fromkeys([root_id, *before, *after, *(fact.thread_id for fact in commit.facts)])
    for n, id in enumerate(touched):
        was = before.get(id) or at_rest(commit.before, id)
        now = after.get(id) or at_rest(commit.after, id)
        for status, fields in _moves(commit, id, was, now):
            fields = {"session_thread_id": id, "agent_name": commit.names[id], **fields}
            type = f"session.thread_status_{status}"
            yield Draft(commit.id(f"{status}_{n}"), type, id, fields, shared=True)


def _moves(
    commit: Commit, thread_id: str, was: Standing, now: Standing
) -> Iterator[tuple[str, Json]]:
    """A client that has sent a prompt waits for idle, so a prompt that queues gets one too."""
    own = [fact for fact in commit.facts if fact.thread_id == thread_id]
    if now.phase == "running" and _rescheduled(commit, thread_id):
        yield "rescheduled", {}
        yield "running", {}
    elif now.phase != "idle":
        if now != was:
            yield now.phase, {}
    elif now != was or any(isinstance(fact, f.RunQueued | f.RunEnded) for fact in own):
        yield "idle", _stop(now, [fact for fact in own if isinstance(fact, f.RunEnded)])


def _rescheduled(commit: Commit, thread_id: str) -> bool:
    return any(
        isinstance(fact, f.RunRecovered) or (isinstance(fact, f.ModelFailed) and fact.retry_at)
        for fact in commit.facts
        if fact.thread_id == thread_id
    )


def _stop(standing: Standing, ended: list[f.RunEnded]) -> Json:
    if standing.tickets:
        return {"stop_reason": {"type": "requires_action", "event_ids": standing.tickets}}
    error = ended[-1].error if ended and ended[-1].status is Status.FAILED else None
    match error and error.code:
        case None:
            return {"stop_reason": {"type": "end_turn"}}
        case "refusal":
            return {"stop_reason": {"type": "refusal"}, "stop_details": {"type": "refusal"}}
        case "budget_reached":
            return {"stop_reason": {"type": "budget_reached"}}
    return {"stop_reason": {"type": "retries_exhausted"}}
