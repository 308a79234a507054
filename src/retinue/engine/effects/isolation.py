"""Running suspect calls one at a time, so that the next crash shows which of them causes it."""

import asyncio
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from retinue.core.commands import Isolate
from retinue.core.rules.recovery import is_suspect
from retinue.core.work import RunCall
from retinue.engine.driver import Driver

# Not one for each app: a crash takes all the apps of a process with it.
_locks: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakValueDictionary()


async def isolating(
    run_call: Callable[[Driver, RunCall], Awaitable[None]], driver: Driver, work: RunCall
) -> None:
    run = driver.running(work.run_id)
    if run is None or not is_suspect(run.calls.get(work.call_id)):
        return await run_call(driver, work)
    lock = _locks.setdefault(asyncio.get_running_loop(), asyncio.Lock())
    async with lock:
        await driver.commit(Isolate(work.run_id, work.call_id))
        return await run_call(driver, work)
