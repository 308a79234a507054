"""Finding the run that a steer or an interrupt is aimed at."""

from retinue.core.decision import Decision
from retinue.core.errors import Refused
from retinue.core.facts import Thread
from retinue.core.state import Run


def find_target(
    d: Decision, caller: Run, run_id: str, stored: Thread | None
) -> tuple[Run | None, Thread]:
    """The run, or None if it has ended, and its thread."""
    turn = d.turn_of(caller)
    if run := turn.runs.get(run_id):
        return None if run.status.ended else run, turn.threads.get(run.thread_id, d.state.root)
    if stored is None:
        raise Refused(
            f"There is no run {run_id!r} in this session. Use an invocationId from spawn_expert, "
            "continue_expert or list_agents.",
            code="unknown_invocation",
        )
    return None, stored
