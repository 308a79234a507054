"""Answering a message while calls are open. They are detached, and their results come later."""

from retinue.core import facts as f
from retinue.core import steering
from retinue.core.decision import Decision
from retinue.core.state import Approved, Run, Started, Ticketed


def go_on(d: Decision, run: Run) -> None:
    """Only a steer detaches calls. If a late result did, each would cost a further request."""
    if run.answered:
        d.deliver_results(run)
        steering.deliver(d, run, answered=True)
    elif any(steer.delivery == "next_boundary" for steer in run.steers):
        awaited = [held for id, held in run.calls.items() if id not in run.detached]
        if all(isinstance(held, Started | Ticketed | Approved) for held in awaited):
            for held in awaited:
                d.emit(run, f.CallDetached(held.call.id, held.call.name))
