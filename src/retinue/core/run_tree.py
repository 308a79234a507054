"""A turn as nested runs."""

from msgspec import Struct

from retinue.core.delegation.results import lane_id
from retinue.core.facts import Failure
from retinue.core.serialisable import Serialisable
from retinue.core.state import Run, TurnState
from retinue.core.status import Status
from retinue.core.usage import Usage


class RunNode(Struct, Serialisable, frozen=True):
    """One run. `usage` is its own, without its children's. The root has no owner and no lane."""

    id: str
    expert_id: str
    thread_id: str
    owner_thread_id: str | None
    lane_id: str | None
    status: Status
    usage: Usage
    error: Failure | None
    children: list["RunNode"]


def run_tree(turn: TurnState) -> RunNode:
    def node(run: Run) -> RunNode:
        thread = turn.threads.get(run.thread_id)
        return RunNode(
            id=run.id,
            expert_id=run.expert_id,
            thread_id=run.thread_id,
            owner_thread_id=thread.owners[-1] if thread else None,
            lane_id=lane_id(turn.id, thread.id) if thread else None,
            status=run.status,
            usage=run.usage,
            error=run.error,
            children=[node(turn.runs[id]) for id in run.children],
        )

    return node(turn.root)


def turn_usage(turn: TurnState) -> Usage:
    return sum((run.usage for run in turn.runs.values()), Usage())
