"""Where a session and its threads stand, in the API's words."""

from typing import Literal, NamedTuple

from retinue.core.scheduling import has_work
from retinue.core.state import Run, State
from retinue.core.status import Status

Phase = Literal["idle", "running", "rescheduling", "terminated"]


class Standing(NamedTuple):
    """What is idle may be waiting for the answers to some `tickets`."""

    phase: Phase
    tickets: tuple[str, ...] = ()


def session_standing(state: State) -> Standing:
    if state.closed:
        return Standing("terminated")
    if has_work(state):
        return Standing("running")
    return Standing("idle", tuple(ticket.id for ticket in state.tickets()))


def thread_standings(state: State) -> dict[str, Standing]:
    """Those of the threads that have a run. Every other thread is at rest."""
    if (turn := state.turn) is None:
        return {}
    session, standings = session_standing(state), {}
    for run in (*turn.queued.values(), *turn.active.values()):
        own = Standing("idle", tuple(ticket.id for ticket in run.tickets()))
        standings[run.thread_id] = own if run.status is Status.AWAITING and own.tickets else session
    return standings


def at_rest(state: State, thread_id: str) -> Standing:
    return Standing("terminated" if state.closed or thread_id in state.archived_threads else "idle")


def phase_now(state: State, now: float, thread_id: str | None = None) -> Phase:
    """The status of a thread or, without one, of the session."""
    if thread_id is None:
        standing = session_standing(state)
    else:
        standing = thread_standings(state).get(thread_id) or at_rest(state, thread_id)
    own = (run for run in state.active() if run.thread_id == (thread_id or state.root.id))
    return "rescheduling" if any(_backs_off(run, now) for run in own) else standing.phase


def _backs_off(run: Run, now: float) -> bool:
    return run.retry_at is not None and run.retry_at > now
