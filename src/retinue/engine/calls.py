"""Running one call whose start is committed, and committing its result."""

import logging

from retinue.core.commands import RecordResult
from retinue.core.content import Content, Outcome, Text, ToolCall, storable
from retinue.core.work import RunCall
from retinue.engine.clock import Clock, Expired, Expiry
from retinue.engine.driver import Driver
from retinue.tools.offer import Runnable, Site, ToolError, is_runnable
from retinue.tools.toolbox import Toolbox
from retinue.tools.user_code import describe

log = logging.getLogger(__name__)


async def run_call(driver: Driver, work: RunCall) -> None:
    run = driver.running(work.run_id)
    if run is None or (admitted := await driver.admit(run, work.call_id)) is None:
        return
    expert, site = admitted
    call = run.calls[work.call_id].call
    with driver.traces.tool_call(run, call) as end:
        content, outcome = await _run(expert.toolbox, call, site, driver.session.clock)
        end(content, outcome)
    await driver.commit(RecordResult(run.id, call.id, content, outcome))


async def _run(
    toolbox: Toolbox, call: ToolCall, site: Site, clock: Clock
) -> tuple[Content, Outcome]:
    try:
        tool = (await toolbox.at(site)).get(call.name)
        if not is_runnable(tool):
            raise ToolError(f"The tool {call.name} is no longer available, and did not run.")
        return await _within_timeout(tool, call, site, clock), "ok"
    except ToolError as error:
        return (Text(storable(str(error))),), error.outcome
    except Exception as error:
        log.info("The tool %s failed", call.name, exc_info=True)
        return (Text(describe(error)),), "error"


async def _within_timeout(tool: Runnable, call: ToolCall, site: Site, clock: Clock) -> Content:
    if tool.timeout is None:
        return await tool.run(call, site)
    deadline = clock.now() + tool.timeout
    try:
        async with Expiry(clock, lambda: deadline):
            return await tool.run(call, site)
    except Expired:
        why = f"The call timed out after {tool.timeout:g} s. It may or may not have taken effect."
        raise ToolError(why, "indeterminate") from None
