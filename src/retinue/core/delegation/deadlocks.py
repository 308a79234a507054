"""Finding the cycle of waits that another task on a thread would close."""

from itertools import pairwise

from retinue.core.state import Run, TurnState


def cycle_closed_by(turn: TurnState, caller: Run, thread_id: str) -> str | None:
    """In words, for a message that says what could never start."""
    lane = turn.lane(thread_id) if thread_id in turn.threads else []
    if not (lane and (path := _waits_for(turn, lane[-1], caller))):
        return None
    names = " -> ".join(f"{run.expert_id} ({run.id})" for run in (caller, *path))
    return f"each of these would wait for the next: {names}"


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
