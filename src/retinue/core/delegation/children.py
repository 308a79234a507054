"""Queueing a child run, within the limits of the turn."""

from retinue.core import facts as f
from retinue.core.content import Content, Text
from retinue.core.decision import Decision
from retinue.core.delegation.authority import Role
from retinue.core.delegation.results import Result, describe_run
from retinue.core.delegation.verbs import ContinueExpert, SpawnExpert
from retinue.core.errors import Refused
from retinue.core.state import Run

Task = SpawnExpert | ContinueExpert


def check_room(d: Decision, parent: Run, role: Role) -> None:
    if levels_below(parent, role) < 1:
        raise Refused(
            "You are at the deepest level of delegation allowed. Do this task yourself.",
            code="depth_limit",
        )
    check_run_limit(d, parent)


def check_run_limit(d: Decision, parent: Run) -> None:
    if len(d.turn_of(parent).runs) >= d.limits.runs_per_turn:
        raise Refused(
            f"This turn has used all of its {d.limits.runs_per_turn} runs. "
            "Finish with what you have.",
            code="run_limit",
        )


def queue_child(
    d: Decision, parent: Run, role: Role, thread: f.Thread, verb: Task, call_id: str
) -> Result:
    restored = isinstance(verb, ContinueExpert)
    queue(d, parent, role, thread, (Text(verb.task),), verb.run_id, call_id, restored=restored)
    return {"expertId": thread.expert_id, **describe_run(d.turn_of(parent).runs[verb.run_id])}


def queue(
    d: Decision,
    parent: Run,
    role: Role,
    thread: f.Thread,
    task: Content,
    run_id: str,
    call_id: str | None,
    *,
    restored: bool,
    retry_of: str | None = None,
) -> None:
    turn = d.turn_of(parent)
    if thread.id not in turn.threads:
        d.emit_at(turn.id, thread.id, run_id, f.ThreadOpened(thread, restored))
    queued = f.RunQueued(
        thread.expert_id,
        task,
        parent_id=parent.id,
        slots=role.max_concurrency,
        levels=levels_below(parent, role) - 1,
        call_id=call_id,
        flow=thread.runtime == f.FLOW,
        retry_of=retry_of,
    )
    d.emit_at(turn.id, thread.id, run_id, queued)


def levels_below(parent: Run, role: Role) -> int:
    return role.max_depth if parent.levels is None else min(role.max_depth, parent.levels)
