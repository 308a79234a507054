"""Whether a session and its threads are at work, and how a commit changes that.

It is read only between commits: within one, a session passes through states that nobody could have
acted on.
"""

from collections.abc import Iterator, Sequence

from retinue.core import facts as f
from retinue.core.facts import Fact
from retinue.core.rules.scheduling import has_work
from retinue.core.state import Run, State
from retinue.core.status import Status
from retinue.core.usage import Usage
from retinue.core.work import TakeStep, work_due
from retinue.views.events import (
    Activity,
    ActivityChanged,
    EvaluationAdvanced,
    Event,
    RequestBegan,
    RequestEnded,
)


def session_activity(state: State) -> Activity:
    if state.closed:
        return Activity("terminated")
    if has_work(state):
        return Activity("running")
    paused = any(run.paused for run in state.active())
    return Activity("idle", tuple(ticket.id for ticket in state.tickets()), paused)


def thread_activity(state: State, thread_id: str) -> Activity:
    return _with_runs(state).get(thread_id) or _at_rest(state, thread_id)


def changes_between(before: State, facts: Sequence[Fact], after: State) -> Iterator[Event]:
    """The requests that a commit ends, the activity that it changes, and those that it begins."""
    due_before, due_after = _requests(before), _requests(after)
    for request, run in due_before.items():
        if request not in due_after:
            yield _request_ended(run, facts)
    root_id, was, now = before.root.id, _with_runs(before), _with_runs(after)
    for n, id in enumerate(dict.fromkeys([root_id, *was, *now, *(x.thread_id for x in facts)])):
        old, new = was.get(id) or _at_rest(before, id), now.get(id) or _at_rest(after, id)
        yield from _change(facts, id, n, old, new)
        if id in was and id not in now and new.phase == "idle" and _serves_once(before, id):
            yield ActivityChanged(Activity("terminated"), None, False, n, thread_id=id)
    yield from _change(facts, root_id, None, session_activity(before), session_activity(after))
    for request, run in due_after.items():
        if request not in due_before:
            yield RequestBegan(
                run.step, turn_id=run.turn_id, thread_id=run.thread_id, run_id=run.id
            )
            turn = after.turns[run.turn_id]
            if turn.outcome and turn.root.grader_id == run.id:
                yield EvaluationAdvanced(
                    turn.outcome.iteration,
                    run.step,
                    turn_id=turn.id,
                    thread_id=root_id,
                    run_id=turn.id,
                )


def _serves_once(state: State, thread_id: str) -> bool:
    thread = state.turn.threads.get(thread_id) if state.turn else None
    return thread is not None and thread.purpose is not None


def _with_runs(state: State) -> dict[str, Activity]:
    """The activity of each thread that has a run. Every other thread is at rest."""
    if (turn := state.turn) is None:
        return {}
    session, found = session_activity(state), {}
    for run in (*turn.queued.values(), *turn.active.values()):
        own = Activity("idle", tuple(ticket.id for ticket in run.tickets()), run.paused)
        waits = run.status is Status.AWAITING and (own.ticket_ids or own.paused)
        found[run.thread_id] = own if waits else session
    return found


def _at_rest(state: State, thread_id: str) -> Activity:
    return Activity("terminated" if state.closed or thread_id in state.archived_threads else "idle")


def _requests(state: State) -> dict[TakeStep, Run]:
    runs = {run.id: run for run in state.active()}
    return {work: runs[work.run_id] for work in work_due(state) if isinstance(work, TakeStep)}


def _request_ended(run: Run, facts: Sequence[Fact]) -> RequestEnded:
    spent = next((x for x in facts if isinstance(x, f.Spending) and x.run_id == run.id), None)
    return RequestEnded(
        run.step,
        spent.usage if spent else Usage(),
        failed=spent is None or isinstance(spent, f.ModelFailed | f.RequestCut),
        turn_id=run.turn_id,
        thread_id=run.thread_id,
        run_id=run.id,
    )


def _change(
    facts: Sequence[Fact], thread_id: str, number: int | None, was: Activity, now: Activity
) -> Iterator[ActivityChanged]:
    """A client that has sent a prompt waits for idle, so a prompt that queues settles anew."""
    own = [fact for fact in facts if fact.thread_id == thread_id]
    ended = [fact for fact in own if isinstance(fact, f.RunEnded)]
    resumed = now.phase == "running" and any(map(_resumes, own))
    settling = (
        (f.RunQueued, f.RunEnded, f.SteerAccepted) if now.paused else (f.RunQueued, f.RunEnded)
    )
    settled = now.phase == "idle" and any(isinstance(fact, settling) for fact in own)
    if now != was or resumed or settled:
        error = ended[-1].error if ended and ended[-1].status is Status.FAILED else None
        yield ActivityChanged(now, error, resumed, number, thread_id=thread_id)


def _resumes(fact: Fact) -> bool:
    retries = isinstance(fact, f.ModelFailed) and fact.retry_at is not None
    return retries or isinstance(fact, f.RunRecovered)
