"""`interrupt_expert`: stop one run and what it delegated."""

from retinue.core.decision import Decision
from retinue.core.delegation.authority import Role, authorise
from retinue.core.delegation.results import Result
from retinue.core.delegation.targets import find_target
from retinue.core.delegation.verbs import InterruptExpert
from retinue.core.errors import Refused
from retinue.core.facts import Failure, Thread
from retinue.core.state import Run


def interrupt_expert(d: Decision, caller: Run, role: Role, verb: InterruptExpert) -> Result:
    run, thread = find_target(d, caller, verb.run_id, verb.stored)
    check_interrupt(d, caller, role, thread, run)
    if run is None:
        return {"invocationId": verb.run_id, "status": "already_terminal"}
    why = f"Interrupted by {caller.expert_id}" + (f": {verb.reason}" if verb.reason else ".")
    return {"invocationId": run.id, "status": d.stop(run, Failure("interrupted", why), caller.id)}


def check_interrupt(d: Decision, caller: Run, role: Role, thread: Thread, run: Run | None) -> None:
    authorise(role, caller.thread_id, "interrupt", thread)
    if run and any(link.id == run.id for link in d.turn_of(caller).ancestry(caller)):
        raise Refused(
            f"{run.id} delegated your own task, so stopping it would stop you. Answer instead.",
            code="not_authorized",
        )
