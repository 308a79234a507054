"""Correcting an active run. An accepted instruction is delivered once, or recorded as not."""

from retinue.core import facts as f
from retinue.core.decision import Decision
from retinue.core.errors import Refused
from retinue.core.state import Run
from retinue.core.status import Status


def accept(d: Decision, run: Run, thread: f.Thread, steer: f.SteerAccepted) -> None:
    if run.flow is not None:
        why = "A flow follows its code, and cannot be steered. Interrupt it, or let it ask."
        raise Refused(why, code="runtime_unsupported")
    if run.status is Status.QUEUED:
        raise Refused(
            f"{run.id} is still queued. Steer it once it has begun, or interrupt it.",
            code="not_started",
        )
    if steer.delivery == "next_boundary" and not thread.steerable:
        raise Refused(
            f"The {thread.runtime} runtime cannot be steered in mid-answer. Use after_current.",
            code="runtime_unsupported",
        )
    d.emit(run, steer)


def deliver(d: Decision, run: Run, *, answered: bool) -> bool:
    """Deliver what is due: everything if the run has just answered. Says whether anything was."""
    due = [steer for steer in run.steers if answered or steer.delivery == "next_boundary"]
    for steer in due:
        d.emit(run, f.SteerDelivered(steer.cursor))
    return bool(due)
