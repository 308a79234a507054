"""`continue_expert`: another task on an existing thread, unless waiting for it could never end."""

from retinue.core.decision import Decision
from retinue.core.delegation.authority import Role, authorise
from retinue.core.delegation.children import check_room, queue_child
from retinue.core.delegation.deadlocks import cycle_closed_by
from retinue.core.delegation.results import Result
from retinue.core.delegation.verbs import ContinueExpert
from retinue.core.errors import Refused
from retinue.core.facts import Thread
from retinue.core.state import Run


def continue_expert(
    d: Decision, caller: Run, role: Role, verb: ContinueExpert, call_id: str
) -> Result:
    turn = d.turn_of(caller)
    thread = turn.threads.get(verb.thread_id, verb.stored)
    if thread is None:
        raise Refused(
            f"There is no context {verb.thread_id!r} in this session. Use a contextId from "
            "list_agents, or spawn a new expert.",
            code="unknown_context",
        )
    check_continue(d, caller, role, thread)
    disposition = "reused" if thread.id in turn.threads else "materialized"
    result = queue_child(d, caller, role, thread, verb, call_id)
    return {**result, "agentDisposition": disposition}


def check_continue(d: Decision, caller: Run, role: Role, thread: Thread) -> None:
    turn = d.turn_of(caller)
    authorise(role, caller.thread_id, "continue", thread)
    if thread.id in d.state.archived_threads:
        raise Refused("That context was archived. Spawn a new expert.", code="context_archived")
    if cycle := cycle_closed_by(turn, caller, thread.id):
        raise Refused(
            f"That task could never start, because {cycle}. "
            "Spawn a new expert, or put what you need in your answer.",
            code="would_deadlock",
        )
    check_room(d, caller, role)
