"""Running one call whose start is committed, and committing its result."""

import logging
from functools import partial

from msgspec.structs import replace

from retinue.core.commands import RecordResult
from retinue.core.content import CallOutcome, Content, Text, ToolCall, storable
from retinue.core.state import Started
from retinue.core.work import RunCall
from retinue.engine.clock import Clock, Expired, Expiry
from retinue.engine.driver import Driver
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
    call, context = held.call, replace(context, approved=held.approved)
    with driver.traces.tool_call(run, call) as end:
        content, outcome = await _run(driver, expert.toolbox, call, context)
        end(content, outcome)
    await driver.commit(RecordResult(run.id, call.id, content, outcome))


async def _run(
    driver: Driver, toolbox: Toolbox, call: ToolCall, context: RunContext
) -> tuple[Content, CallOutcome]:
    try:
        tool, call = (await toolbox.at(context)).resolve(call)
        if not is_runnable(tool):
            raise ToolError(f"The tool {call.name} is no longer available, and did not run.")
        return await _within_timeout(tool, call, context, driver.session.clock), "ok"
    except ToolError as error:
        return (Text(storable(str(error))),), error.outcome
    except Exception as error:
        log.info("The tool %s failed", call.name, exc_info=True)
        return (Text(await driver.persist(partial(explain_failure, error, context))),), "error"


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
