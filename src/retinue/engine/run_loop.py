"""The one run loop, for roots and members, fresh runs and recovered ones."""

import asyncio
import logging
from contextlib import AsyncExitStack

from retinue.core.commands import Fail, Tick
from retinue.core.facts import Failure
from retinue.core.rules.scheduling import has_unstarted_work, next_deadline
from retinue.core.work import RunCall, TakeStep, Work, work_due
from retinue.engine.driver import Driver
from retinue.engine.effects.calls import run_call
from retinue.engine.effects.isolation import isolating
from retinue.engine.effects.steps import take_step
from retinue.tools.user_code import describe

log = logging.getLogger(__name__)


async def run_loop(driver: Driver) -> None:
    """Keep one task going for each piece of work that the state says is due, and for no other.

    Each task ends by committing its outcome, which makes other work due. An interrupt needs no
    code here: its facts make work cease to be due.
    """
    session, under_way = driver.session, driver.under_way
    offered = None  # A process that is leaving starts nothing, so it is asked only once.
    async with asyncio.TaskGroup() as tasks, AsyncExitStack() as leaving:
        leaving.callback(driver.traces.end_runs, leaving=True)
        while True:
            due = session.due(session.state) if driver.holds else []
            for work in [work for work in under_way if work not in due]:
                if (task := under_way.pop(work)) not in driver.concluding:
                    task.cancel()
            driver.traces.end_runs()
            if not driver.holds:
                return
            for work in due:
                if work not in under_way:
                    under_way[work] = tasks.create_task(_perform(driver, work))

            deadline = next_deadline(session.state)
            if not due or (deadline is not None and deadline <= session.clock.now()):
                await driver.commit(Tick())  # It fires deadlines, and lets an idle session go.
            elif session.state.head != offered and has_unstarted_work(session.state):
                offered = session.state.head
                await driver.commit(Tick())
            else:
                await session.feed.committed.wait(session.clock, until=deadline)


async def _perform(driver: Driver, work: Work) -> None:
    """A fault that nothing expected fails the run: recovering would repeat it, and its cost."""
    try:
        match work:
            case _ if (run := driver.running(work.run_id)) and run.flow:
                from retinue.engine.flows.driving import work_on  # It imports pydantic: slow.

                await work_on(driver, work)
            case TakeStep():
                await take_step(driver, work)
            case RunCall():
                await isolating(run_call, driver, work)
    except Exception as error:
        log.exception("Run %s of session %s failed", work.run_id, driver.session.id)
        if work in work_due(driver.session.state):
            why = f"The run stopped on an unexpected error, which was logged. {describe(error)}"
            await driver.commit(Fail(work.run_id, Failure("internal_error", why)))
