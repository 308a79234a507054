"""PgQueuer's queue, with one job for each session that is held.

A job is enqueued by the commit that names it as the session's holder, and completed by the commit
that lets the session go. Both are guarded by the epoch, so a fenced driver cannot complete a job
under its successor. That is why this uses PgQueuer's queries and not its `QueueManager`, which
completes a job whenever a handler returns.

A job's entrypoint is its route and the reader that its session needs, so no older worker picks it.
A tab parts the two, since no id holds one.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import asynccontextmanager
from datetime import timedelta
from importlib.metadata import version
from uuid import uuid4

import pgqueuer
from msgspec import Struct
from pgqueuer.adapters.persistence import qb
from pgqueuer.domain.settings import DBSettings
from pgqueuer.domain.types import JobId, QueueEntrypoint, QueueManagerId
from pgqueuer.queries import EntrypointExecutionParameter, Queries

from retinue.store.database import Row, Statement
from retinue.store.postgres.database import Postgres
from retinue.store.postgres.pool import Connection, Pool, exclusively
from retinue.store.versions import FIRST_READER, READER

CHANNEL = "retinue_jobs"
PAGE = 100
KEEP_LOG = timedelta(hours=1)

# Built without reading PGQUEUER_* variables, which are for the application's own queues.
_SETTINGS = DBSettings.model_construct(prefix="", channel=CHANNEL)
_VERSION = version("pgqueuer")
_SCHEMA = qb.QueryBuilderEnvironment(_SETTINGS)
_QUEUE = qb.QueryQueueBuilder(_SETTINGS)
_SCHEDULES = qb.QuerySchedulerBuilder(_SETTINGS)

# Tenants take turns. A route's queue is served in rounds, and a job's priority is minus its round:
# the one after its tenant's last, or after the round now being served if its tenant has none.
_TENANT = "(headers ->> 'tenant')"
_QUEUED = "FROM pgqueuer WHERE status = 'queued' AND entrypoint = $1"
_ENQUEUE = f"""INSERT INTO pgqueuer (entrypoint, payload, headers, status, priority)
    VALUES ($1, $2, jsonb_build_object('tenant', $3::text), 'queued', coalesce(
        (SELECT priority {_QUEUED} AND {_TENANT} = $3 ORDER BY priority LIMIT 1),
        (SELECT priority {_QUEUED} ORDER BY priority DESC LIMIT 1),
        1) - 1)"""

# PgQueuer announces every change to its table, heartbeats included. Each announcement wakes every
# process, and commits under a lock that they all share, so only new jobs are announced here.
_ADAPT = f"""CREATE INDEX IF NOT EXISTS jobs_by_payload ON pgqueuer (payload);
    CREATE INDEX IF NOT EXISTS jobs_by_tenant ON pgqueuer (entrypoint, {_TENANT}, priority)
    WHERE status = 'queued';
    DROP TRIGGER IF EXISTS {_SETTINGS.trigger} ON pgqueuer;
    CREATE TRIGGER {_SETTINGS.trigger} AFTER INSERT ON pgqueuer
    EXECUTE FUNCTION {_SETTINGS.function}()"""
_JOBS = "SELECT id, entrypoint, payload FROM pgqueuer"
_UNATTENDED = "(status = 'queued' OR heartbeat < now() - ?::interval)"
_JOBLESS = """SELECT id, holder FROM sessions WHERE wake_at <= ? AND NOT EXISTS
    (SELECT FROM pgqueuer WHERE payload = convert_to(holder || ' ' || sessions.id, 'UTF8'))
    ORDER BY wake_at"""
_PICK = """UPDATE pgqueuer SET status = 'picked', updated = now(), heartbeat = now(),
    queue_manager_id = $1 WHERE id IN (SELECT id FROM pgqueuer WHERE id = ANY($2)
    AND (status = 'queued' OR heartbeat < now() - $3::interval) FOR UPDATE SKIP LOCKED)
    RETURNING id, entrypoint, payload"""
_RELEASE = """UPDATE pgqueuer SET status = 'queued', updated = now(), queue_manager_id = NULL
    WHERE queue_manager_id = $1"""


class Job(Struct, frozen=True):
    """`holder` is the name that the session's record knows the job by."""

    id: int
    route: str
    holder: str
    session_id: str


def enqueuing(tenant: str, route: str, reader: int, holder: str, session_id: str) -> Statement:
    return Statement(_ENQUEUE, (f"{route}\t{reader}", _payload(holder, session_id), tenant))


def completion(job: Job) -> Statement:
    """PgQueuer's own query would also log it, at several times the cost. The facts say more."""
    return Statement("DELETE FROM pgqueuer WHERE id = ?", (job.id,))


class Jobs:
    """Picking and heartbeats have a connection of their own, so no burst of commits delays them."""

    def __init__(self, db: Postgres, heartbeat_timeout: float) -> None:
        self._db = db
        self._own = Pool(db.pool.url, 1, heartbeat_timeout)
        self._timeout = timedelta(seconds=heartbeat_timeout)
        self._worker = QueueManagerId(uuid4())

    async def install(self) -> None:
        async with self._db.pool.connection() as connection:
            async with exclusively(connection):
                installed = await connection.fetchval("SELECT queue_version FROM installation")
                if installed is None:
                    await _queries(connection).install()
                    return await _finish_installing(connection)
                if await connection.fetchval("SELECT to_regclass('jobs_by_tenant') IS NULL"):
                    await connection.execute(_ADAPT)
            if _release_of(installed) < _release_of(_VERSION):
                await _queries(connection).upgrade()  # It has a lock, and needs no transaction.
                await _finish_installing(connection)
        return None

    async def close(self) -> None:
        await self._own.close()

    async def dequeue(self, routes: Collection[str], most: int, stale_after: float) -> list[Job]:
        """The jobs whose turn it is, of those that are queued or whose worker has fallen silent."""
        unlimited = {name: EntrypointExecutionParameter(0) for name in _entrypoints(routes)}
        async with self._queue() as queue:
            jobs = await queue.dequeue(
                most, unlimited, self._worker, None, timedelta(seconds=stale_after)
            )
        return [_job(job.id, job.entrypoint, job.payload or b"") for job in jobs]

    async def unattended(self, routes: Collection[str], stale_after: float) -> AsyncGenerator[Job]:
        """What `dequeue` would choose from, for a process that may drive only some of it."""
        sql = f"""{_JOBS} WHERE entrypoint = ANY(?) AND {_UNATTENDED} AND id > ?
            ORDER BY id LIMIT {PAGE}"""
        after: int | None = 0
        names = _entrypoints(routes)
        while after is not None:
            rows = await self._db.read(sql, names, timedelta(seconds=stale_after), after)
            for row in rows:
                yield _job(*row)
            after = rows[-1][0] if len(rows) == PAGE else None

    async def named(self, holder: str, session_id: str) -> Job | None:
        rows = await self._db.read(f"{_JOBS} WHERE payload = ?", _payload(holder, session_id))
        return _job(*rows[0]) if rows else None

    async def pick(self, jobs: Collection[Job], stale_after: float) -> list[Job]:
        """Those of the jobs that no other worker has picked in the meantime."""
        ids, timeout = [job.id for job in jobs], timedelta(seconds=stale_after)
        async with self._own.connection() as connection:
            return [_job(*row) for row in await connection.fetch(_PICK, self._worker, ids, timeout)]

    async def beat(self, jobs: Collection[Job]) -> None:
        async with self._queue() as queue:
            await queue.update_heartbeat([JobId(job.id) for job in jobs])

    async def discard(self, job: Job) -> None:
        """If its session still needs a driver, a reconciler will find it without a job."""
        await self._db.write([completion(job)])

    async def release(self) -> None:
        """Put back whatever this process has picked, so that nobody waits for it to go stale."""
        async with self._own.connection() as connection:
            await connection.execute(_RELEASE, self._worker)

    async def is_mine(self, job: Job) -> bool:
        sql = "SELECT FROM pgqueuer WHERE id = ? AND queue_manager_id = ?"
        return bool(await self._db.read(sql, job.id, self._worker))

    async def is_attended(self, holder: str, session_id: str) -> bool:
        sql = f"SELECT FROM pgqueuer WHERE payload = ? AND NOT {_UNATTENDED}"
        return bool(await self._db.read(sql, _payload(holder, session_id), self._timeout))

    async def jobless(self, now: float) -> list[Row]:
        """Sessions that are due and have no job, each with the holder that its record names."""
        return await self._db.read(_JOBLESS, now)

    async def trim_log(self) -> None:
        sql = "DELETE FROM pgqueuer_log WHERE created < now() - ?::interval"
        await self._db.write([Statement(sql, (KEEP_LOG,))])

    @asynccontextmanager
    async def _queue(self) -> AsyncIterator[Queries]:
        async with self._own.connection() as connection:
            yield _queries(connection)


def _queries(connection: Connection) -> Queries:
    return Queries(pgqueuer.AsyncpgDriver(connection), _SCHEMA, _QUEUE, _SCHEDULES)


async def _finish_installing(connection: Connection) -> None:
    await connection.execute(_ADAPT)
    await connection.execute("UPDATE installation SET queue_version = $1", _VERSION)


def _release_of(name: str) -> list[int]:
    return [int(number) for number in name.split(".")[:2]]


def _entrypoints(routes: Collection[str]) -> list[QueueEntrypoint]:
    """Those that this process can read. A job from format 4 has only its route."""
    endings = ["", *(f"\t{reader}" for reader in range(FIRST_READER, READER + 1))]
    return [QueueEntrypoint(route + ending) for route in routes for ending in endings]


def _payload(holder: str, session_id: str) -> bytes:
    return f"{holder} {session_id}".encode()


def _job(id: int, entrypoint: str, payload: bytes) -> Job:
    holder, _, session_id = payload.decode().partition(" ")
    return Job(id, entrypoint.partition("\t")[0], holder, session_id)
