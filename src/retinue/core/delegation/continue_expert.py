"""`continue_expert`: another task on an existing thread, unless waiting for it could never end."""

from itertools import pairwise

from retinue.core.decision import Decision
from retinue.core.delegation.authority import Role, authorise
from retinue.core.delegation.children import check_room, queue_child
from retinue.core.delegation.results import Result
from retinue.core.delegation.verbs import ContinueExpert
from retinue.core.errors import Refused
from retinue.core.facts import Thread
from retinue.core.state import Run, TurnState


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
    if (lane := turn.lane(thread.id)) and (path := _waits_for(turn, lane[-1], caller)):
        names = " -> ".join(f"{run.expert_id} ({run.id})" for run in (caller, *path))
        raise Refused(
            f"That task could never start, because each of these would wait for the next: {names}. "
            "Spawn a new expert, or put what you need in your answer.",
            code="would_deadlock",
        )
    check_room(d, caller, role)


def _waits_for(turn: TurnState, start: Run, goal: Run) -> list[Run] | None:
    """A chain of waits from `start` to `goal`, over children and over the run ahead in a lane."""
    unfinished = sorted((*turn.active.values(), *turn.queued.values()), key=_lane_order)
    ahead = {b.id: [a] for a, b in pairwise(unfinished) if a.thread_id == b.thread_id}
    paths, seen = [[start]], {start.id}
    for path in paths:
        last = path[-1]
        if last.id == goal.id:
            return path
        for run in (*turn.unfinished_children(last), *ahead.get(last.id, ())):
            if run.id not in seen:
                seen.add(run.id)
                paths.append([*path, run])
    return None


def _lane_order(run: Run) -> tuple[str, int]:
    return run.thread_id, run.cursor
