"""Keeping a background loop going. Without one of these, an app would look well and do nothing."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

log = logging.getLogger(__name__)

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 10.0


async def supervise(name: str, run: Callable[[], Awaitable[None]]) -> None:
    """Until cancelled, start `run` again whenever it stops, and log why it did."""
    loop, owner, pause = asyncio.get_running_loop(), asyncio.current_task(), FIRST_PAUSE
    assert owner is not None
    while True:
        began, fault = loop.time(), None
        try:
            # A task of its own: a task group that fails can leave its parent marked as cancelling.
            await asyncio.ensure_future(run())
        except (Exception, asyncio.CancelledError) as error:
            fault = error
        if owner.cancelling():
            raise asyncio.CancelledError from fault
        if loop.time() - began > LONGEST_PAUSE:
            pause = FIRST_PAUSE
        log.error("The %s stopped, and starts again in %g s", name, pause, exc_info=fault)
        await asyncio.sleep(pause)
        pause = min(pause * 2, LONGEST_PAUSE)
