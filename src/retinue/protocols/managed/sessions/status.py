"""The status of a session or a thread, in the API's words."""

from typing import Literal

from retinue.core.state import Run, State
from retinue.views.activity import session_activity, thread_activity

Phase = Literal["idle", "running", "rescheduling", "terminated"]


def phase_now(state: State, now: float, thread_id: str | None = None) -> Phase:
    """The status of a thread or, without one, of the session."""
    activity = thread_activity(state, thread_id) if thread_id else session_activity(state)
    own = (run for run in state.active() if run.thread_id == (thread_id or state.root.id))
    return "rescheduling" if any(_backs_off(run, now) for run in own) else activity.phase


def _backs_off(run: Run, now: float) -> bool:
    return run.parked is not None or (run.retry_at is not None and run.retry_at > now)
