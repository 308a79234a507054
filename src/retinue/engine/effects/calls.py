"""Running one call whose start is committed, and committing its result."""

import logging
from functools import partial

from msgspec.structs import replace

from retinue.core.commands import Proceed, RecordResult, Rulings
from retinue.core.content import Content, Text, ToolCall, storable
from retinue.core.state import Started
from retinue.core.work import RunCall
from retinue.engine.clock import Clock, Expired, Expiry
from retinue.engine.driver import Driver
from retinue.engine.hooks.calls import Returned, after_tool, plan_passed
from retinue.tools.bound import RunContext, Runnable, ToolError, is_runnable
from retinue.tools.failures import explain_failure
from retinue.tools.toolbox import Toolbox

log = logging.getLogger(__name__)


async def run_call(driver: Driver, work: RunCall) -> None:
    run = driver.running(work.run_id)
    if run is None or (admitted := await driver.admit(run, work.call_id)) is None:
        return
    expert, context = admitted
    held = run.calls[work.call_id]
    assert isinstance(held, Started)
    call, context, hooks = held.call, replace(context, approved=held.approved), expert.hooks
    toolbox = await driver.persist(partial(expert.toolbox.at, context))
    if (
        held.approved is not None
        and call.name in toolbox
        and not is_runnable(toolbox.get(call.name))
    ):
        plan = await driver.persist(partial(plan_passed, hooks, toolbox, call, context))
        await driver.commit(Proceed(run.id, call.id, plan, expert.role))
        return
    hooked = "after_tool" in hooks.at
    rulings: Rulings = ()
    with driver.traces.tool_call(run, call) as end:
        if held.result:
            result = Returned(held.result.content, held.result.outcome)
        else:
            result = await outcome_of(driver, toolbox, call, context, logged=not hooked)
        if hooked:
            result, rulings = await after_tool(hooks, toolbox, call, context.public, result)
        end(result.content, result.outcome)
    await driver.conclude(RecordResult(run.id, call.id, result.content, result.outcome, rulings))


async def outcome_of(
    driver: Driver, toolbox: Toolbox, call: ToolCall, context: RunContext, *, logged: bool
) -> Returned:
    """An exception is not `logged` if a hook may yet remove what it says."""
    try:
        tool, call = toolbox.resolve(call)
        if not is_runnable(tool):
            raise ToolError(f"The tool {call.name} is no longer available, and did not run.")
        return Returned(await _within_timeout(tool, call, context, driver.session.clock))
    except ToolError as error:
        return Returned((Text(storable(str(error))),), error.outcome)
    except Exception as error:
        log.info("The tool %s failed", call.name, exc_info=logged)
        why = await driver.persist(partial(explain_failure, error, context))
        return Returned((Text(why),), "error", error)


async def _within_timeout(
    tool: Runnable, call: ToolCall, context: RunContext, clock: Clock
) -> Content:
    if tool.timeout is None:
        return await tool.run(call, context)
    deadline = clock.now() + tool.timeout
    try:
        async with Expiry(clock, lambda: deadline):
            return await tool.run(call, context)
    except Expired:
        why = f"The call timed out after {tool.timeout:g} s. It may or may not have taken effect."
        raise ToolError(why, "indeterminate") from None
