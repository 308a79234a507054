"""Running one call whose start is committed, and committing its result."""

import asyncio
import logging
from contextlib import suppress

from retinue.core.commands import RecordResult
from retinue.core.content import Content, Outcome, Text, ToolCall, storable
from retinue.core.output import Delta
from retinue.core.state import Run
from retinue.core.work import RunCall
from retinue.engine.clock import Expired, expire_at
from retinue.engine.driver import Driver
from retinue.tools.offer import Runnable, Site, ToolError
from retinue.tools.user_code import describe

log = logging.getLogger(__name__)


async def run_call(driver: Driver, work: RunCall) -> None:
    if (run := driver.running(work.run_id)) is None:
        return
    transcript = await driver.transcript(run)
    loop = asyncio.get_running_loop()

    def show(text: str) -> None:
        if (now := driver.running(run.id)) and work.call_id in now.calls:
            delta = Delta("progress", text, run.turn_id, run.thread_id, run.id, work.call_id)
            driver.session.feed.show(delta)

    def report(text: str) -> None:
        with suppress(RuntimeError):  # A thread may outlive the loop.
            loop.call_soon_threadsafe(show, storable(text))

    site = driver.site(run, transcript, work.call_id, report)
    content, outcome = await _run(driver, run, run.calls[work.call_id].call, site)
    await driver.commit(RecordResult(run.id, work.call_id, content, outcome))


async def _run(driver: Driver, run: Run, call: ToolCall, site: Site) -> tuple[Content, Outcome]:
    clock = driver.session.clock
    try:
        expert = driver.expert_of(run)
        if expert is None or not isinstance(tool := expert.toolbox.get(call.name), Runnable):
            raise ToolError(f"The tool {call.name} is no longer available, and did not run.")
        if tool.timeout is None:
            return await tool.run(call, site), "ok"
        deadline = clock.now() + tool.timeout
        async with expire_at(clock, lambda: deadline):
            return await tool.run(call, site), "ok"
    except Expired:
        why = f"The call timed out after {tool.timeout:g} s. It may or may not have taken effect."
        return (Text(why),), "indeterminate"
    except ToolError as error:
        return (Text(storable(str(error))),), "error"
    except Exception as error:
        log.info("The tool %s failed", call.name, exc_info=True)
        return (Text(describe(error)),), "error"
