"""Queueing a child run, within the limits of the turn."""

from retinue.core import facts as f
from retinue.core.content import Text
from retinue.core.decision import Decision
from retinue.core.delegation.authority import Role
from retinue.core.delegation.results import Result, describe_run
from retinue.core.delegation.verbs import ContinueExpert, SpawnExpert
from retinue.core.errors import Refused
from retinue.core.state import Run

Task = SpawnExpert | ContinueExpert


def check_room(d: Decision, parent: Run, role: Role) -> None:
    if _levels(parent, role) < 1:
        raise Refused(
            "You are at the deepest level of delegation allowed. Do this task yourself.",
            code="depth_limit",
        )
    if len(d.turn_of(parent).runs) >= d.limits.runs_per_turn:
        raise Refused(
            f"This turn has used all of its {d.limits.runs_per_turn} runs. "
            "Finish with what you have.",
            code="run_limit",
        )


def queue_child(
    d: Decision, parent: Run, role: Role, thread: f.Thread, verb: Task, call_id: str
) -> Result:
    turn, run_id = d.turn_of(parent), verb.run_id
    if thread.id not in turn.threads:
        opened = f.ThreadOpened(thread, restored=isinstance(verb, ContinueExpert))
        d.emit_at(turn.id, thread.id, run_id, opened)
    queued = f.RunQueued(
        thread.expert_id,
        (Text(verb.task),),
        parent_id=parent.id,
        slots=role.max_concurrency,
        levels=_levels(parent, role) - 1,
        call_id=call_id,
    )
    d.emit_at(turn.id, thread.id, run_id, queued)
    return {"expertId": thread.expert_id, **describe_run(d.turn_of(parent).runs[run_id])}


def _levels(parent: Run, role: Role) -> int:
    return role.max_depth if parent.levels is None else min(role.max_depth, parent.levels)
