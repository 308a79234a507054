"""A turn as nested runs."""

from msgspec import Struct
from msgspec.structs import replace

from retinue.core.apply import apply_to_turn
from retinue.core.delegation.results import lane_id
from retinue.core.facts import Fact, Failure, Thread, ThreadOpened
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
    """Of a turn that has not been pruned, or else of what is left."""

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
    return sum((run.usage for run in turn.runs.values()), turn.pruned or Usage())


class WholeTurn:
    """Feed it a turn's facts. `turn` then has every run, also those that a flow's has dropped."""

    def __init__(self) -> None:
        self._latest: TurnState | None = None
        self._runs: dict[str, Run] = {}
        self._threads: dict[str, Thread] = {}

    def add(self, fact: Fact) -> None:
        if (turn := apply_to_turn(self._latest, fact)) is not None:
            self._latest = turn
            if isinstance(fact, ThreadOpened):
                self._threads[fact.thread_id] = fact.thread
            elif run := turn.runs.get(fact.run_id):
                self._runs[run.id] = run

    @property
    def turn(self) -> TurnState:
        assert self._latest is not None
        children: dict[str | None, list[str]] = {}
        for run in self._runs.values():
            children.setdefault(run.parent_id, []).append(run.id)
        runs = {
            id: replace(run, children=tuple(children.get(id, ()))) for id, run in self._runs.items()
        }
        return replace(self._latest, runs=runs, threads=self._threads, pruned=None)
