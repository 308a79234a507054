"""The work of a flow's run: going on with its function, and running its steps."""

from functools import partial
from hashlib import sha256
from sys import maxsize

from msgspec.structs import replace

from retinue.core import commands as c
from retinue.core.content import Text, ToolCall
from retinue.core.facts import Failure, Operation
from retinue.core.state import Approved, Delegated, Run, Started, Ticketed
from retinue.core.work import RunCall, Work
from retinue.engine.clock import back_off
from retinue.engine.driver import Driver
from retinue.engine.effects.calls import outcome_of
from retinue.engine.effects.isolation import isolating
from retinue.engine.flows.execution import Execution
from retinue.engine.flows.loading import execution_of
from retinue.engine.flows.operations import Described
from retinue.engine.flows.values import Mistake
from retinue.engine.hooks.calls import after_tool, plan_call
from retinue.store.ids import new_id
from retinue.tools.bound import RunContext
from retinue.tools.toolbox import Toolbox

# Every commit costs in proportion to what is open, so a wide `gather` begins a part at a time.
QUEUED_RUNS = 16  # beside those that may work
OPEN_TICKETS = 1000  # questions, and steps that await approval

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 60.0  # between a step's retries


async def work_on(driver: Driver, work: Work) -> None:
    if isinstance(work, RunCall):
        await isolating(_run_step, driver, work)
    else:
        await _go_on(driver, work)


async def _go_on(driver: Driver, work: Work) -> None:
    if (run := driver.running(work.run_id)) is None:
        return
    trace = driver.traces.begin_run(run)
    if (found := await _caught_up(driver, run)) and (run := driver.running(run.id)):
        execution, context = found
        await driver.conclude(await _advance(driver, run, execution, context, trace))


async def _run_step(driver: Driver, work: RunCall) -> None:
    session, id = driver.session, work.call_id
    while (run := driver.running(work.run_id)) and (found := await _caught_up(driver, run, id)):
        execution, context = found
        if (described := execution.wanted(id)) and execution.end is None:
            return await _perform(driver, run, execution, described, context)
        if (run := driver.running(run.id)) and _only_waits(run, execution):
            why = Text("The flow has changed, and has not come to this step.")
            return await driver.commit(c.RecordResult(run.id, id, (why,), "cancelled"))
        await session.feed.committed.wait(session.clock)
    return None


def _only_waits(run: Run, execution: Execution) -> bool:
    """Whether nothing that the function wants is under way. A step that it lacks holds a driver."""
    working = (x for x in run.calls.values() if isinstance(x, Started | Approved | Delegated))
    return not run.has_unread and not any(execution.wanted(held.call.id) for held in working)


async def _caught_up(
    driver: Driver, run: Run, call_id: str | None = None
) -> tuple[Execution, RunContext] | None:
    if (admitted := await driver.admit(run, call_id)) is None:
        return None
    expert, context = admitted
    load = partial(execution_of, driver.session, driver.registry, run, expert)
    found = await driver.persist(load)
    if isinstance(found, Failure):
        await driver.commit(c.Fail(run.id, found))
        return None
    await found.catch_up()
    if found.closed:
        return await _caught_up(driver, run, call_id) if driver.running(run.id) else None
    return found, context


async def _perform(
    driver: Driver, run: Run, execution: Execution, step: Described, context: RunContext
) -> None:
    held, hooks, clock = run.calls[context.call_id], execution.expert.hooks, driver.session.clock
    assert isinstance(held, Started)
    assert step.tool is not None
    call, toolbox = held.call, Toolbox.of(step.tool)
    within, hooked = replace(context, approved=held.approved), "after_tool" in hooks.at
    rulings: c.Rulings = ()
    with driver.traces.tool_call(run, call) as end:
        for retry in range(step.tool.retries + 1):
            if retry:
                await back_off(clock, retry, FIRST_PAUSE, LONGEST_PAUSE)
            result = await outcome_of(driver, toolbox, call, within, logged=not hooked)
            if result.outcome == "ok" or isinstance(result.exception, Mistake):
                break
        if isinstance(mistake := result.exception, Mistake):
            return await driver.commit(c.Fail(run.id, mistake.failure))
        if hooked:
            result, rulings = await after_tool(hooks, toolbox, call, context.public, result)
        end(result.content, result.outcome)
    record = c.RecordResult(run.id, call.id, result.content, result.outcome, rulings)
    return await driver.conclude(await _with_what_follows(driver, execution, context, record))


async def _with_what_follows(
    driver: Driver, execution: Execution, context: RunContext, record: c.RecordResult
) -> c.Command:
    """If no other result can come first, the next operations share this one's commit and sync."""
    session, run = driver.session, driver.running(record.run_id)
    alone = run and not run.has_unread and run.calls.keys() == {record.call_id}
    if not (run and alone) or session.draining or "before_tool" in execution.expert.hooks.at:
        return record
    if not execution.read_ahead(record, now := session.clock.now()):
        return record
    await execution.catch_up()
    if execution.closed:
        return record
    advance = await _advance(driver, replace(run, calls={}), execution, context, None)
    return c.Batch((replace(record, read_at=now), replace(advance, read=advance.read + 1)))


async def _advance(
    driver: Driver, run: Run, execution: Execution, context: RunContext, trace: str | None
) -> c.AdvanceFlow:
    """It takes all that it needs of the execution before it first waits."""
    role, read, stop = execution.expert.role, execution.journal.results, execution.to_stop()
    end, slots = execution.end, execution.most_steps
    advance = c.AdvanceFlow(run.id, run.step, read, role, stop, end=end, trace=trace, slots=slots)
    if end is not None:
        return advance
    kinds = [type(held) for id, held in run.calls.items() if id not in stop]
    steps, runs = kinds.count(Started) + kinds.count(Approved), kinds.count(Delegated)
    waits = OPEN_TICKETS - kinds.count(Ticketed)
    room = max((slots or driver.limits.tool_calls_per_reply) - steps, 0)
    wanted = [
        *execution.to_begin("sleep", maxsize),
        *execution.to_begin("ask", max(waits, 1)),
        *execution.to_begin("run", role.max_concurrency + QUEUED_RUNS - runs),
    ]
    candidates, begin = execution.to_begin("step", room + 1), []
    try:
        for each in (*wanted, *candidates[:room]):
            begin.append(await driver.persist(partial(_planned, driver, execution, each, context)))
    except Mistake as mistake:
        return replace(advance, end=mistake.failure)
    held_back = len(candidates) > room and waits > len(begin)
    # A step that awaits approval takes no room, so one that was held back may begin after all.
    more = held_back and any(_opens_ticket(plan) for _, plan in begin[len(wanted) :])
    return replace(advance, begin=tuple(begin), more=more)


def _opens_ticket(plan: object) -> bool:
    return isinstance(plan.plan if isinstance(plan, c.Ruled) else plan, c.OpenTicket)


async def _planned(
    driver: Driver, execution: Execution, wanted: Described, context: RunContext
) -> tuple[Operation, c.Plan | c.Delegate | None]:
    call = ToolCall(new_id("call", 16), wanted.target, wanted.arguments_json)
    operation = Operation(wanted.key, wanted.kind, call)
    if wanted.tool is not None:
        hooks = execution.expert.hooks
        if not hooks.at and (unasked := wanted.tool.unasked()):
            return operation, unasked
        toolbox, own = Toolbox.of(wanted.tool), context.of_call(call.id)
        return operation, await plan_call(hooks, toolbox, call, own, driver.limits)
    if wanted.kind == "ask":
        return operation, c.OpenTicket("result", timeout=wanted.seconds)
    if wanted.kind == "sleep":
        until = driver.session.clock.now() + (wanted.seconds or 0)
        return replace(operation, until=until if wanted.until is None else wanted.until), None
    plan = await _retrial(execution, wanted, context) or await _delegation(wanted, context)
    return replace(operation, run_id=new_id("run")), plan


async def _retrial(
    execution: Execution, wanted: Described, context: RunContext
) -> c.Delegate | None:
    """On the same thread, where an expert sees what it had done, and a flow has its results."""
    index, id = context.store.index, execution.earlier_attempt(wanted)
    run = await index.run(context.session_id, id) if id else None
    thread = await index.thread(context.session_id, run.thread_id) if run else None
    return c.Delegate(thread, True, wanted.task, id) if thread else None


async def _delegation(wanted: Described, context: RunContext) -> c.Delegate:
    thread = context.new_thread(wanted.target)
    if wanted.thread is None:
        return c.Delegate(thread, False, wanted.task)
    name = f"{context.public.thread_id} {wanted.target} {wanted.thread}"
    id = "thr_" + sha256(name.encode()).hexdigest()[:12]
    stored = await context.store.index.thread(context.session_id, id)
    return c.Delegate(stored or replace(thread, id=id), stored is not None, wanted.task)
