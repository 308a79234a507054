"""Taking an app through days of sleeps, schedules and retries in a moment."""

import asyncio
from datetime import timedelta
from math import inf

from retinue.app.app import App
from retinue.app.edge import wiring_of
from retinue.core.errors import InvalidInput
from retinue.service.firing import next_firing
from retinue.service.wiring import Wiring
from retinue.testing.clock import ManualClock

POLL = 0.002


async def fast_forward(app: App, length: timedelta | float, *, patience: float = 1) -> None:
    """Advance an app's `ManualClock`, and stop wherever something is due until that is done.

    One `clock.advance` is downtime, after which a daily schedule fires once. With this it fires
    every day. Work that commits nothing for `patience` real seconds is taken to be waiting for the
    clock, as for a timeout, and the clock moves on.
    """
    wiring = wiring_of(app)
    if not isinstance(clock := wiring.options.clock, ManualClock):
        raise InvalidInput("fast_forward needs an app with clock=ManualClock().")
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    if not (isinstance(seconds, int | float) and 0 <= seconds < inf):
        raise InvalidInput(f"A clock advances by 0 or more seconds, not {length!r:.80}.")
    loop, end = asyncio.get_running_loop(), clock.now() + seconds
    seen, stalls_at = None, inf
    while True:
        before = wiring.engine.commits.started, wiring.notifier.attempts
        due = await _next_due(wiring)
        if (progress := (wiring.engine.commits.started, wiring.notifier.attempts)) != seen:
            seen, stalls_at = progress, loop.time() + patience
        busy = due <= clock.now()
        if progress != before or (busy and loop.time() < stalls_at):
            await asyncio.sleep(POLL)
        elif clock.now() >= end:
            return
        else:
            stalls_at = stalls_at if busy else loop.time() + patience
            clock.advance_to(min(end, clock.next_timer() if busy else due))
            await asyncio.sleep(0)


async def _next_due(wiring: Wiring) -> float:
    """In the order in which one leads to the other, so that none slips between two looks."""
    await wiring.engine.commits.finish()
    times = [
        await next_firing(wiring),
        await wiring.engine.next_work(),
        await wiring.notifier.next_delivery(),
    ]
    return min((at for at in times if at is not None), default=inf)
