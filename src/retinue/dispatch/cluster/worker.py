"""Picking jobs while there is room, and keeping them alive while their sessions are driven."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Collection
from contextlib import aclosing, asynccontextmanager, suppress

from retinue.core.errors import AppClosed, SessionNotFound, StorageError, is_damage
from retinue.dispatch.cluster.outages import Outages
from retinue.dispatch.dispatcher import DispatchHost
from retinue.dispatch.supervision import supervise
from retinue.store.postgres.jobs import Job, Jobs
from retinue.store.versions import is_too_new

log = logging.getLogger(__name__)

BATCH = 10
POLL_INTERVAL = 0.5  # Nothing announces that a job has gone stale.
BEATS_PER_TIMEOUT = 4
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 2.0


class Worker:
    def __init__(
        self, host: DispatchHost, jobs: Jobs, heartbeat_timeout: float, concurrency: int
    ) -> None:
        self._host = host
        self._jobs = jobs
        self._timeout = heartbeat_timeout
        self._concurrency = concurrency
        self._in_hand: dict[str, Job] = {}  # by holder
        self._deliveries: set[asyncio.Task[None]] = set()
        self._taking: dict[str, asyncio.Event] = {}  # by holder
        self._picking = asyncio.Lock()
        self._woken = asyncio.Event()
        self._outages = Outages(heartbeat_timeout)

    def job_named(self, holder: str | None) -> Job | None:
        return self._in_hand.get(holder or "")

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(supervise("picker of jobs", self._keep_picking))
                tasks.create_task(supervise("heartbeat", self._keep_beating))
        finally:
            for delivery in self._deliveries:
                delivery.cancel()
            await asyncio.gather(*self._deliveries, return_exceptions=True)

    def is_full(self) -> bool:
        return not self._room()

    async def is_crowded(self) -> bool:
        if not self.is_full():
            return False
        wholly, partly = self._host.routes()
        return bool(await self._own_among([*wholly, *partly], 1))

    async def fetch(self, holder: str, session_id: str) -> None:
        """Take one session ahead of the queue, if there is room and no worker has its job."""
        async with self._turn_to_pick():
            allowed = self._room() or self._host.is_needed(session_id)
            if allowed and (job := await self._jobs.named(holder, session_id)):
                await self._deliver(self._jobs.pick([job], self._outages.stale_after))
        if taken := self._taking.get(holder):
            await taken.wait()

    @asynccontextmanager
    async def _turn_to_pick(self) -> AsyncIterator[None]:
        """After an outage, this worker's own heartbeats come first."""
        async with self._picking:
            if self._outages.under_way:
                await self._beat()
            yield

    def _room(self) -> int:
        return min(max(self._concurrency - len(self._in_hand), 0), BATCH)

    async def _keep_picking(self) -> None:
        while True:
            self._woken.clear()
            with suppress(StorageError):
                async with self._turn_to_pick():
                    await self._pick()
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_INTERVAL):
                    await self._woken.wait()

    async def _pick(self) -> None:
        wholly, partly = self._host.routes()
        if wholly and (room := self._room()):
            picking = self._jobs.dequeue(wholly, room, self._outages.stale_after)
            if await self._deliver(picking) == room:
                self.wake()  # There may be more, and jobs may have ended meanwhile.
        if partly and (room := self._room()) and (mine := await self._own_among(partly, room)):
            picking = self._jobs.pick(mine, self._outages.stale_after)
            if await self._deliver(picking):
                self.wake()

    async def _own_among(self, routes: Collection[str], most: int) -> list[Job]:
        mine: list[Job] = []
        with self._outages.watching():
            async with aclosing(self._jobs.unattended(routes, self._outages.stale_after)) as jobs:
                async for job in jobs:
                    mine += [job] if self._host.may_drive(job.session_id, job.route) else []
                    if len(mine) == most:
                        break
        return [] if self._outages.under_way else mine

    async def _deliver(self, picking: Awaitable[list[Job]]) -> int:
        """Says how many jobs it got."""
        with self._outages.watching():
            picked = await picking
        if self._outages.under_way:
            # Living workers' jobs may have looked stale. Picking fences nobody, so theirs go on,
            # and the rest go stale and come again.
            return 0
        for job in picked:
            if job.holder not in self._in_hand:  # After a late heartbeat, its own job comes back.
                self._in_hand[job.holder], self._taking[job.holder] = job, asyncio.Event()
                self._deliveries.add(delivery := asyncio.create_task(self._see_through(job)))
                delivery.add_done_callback(self._deliveries.discard)
        return len(picked)

    async def _see_through(self, job: Job) -> None:
        """If this fails the job is left to go stale, and is then delivered again."""
        pause = FIRST_PAUSE
        try:
            while not await self._attempt(job, first=pause == FIRST_PAUSE):
                await asyncio.sleep(pause)
                pause = min(pause * 2, LONGEST_PAUSE)
        except AppClosed:
            pass
        except Exception as error:
            trace = not isinstance(error, StorageError)
            log.error("Could not take session %s: %s", job.session_id, error, exc_info=trace)
        finally:
            if not self._room():
                self.wake()
            del self._in_hand[job.holder]
            self._taking.pop(job.holder).set()

    async def _attempt(self, job: Job, *, first: bool) -> bool:
        """Says whether this worker is done with the job."""
        try:
            return await self._drive(job)
        except StorageError as error:
            if is_damage(error):
                if is_too_new(
                    error
                ):  # A newer worker will give it a job that this one cannot pick.
                    await self._jobs.discard(job)
                return True  # Otherwise the job goes stale, and comes again.
            if first:
                log.warning("Session %s is waiting for storage: %s", job.session_id, error)
            return False

    async def _drive(self, job: Job) -> bool:
        with suppress(SessionNotFound):
            lease = await self._host.lease_of(job.session_id)
            if lease.holder == job.holder:
                # Asked after the lease was read, so a worker that froze on its way here cannot take
                # the session from its successor: one of the two has moved.
                if not await self._jobs.is_mine(job):
                    return True
                await self._host.claim(job.session_id, "take", lease)
                self._taking[job.holder].set()
                return (await self._host.driven(job.session_id)).holder != job.holder
        await self._jobs.discard(job)
        return True

    async def _keep_beating(self) -> None:
        while True:
            await asyncio.sleep(self._timeout / BEATS_PER_TIMEOUT)
            if self._in_hand:
                with suppress(StorageError):
                    await self._beat()

    async def _beat(self) -> None:
        with self._outages.watching():
            await self._jobs.beat(list(self._in_hand.values()))
        self._outages.end()
