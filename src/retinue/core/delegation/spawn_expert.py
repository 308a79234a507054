"""`spawn_expert`: a task on a new thread. A new thread has no lane, so it can close no cycle."""

from msgspec.structs import replace

from retinue.core.decision import Decision
from retinue.core.delegation.authority import Role
from retinue.core.delegation.children import check_room, queue_child
from retinue.core.delegation.results import Result
from retinue.core.delegation.verbs import SpawnExpert
from retinue.core.errors import Refused
from retinue.core.state import Run


def spawn_expert(d: Decision, caller: Run, role: Role, verb: SpawnExpert, call_id: str) -> Result:
    check_spawn(d, caller, role, verb.thread.expert_id)
    own = d.turn_of(caller).threads.get(caller.thread_id, d.state.root)
    thread = replace(verb.thread, owners=(*own.owners, own.id))
    return queue_child(d, caller, role, thread, verb, call_id)


def check_spawn(d: Decision, caller: Run, role: Role, expert_id: str) -> None:
    if expert_id not in role.spawn:
        allowed = ", ".join(sorted(role.spawn))
        way_out = f"You may spawn: {allowed}." if allowed else "Do this task yourself."
        if expert_id in role.directory:
            raise Refused(f"You may not spawn {expert_id}. {way_out}", code="not_authorized")
        raise Refused(f"There is no expert {expert_id!r}. {way_out}", code="unknown_expert")
    check_room(d, caller, role)
