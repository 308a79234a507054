"""`steer_expert`: correct one active run."""

from retinue.core import steering
from retinue.core.decision import Decision
from retinue.core.delegation.authority import Role, authorise
from retinue.core.delegation.results import Result
from retinue.core.delegation.targets import find_target
from retinue.core.delegation.verbs import SteerExpert
from retinue.core.errors import Refused
from retinue.core.facts import SteerAccepted
from retinue.core.state import Run


def steer_expert(d: Decision, caller: Run, role: Role, verb: SteerExpert) -> Result:
    run, thread = find_target(d, caller, verb.run_id, verb.stored)
    authorise(role, caller.thread_id, "steer", thread)
    if run is None:
        raise Refused(
            f"{verb.run_id} has ended. Use continue_expert on {thread.id} for follow-up work.",
            code="too_late",
        )
    steering.accept(d, run, thread, SteerAccepted(verb.instruction, verb.delivery, by=caller.id))
    return {"invocationId": run.id, "status": "accepted", "delivery": verb.delivery}
