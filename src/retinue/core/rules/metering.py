"""The session's budget, and the turns that pause at it and record what the session has used."""

from retinue.core import budget
from retinue.core import facts as f
from retinue.core.decision import Decision
from retinue.core.facts import Failure
from retinue.core.rules.scheduling import has_work
from retinue.core.state import Run, State
from retinue.core.status import Status

REACHED = "budget_reached"


def over_budget(state: State, run: Run, unpriced: str | None = None) -> Failure | None:
    if state.budget is None:
        return None
    if unpriced and state.budget.usd is not None:
        refusal = budget.unpriced(run.expert_id, unpriced)
        return Failure(refusal.code, str(refusal))
    if used := budget.reached(state.budget, state.usage.total_tokens, state.spent):
        why = f"The session has used {used}. Raise the budget, and send a prompt to go on."
        return Failure(REACHED, why)
    return None


def stop(d: Decision, run: Run, over: Failure) -> None:
    """In a metered turn, the other runs finish what they have under way, and then pause too."""
    turn = d.turn_of(run)
    if turn.metered and over.code == REACHED:
        d.emit(run, f.RunPaused())
    else:
        d.end(turn.root, Status.FAILED, over)


def resume(d: Decision) -> None:
    for run in d.state.active():
        if run.paused and not over_budget(d.state, run):
            d.wake(run)


def give_up(d: Decision) -> None:
    """End a turn that is paused, so that the next does not wait behind it."""
    for run in d.state.active():
        if run.paused:
            return d.end(d.turn_of(run).root, Status.FAILED, over_budget(d.state, run))
    return None


def record_usage(d: Decision, before: State) -> None:
    turn, now = before.turn, d.state
    if turn and turn.metered and has_work(before) and not (has_work(now) or now.closed):
        d.emit_at("", now.root.id, "", f.UsageMetered(now.usage, now.active_for(d.now), now.budget))
