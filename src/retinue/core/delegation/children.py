"""Queueing a child run, within the limits of the turn."""

from retinue.core import facts as f
from retinue.core.content import Text
from retinue.core.decision import Decision
from retinue.core.delegation.authority import Role
from retinue.core.delegation.results import Result, describe_run
from retinue.core.errors import Refused
from retinue.core.state import Run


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
    d: Decision, parent: Run, role: Role, thread: f.Thread, run_id: str, task: str, *, new: bool
) -> Result:
    turn = d.turn_of(parent)
    if thread.id not in turn.threads:
        d.emit_at(turn.id, thread.id, run_id, f.ThreadOpened(thread, restored=not new))
    queued = f.RunQueued(
        thread.expert_id,
        (Text(task),),
        parent_id=parent.id,
        slots=role.max_concurrency,
        levels=_levels(parent, role) - 1,
    )
    d.emit_at(turn.id, thread.id, run_id, queued)
    return {"expertId": thread.expert_id, **describe_run(d.turn_of(parent).runs[run_id])}


def _levels(parent: Run, role: Role) -> int:
    return role.max_depth if parent.levels is None else min(role.max_depth, parent.levels)
