"""A flow's operations are calls: its steps and questions as any others, and two kinds of its own.

A run ends with its child, and a sleep at its time.
"""

import msgspec
from msgspec.structs import replace

from retinue.core import commands as c
from retinue.core import facts as f
from retinue.core.content import Text
from retinue.core.decision import Decision
from retinue.core.delegation import children
from retinue.core.delegation.authority import Role
from retinue.core.delegation.deadlocks import cycle_closed_by
from retinue.core.facts import Failure, Operation
from retinue.core.rules.calls import open_call
from retinue.core.state import Approved, Delegated, Run, Sleeping, Started
from retinue.core.status import Status
from retinue.core.usage import Usage

_STOPPED = "Its flow stopped waiting for it."

_Planned = tuple[Operation, c.Plan | c.Delegate | None]


def advance(d: Decision, run: Run, command: c.AdvanceFlow) -> None:
    if command.trace and not run.trace:
        d.emit(run, f.RunTraced(command.trace))
    stopped = _stop(d, run, command.stop)
    if isinstance(command.end, Failure):
        return d.end(run, Status.FAILED, command.end)
    if command.end is not None:
        return _conclude(d, run, command.end)
    if beyond := _beyond_limits(d, run, command):
        return d.end(run, Status.FAILED, beyond)
    assert run.flow is not None
    caught_up = command.read == run.flow.results  # If so, it need not read what it has stopped.
    begin = _that_fit(d.latest(run), command) if command.slots and run.calls else command.begin
    operations = tuple(operation for operation, _ in begin)
    read = command.read + stopped * caught_up
    d.emit(run, f.FlowAdvanced(read, operations, command.slots, command.more))
    for operation, plan in begin:
        if isinstance(plan, c.Delegate):
            _delegate(d, run, command.role, operation, plan)
        elif plan is not None:
            open_call(d, run, operation.call, plan, command.role)
    return None


def close_finished(d: Decision, run: Run) -> None:
    """The sleeps that are over, earliest first, and the runs that have ended."""
    runs = d.turn_of(run).runs
    over = (x for x in run.calls.values() if isinstance(x, Sleeping) and x.until <= d.now)
    for sleep in sorted(over, key=lambda sleep: sleep.until):
        d.finish_call(run, sleep.call, (), "ok")
    for held in run.calls.values():
        if isinstance(held, Delegated) and (child := runs[held.run_id]).status.ended:
            if child.error is None:
                d.finish_call(run, held.call, child.answer, "ok")
            else:
                d.finish_call(run, held.call, msgspec.json.encode(child.error).decode(), "error")


def _that_fit(run: Run, command: c.AdvanceFlow) -> tuple[_Planned, ...]:
    """An approval may have taken a step's room since it was planned. It then begins later."""
    assert command.slots is not None
    room = command.slots - sum(isinstance(x, Started | Approved) for x in run.calls.values())
    fitting = []
    for operation, plan in command.begin:
        starts = isinstance(plan.plan if isinstance(plan, c.Ruled) else plan, c.Execute)
        if room > 0 or not starts:
            fitting.append((operation, plan))
            room -= starts
    return tuple(fitting)


def _stop(d: Decision, run: Run, call_ids: tuple[str, ...]) -> int:
    still_open = [held for id in call_ids if (held := run.calls.get(id))]
    for held in still_open:
        if isinstance(held, Delegated):
            child = d.turn_of(run).runs[held.run_id]
            if not child.status.ended:
                d.stop(child, Failure("interrupted", _STOPPED), run.id)
        d.abandon_call(run, held, _STOPPED)
    return len(still_open)


def _conclude(d: Decision, run: Run, answer: c.Answered) -> None:
    """What is still open is of keys that new code has dropped."""
    _stop(d, d.latest(run), tuple(d.latest(run).calls))
    output = answer.text if answer.structured else None
    d.emit(run, f.ModelReplied((Text(answer.text),), Usage(), f.FLOW, output=output))
    d.end(run, Status.SUCCEEDED)


def _beyond_limits(d: Decision, run: Run, command: c.AdvanceFlow) -> Failure | None:
    assert run.flow is not None
    if (room := d.limits.operations_per_flow - run.flow.operations) < len(command.begin):
        return Failure(
            "operation_limit",
            f"The operation {command.begin[max(room, 0)][0].key!r} is past the "
            f"{d.limits.operations_per_flow:,} that a run may have (Limits.operations_per_flow). "
            "Give parts of the work to other flows, with flow.run.",
        )
    for operation, plan in command.begin:
        if not isinstance(plan, c.Delegate):
            continue
        if children.levels_below(run, command.role) < 1:
            why = f"The run {operation.key!r} would be too deep. Raise max_depth above this flow."
            return Failure("depth_limit", why)
        if cycle := cycle_closed_by(d.turn_of(run), run, plan.thread.id):
            why = f"The run {operation.key!r} could never start, because {cycle}."
            return Failure("would_deadlock", f"{why} Give it another thread, or none.")
    return None


def _delegate(d: Decision, run: Run, role: Role, operation: Operation, plan: c.Delegate) -> None:
    assert operation.run_id is not None
    own = d.turn_of(run).threads.get(run.thread_id, d.state.root)
    thread = replace(plan.thread, owners=(*own.owners, own.id))
    ids = operation.run_id, operation.call.id
    children.queue(
        d, run, role, thread, plan.task, *ids, restored=plan.stored, retry_of=plan.retry_of
    )
