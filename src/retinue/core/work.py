"""The effects that a driver should have under way, derived from state alone."""

from msgspec import Struct

from retinue.core.state import State, runs_here
from retinue.core.status import Status


class TakeStep(Struct, frozen=True, gc=False):
    run_id: str
    step: int


class RunCall(Struct, frozen=True, gc=False):
    run_id: str
    call_id: str
    has_result: bool = False  # Only hooks are left to run, which is other work than the tool's.


class RunFlow(Struct, frozen=True, gc=False):
    run_id: str
    step: int


Work = TakeStep | RunCall | RunFlow


def work_due(state: State) -> list[Work]:
    """An item stays due until its outcome is committed, and is never due again."""
    due: list[Work] = []
    for run in state.active():
        if run.at_a_step:
            due.append(TakeStep(run.id, run.step))
        elif run.flow and run.has_unread and run.status is Status.RUNNING:
            due.append(RunFlow(run.id, run.step))
        if run.calls and run.status is Status.RUNNING:
            due += [
                RunCall(run.id, id, held.result is not None)
                for id, held in run.calls.items()
                if runs_here(held)
            ]
    return due
