"""Waiting for children: in `wait_experts`, and at the closing barrier."""

from typing import Any

import msgspec

from retinue.core import facts as f
from retinue.core import steering
from retinue.core.content import Text, ToolResult
from retinue.core.context.clipping import page
from retinue.core.decision import Decision
from retinue.core.delegation.results import abridged, describe_run
from retinue.core.state import Approved, Delegated, Join, Run, TurnState, runs_here
from retinue.core.status import Status

BARRIER_TIMEOUT = 600.0

_BARRIER_NOTE = (
    "You answered before hearing from experts that you delegated to, so that answer was held back. "
    "This is where they stand:\n{report}\n{advice}"
)
_ALL_ENDED = "Give your final answer now, in full, taking their results into account."
_TIMED_OUT = "Call wait_experts to wait longer. If you answer instead, pending runs are stopped."
_STEERED = "A new instruction follows. Pending runs go on."


def hold_at_barrier(d: Decision, run: Run) -> bool:
    """Make a run that has answered join the children whose end it has not been told of."""
    untold = tuple(id for id in run.children if id not in run.told)
    if not untold or run.lapsed:
        return False
    d.emit(run, f.JoinOpened(None, untold, "all", BARRIER_TIMEOUT))
    return True


def outstanding(d: Decision, run: Run) -> str:
    """The children whose end a run has not been told of, with their open tickets."""
    turn = d.turn_of(run)
    untold = [
        {"expertId": child.expert_id, **describe_run(child)}
        | {"task": turn.tasks[child.thread_id]}
        | ({"awaiting": {t.id: t.tool for t in child.tickets()}} if child.tickets() else {})
        for child in (turn.runs[id] for id in run.children if id not in run.told)
    ]
    listed = msgspec.json.encode(untold).decode()
    return f"You have yet to hear from these runs that you started: {listed}" if untold else ""


def close_finished(d: Decision, run: Run) -> None:
    for join in run.joins.values():
        runs = d.turn_of(run).runs
        # Children tend to end in order, so `all` gives up soonest from the back.
        ended = (runs[id].status.ended for id in reversed(join.run_ids))
        at_barrier = join.call_id is None
        steered = any(at_barrier or steer.delivery == "next_boundary" for steer in run.steers)
        if steered or (all(ended) if join.when == "all" else any(ended)):
            _close(d, run, join, timed_out=False)
        elif join.deadline is not None and join.deadline <= d.now:
            _close(d, run, join, timed_out=True)


def time_joins(d: Decision, turn: TurnState) -> None:
    """Suspend the timeout of each join that only tickets can move, and restart the others.

    None restarts before a run does: a ticket may be answered long before a driver comes.
    """
    statuses = {run.status for run in turn.active.values()}
    at_rest = Status.RUNNING not in statuses
    any_ticket = Status.AWAITING in statuses or any(run.flow for run in turn.active.values())
    stuck: dict[str, bool] = {}
    for run in turn.active.values():
        for join in run.joins.values():
            suspended = at_rest or (any_ticket and _join_is_stuck(turn, join, stuck))
            if suspended != (join.deadline is None):
                deadline = None if suspended else d.now + join.timeout
                d.emit(run, f.JoinTimed(join.call_id, deadline))


def _join_is_stuck(turn: TurnState, join: Join, stuck: dict[str, bool]) -> bool:
    pending = (run for id in join.run_ids if not (run := turn.runs[id]).status.ended)
    return all(_is_stuck(turn, run, stuck) for run in pending)


def _is_stuck(turn: TurnState, run: Run, stuck: dict[str, bool]) -> bool:
    """Whether only a ticket can move this run. It ends because waits never form a cycle."""
    if run.id not in stuck:
        if run.status is Status.QUEUED:
            ahead = (other for other in turn.active.values() if other.thread_id == run.thread_id)
            stuck[run.id] = any(_is_stuck(turn, other, stuck) for other in ahead)
        else:
            waits = waiting_status(run) is not None
            children = (turn.runs[x.run_id] for x in run.calls.values() if isinstance(x, Delegated))
            waits = waits and all(_is_stuck(turn, child, stuck) for child in children)
            stuck[run.id] = waits and all(
                _join_is_stuck(turn, j, stuck) for j in run.joins.values()
            )
    return stuck[run.id]


def waiting_status(run: Run) -> Status | None:
    """What an active run waits for, or None if it has a tool to run or a step to take."""
    if run.has_unread or (run.detached and run.wants_a_step):
        return None
    if any(isinstance(held, Approved) or runs_here(held) for held in run.calls.values()):
        return None
    if run.paused or run.tickets():
        return Status.AWAITING
    delegated = run.calls and (run.flow or Delegated in map(type, run.calls.values()))
    return Status.JOINING if run.joins or run.grader_id or delegated else None


def _close(d: Decision, run: Run, join: Join, *, timed_out: bool) -> None:
    children = [d.turn_of(run).runs[id] for id in join.run_ids]
    ended = [child for child in children if child.status.ended]
    pending = [describe_run(child) for child in children if not child.status.ended]
    size = d.limits.shown_output_bytes
    completed = [_describe_end(child, size) for child in ended]
    report = msgspec.json.encode(
        {"completed": completed, "pending": pending, "timedOut": timed_out}
    ).decode()
    clipped = {
        child.id: child.answer_cursor
        for child in ended
        if child.error is None and len(child.answer.encode()) > size
    }
    d.emit(run, f.JoinClosed(join.call_id, tuple(child.id for child in ended), timed_out, clipped))
    if join.call_id is None:
        advice = _TIMED_OUT if timed_out else _STEERED if pending else _ALL_ENDED
        d.emit(run, f.NoteAdded(_BARRIER_NOTE.format(report=report, advice=advice)))
        steering.deliver(d, run, answered=True)
    else:  # Each answer in the report is already clipped; clipping the whole would break its JSON.
        name = run.calls[join.call_id].call.name
        d.answer_call(run, ToolResult(join.call_id, name, (Text(report),)), hooked=join.hooked)


def _describe_end(child: Run, size: int) -> dict[str, Any]:
    if child.error:
        error = f.Failure(child.error.code, abridged(child.error.message))
        return {**describe_run(child), "error": error}
    shown = page(child.answer, child.id, size)
    whole_json = child.structured and shown == child.answer
    return {**describe_run(child), "output": msgspec.Raw(shown) if whole_json else shown}
