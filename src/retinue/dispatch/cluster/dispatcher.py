"""Among many machines, a runnable session is held by a job, and driven by whoever has the job."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from math import inf

from retinue.core.binding import Lease
from retinue.core.errors import StorageError
from retinue.dispatch.cluster import broadcast
from retinue.dispatch.cluster.worker import Worker
from retinue.dispatch.dispatcher import DispatchHost
from retinue.dispatch.notices import Notice
from retinue.dispatch.supervision import supervise
from retinue.dispatch.sweeping import sweep
from retinue.store.database import Statement
from retinue.store.ids import new_id
from retinue.store.postgres import jobs
from retinue.store.postgres.database import Postgres
from retinue.store.postgres.listener import listen
from retinue.store.postgres.pool import Pool

POLL_INTERVAL = 0.25
TRIM_INTERVAL = 60.0
FAREWELL_TIMEOUT = 2.0


class Cluster:
    def __init__(self, db: Postgres, heartbeat_timeout: float, concurrency: int) -> None:
        self._timeout = heartbeat_timeout
        self._concurrency = concurrency
        self._jobs = jobs.Jobs(db, heartbeat_timeout)
        self._broadcast = broadcast.Broadcast(db.pool)
        listen_at = db.pool.pooling.listen
        self._listening = Pool(listen_at, 1, heartbeat_timeout) if listen_at else None
        self._drives = False
        self._trimmed_at = -inf

    async def start(self, host: DispatchHost, *, drives: bool) -> None:
        await self._jobs.install()
        self._host, self._drives = host, drives
        self._worker = Worker(host, self._jobs, self._timeout, self._concurrency)

    async def run(self) -> None:
        channels = {broadcast.CHANNEL: lambda text: self._broadcast.receive(text, self._host.hear)}
        async with asyncio.TaskGroup() as tasks:
            if self._drives:
                channels[jobs.CHANNEL] = lambda _: self._worker.wake()
                tasks.create_task(self._worker.run())
            listener: Callable[[], Awaitable[None]] = self._poll
            if self._listening is not None:
                listener = partial(listen, self._listening, channels, self._listening_again)
            tasks.create_task(supervise("sender of notices", self._broadcast.run))
            tasks.create_task(supervise("listener", listener))

    async def close(self) -> None:
        with suppress(StorageError, TimeoutError):
            async with asyncio.timeout(FAREWELL_TIMEOUT):
                await self._broadcast.flush()
                if self._drives:
                    await self._jobs.release()
        if self._listening is not None:
            await self._listening.close()
        await self._jobs.close()

    def holder_for(self, held: Lease) -> str | None:
        return held.holder if self._worker.job_named(held.holder) else None

    def reserve(self, session_id: str, tenant: str, *, at_once: bool) -> bool:
        return True  # The worker had room when it picked the job.

    def release(self, session_id: str) -> None:
        """The room is free once the worker is done with the job."""

    def is_full(self) -> bool:
        return self._worker.is_full()

    async def is_crowded(self) -> bool:
        return await self._worker.is_crowded()

    def hand_on(
        self, session_id: str, tenant: str, route: str, reader: int, held: Lease, *, runnable: bool
    ) -> tuple[str | None, Sequence[Statement]]:
        job = self._worker.job_named(held.holder)
        finished = [jobs.completion(job)] if job else []
        if not runnable:
            return None, finished
        holder = new_id("job", 16)
        return holder, [*finished, jobs.enqueuing(tenant, route, reader, holder, session_id)]

    async def is_alive(self, session_id: str, holder: str) -> bool:
        return await self._jobs.is_attended(holder, session_id)

    async def dispatch(self, session_id: str) -> None:
        if not self._drives:
            return
        await self._free(session_id, None)
        if holder := (await self._host.lease_of(session_id)).holder:
            await self._worker.fetch(holder, session_id)

    def look_for_work(self) -> None:
        self._worker.wake()

    def expect_work(self, session_id: str, tenant: str) -> None:
        self._worker.wake()

    async def reconcile(self, now: float) -> None:
        """A session is due without a job when a deadline has come, or when its job was lost."""
        jobless = await self._jobs.jobless(now)
        await sweep(
            self._free(id, holder) for id, holder in jobless if not self._host.is_damaged(id)
        )
        if now > self._trimmed_at + TRIM_INTERVAL:
            self._trimmed_at = now
            await self._jobs.trim_log()

    def tell(self, notice: Notice) -> None:
        self._broadcast.tell(notice)

    async def _free(self, session_id: str, holder: str | None) -> None:
        lease = await self._host.lease_of(session_id)
        if lease.holder == holder:
            await self._host.claim(session_id, "free", lease)

    async def _poll(self) -> None:
        """Where there is nothing to listen on."""
        while True:
            self._listening_again()
            await asyncio.sleep(POLL_INTERVAL)

    def _listening_again(self) -> None:
        self._host.nudge()
        self._worker.wake()
