"""Going on with what the last driver left running, unless that is what keeps killing drivers."""

from retinue.core import facts as f
from retinue.core.commands import Isolate
from retinue.core.decision import INDETERMINATE, Decision
from retinue.core.facts import Failure
from retinue.core.rules import harness
from retinue.core.state import OpenCall, Run, Started
from retinue.core.status import RestartPolicy, Status

CRASHES_BEFORE_ISOLATION = 2
MOST_CRASHES = 10  # in one step, whose instructions, runtime or reply may be as deadly as a tool

_GIVEN_UP = (
    "The process died each time that this call ran, so it was given up. It may or may not have "
    "taken effect. Do not repeat it as it is."
)


def recover(d: Decision, policy: RestartPolicy) -> None:
    """Afterwards, a call that is still `Started` is one that the new driver may run."""
    abandoned = [run for run in d.state.active() if run.driven]
    if abandoned and policy == "interrupt" and d.state.root.runtime != f.FLOW:
        why = "The process that drove the turn stopped, and the session's policy is to interrupt."
        d.stop(d.turn_of(abandoned[0]).root, Failure("restarted", why))
        return
    for run in abandoned:
        if d.state.at_step(run.id, run.step):  # It has not just ended with its parent.
            _go_on(d, run)


def is_suspect(held: OpenCall | None) -> bool:
    """Whether a call must wait for its turn to run apart from the others like it."""
    return isinstance(held, Started) and held.crashes >= CRASHES_BEFORE_ISOLATION


def isolate(d: Decision, command: Isolate) -> None:
    run = d.state.running(command.run_id)
    if run and isinstance(held := run.calls.get(command.call_id), Started) and not held.isolated:
        d.emit(run, f.CallIsolated(command.call_id))


def _go_on(d: Decision, run: Run) -> None:
    if (run.at_a_step or run.has_unread) and run.crashes + 1 >= MOST_CRASHES:
        why = f"Its process died {MOST_CRASHES} times before the run got one reply further."
        d.end(run, Status.FAILED, Failure("crash_loop", why))
    elif run.in_step:
        harness.recover(d, run)
    else:
        d.cut_request(run)
        d.emit(run, f.RunRecovered())
        for held in run.calls.values():
            if isinstance(held, Started) and (held.isolated or not held.idempotent):
                why = _GIVEN_UP if held.isolated else INDETERMINATE
                d.finish_call(run, held.call, why, "indeterminate")
