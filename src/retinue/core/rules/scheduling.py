"""Which runs wait, wake and get a slot. This follows every command, in the same commit."""

from itertools import chain

from retinue.core import facts as f
from retinue.core.decision import Decision
from retinue.core.delegation import consult
from retinue.core.rules import async_tools, flows, joins, outcomes, tickets
from retinue.core.state import Approved, Join, Run, Sleeping, Started, State, TurnState, runs_here
from retinue.core.status import SessionPhase, Status


def settle(d: Decision) -> None:
    outcomes.close_finished(d)
    for run in d.state.active():
        if not _is_only_working(run):
            tickets.expire(d, run)
            if run.flow is None:
                joins.close_finished(d, run)
                if run.children:
                    consult.close_finished(d, run)
                if d.state.async_tools and run.parent_id is None:
                    async_tools.go_on(d, d.latest(run))
            else:
                flows.close_finished(d, d.latest(run))
            _wait_or_wake(d, d.latest(run))
    if d.driving:
        while (turn := d.state.turn) and (next_run := next_to_start(turn)):
            if next_run.status is Status.READY:
                d.emit(next_run, f.RunMoved(Status.RUNNING))
            else:
                d.emit(next_run, f.RunStarted(d.state.revision, _new_speaker(d.state, next_run)))
        _start_approved_calls(d)
    if (turn := d.state.turn) and turn.root.children:
        joins.time_joins(d, turn)


def _is_only_working(run: Run) -> bool:
    """Whether it is taking a step or running tools, and waits for nothing else."""
    waits = run.joins or run.parked or run.paused or run.grader_id or run.answered
    if waits or run.steers or run.status is not Status.RUNNING:
        return False
    return not run.calls or all(map(runs_here, run.calls.values()))


def _new_speaker(state: State, run: Run) -> str | None:
    return state.speaker if run.parent_id is None and run.expert_id != state.speaker else None


def _wait_or_wake(d: Decision, run: Run) -> None:
    status = joins.waiting_status(run)
    if status is None and run.status in (Status.JOINING, Status.AWAITING):
        status = Status.READY
    if run.parked and run.parked.until <= d.now:
        d.wake(run)
    elif status is not None and status is not run.status:
        d.emit(run, f.RunMoved(status))


def _start_approved_calls(d: Decision) -> None:
    for run in d.state.active():
        for held in _startable(run) if run.calls else ():
            d.emit(run, f.CallStarted(held.call.id, held.idempotent))


def _startable(run: Run) -> list[Approved]:
    calls = run.calls.values() if run.status is Status.RUNNING else ()
    approved = [held for held in calls if isinstance(held, Approved)]
    if approved and run.flow and run.flow.slots:
        return approved[: max(run.flow.slots - sum(isinstance(x, Started) for x in calls), 0)]
    return approved


def next_to_start(turn: TurnState) -> Run | None:
    """The run that gets the next slot: woken ones first, then queued ones, each oldest first."""
    active = turn.active.values()
    if not turn.queued and Status.READY not in [run.status for run in active]:
        return None
    running = [run for run in active if run.status is Status.RUNNING and run.parent_id]
    taken: dict[str | None, int] = {}  # how many running descendants each run has
    for run in running:
        for link in turn.ancestry(run):
            taken[link.parent_id] = taken.get(link.parent_id, 0) + 1

    def has_slot(run: Run) -> bool:
        links = turn.ancestry(run)
        return all(x.slots is None or taken.get(x.parent_id, 0) < x.slots for x in links)

    ready = [run for run in active if run.status is Status.READY]
    busy_lanes = {run.thread_id for run in active}
    for run in chain(ready, turn.queued.values()):
        if run.status is Status.QUEUED:
            if run.thread_id in busy_lanes:
                continue
            busy_lanes.add(run.thread_id)
        if has_slot(run):
            return run
        if run.status is Status.QUEUED and run.parent_id == turn.id:
            break  # The whole turn is full: every other member is under the root too.
    return None


def has_unstarted_work(state: State) -> bool:
    """Whether a commit that was not the driver's has left something for the driver to start."""
    for run in state.active():
        if Approved in map(type, run.calls.values()) and _startable(run):
            return True
    return state.turn is not None and next_to_start(state.turn) is not None


def has_work(state: State) -> bool:
    """Whether a run is going on, could, or will with no ticket to wait for."""
    turn = state.turn
    if turn is None:
        return False
    running = Status.RUNNING in [run.status for run in turn.active.values()]
    if running or next_to_start(turn) is not None:
        return True
    return bool(state.sleeps()) and not state.tickets()


def needs_driver(state: State) -> bool:
    """An open step needs one even while it waits. A parked run needs none."""
    for run in state.active():
        if run.driven:
            return True
    return state.turn is not None and next_to_start(state.turn) is not None


def parked(state: State) -> f.RunParked | None:
    """Of the runs that wait for a time, the wait that ends first."""
    waits = [run.parked for run in state.active() if run.parked]
    if not needs_driver(state):
        waits += [f.RunParked(f"the end of the sleep {x.key!r}", x.until) for x in state.sleeps()]
    return min(waits, key=lambda wait: wait.until, default=None)


def next_deadline(state: State) -> float | None:
    times: list[float] = []
    for run in state.active():
        if run.calls or run.joins:
            waits: list[Join | f.Ticket] = [*run.joins.values(), *run.tickets()]
            times += [wait.deadline for wait in waits if wait.deadline is not None]
        if run.parked:
            times.append(run.parked.until)
        if run.flow:
            times += [held.until for held in run.calls.values() if isinstance(held, Sleeping)]
    return min(times) if times else None


def session_phase(state: State) -> SessionPhase:
    if state.closed:
        return "closed"
    if not state.turns:
        return "idle"
    return "running" if has_work(state) else "awaiting"


def turn_status(state: State, turn: TurnState) -> Status:
    """The root's status, but `awaiting` exactly when only a ticket can move the turn."""
    if not has_work(state):
        return Status.AWAITING
    return Status.RUNNING if turn.root.status is Status.AWAITING else turn.root.status
