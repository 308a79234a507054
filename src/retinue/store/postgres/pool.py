"""Connections to PostgreSQL, and what their failures mean."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, cast

import asyncpg

from retinue.core.errors import StorageError
from retinue.store.database import app_closed
from retinue.store.forks import Origin
from retinue.store.postgres.address import pooling_of
from retinue.store.postgres.hosts import Hosts
from retinue.store.sqlite_file import APPLICATION_ID

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

SCHEMA = "retinue"
STATEMENT_TIMEOUT = 60.0

_NotPrimary = asyncpg.TargetServerAttributeNotMatched
_SIGNS_OF_POOLING = (asyncpg.DuplicatePreparedStatementError, asyncpg.InvalidSQLStatementNameError)
_FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)


class Pool:
    """At most `size` connections, each opened when it is first needed and again if it breaks.

    The server ends a transaction that has been silent for `patience` seconds, so a frozen process
    keeps its row locks no longer than it keeps its sessions.

    Behind a pooler in transaction mode nothing lasts from one transaction to the next, so each use
    of a connection is one transaction, which makes its own settings and names no statement.
    """

    def __init__(self, url: str, size: int, patience: float) -> None:
        self.url = url
        self.patience = patience
        self.pooling = pooling_of(url)
        self._origin = Origin()
        self._closed = False
        self._pool = asyncpg.create_pool(
            connect=Hosts(url).connect,
            min_size=0,
            max_size=size,
            init=self._prepare,
            reset=_keep,
            command_timeout=STATEMENT_TIMEOUT,
            statement_cache_size=0 if self.pooling.by_transaction else 100,
        )

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """A failure of the database or the network leaves the block as a `StorageError`."""
        self._check_open()
        try:
            pool = await self._pool
            async with pool.acquire() as connection:
                try:
                    if self.pooling.by_transaction:
                        async with self._transaction(cast(Connection, connection)):
                            yield cast(Connection, connection)
                    else:
                        yield cast(Connection, connection)
                except TimeoutError:
                    with suppress(asyncpg.InterfaceError):
                        connection.terminate()  # Giving it back would wait on the silent server.
                    raise
                except asyncpg.ReadOnlySQLTransactionError:
                    await pool.expire_connections()  # By now another host may be the primary.
                    raise
        except _FAILURES as error:
            self._check_open()
            raise _explain(error) from error

    async def close(self) -> None:
        if self._origin.is_here:  # In a fork, it would end the parent's connections.
            self._closed = True
            (await self._pool).terminate()

    def _check_open(self) -> None:
        self._origin.check()
        if self._closed:
            raise app_closed()

    @asynccontextmanager
    async def _transaction(self, connection: Connection) -> AsyncIterator[None]:
        async with connection.transaction(isolation="read_committed"):
            try:
                await connection.execute(self._settings("SET LOCAL"))
                yield
            except TimeoutError:
                connection.terminate()  # Rolling back would wait on the silent server.
                raise

    def _settings(self, verb: str) -> str:
        # These are not startup parameters, because poolers refuse those.
        return f"""{verb} search_path = {SCHEMA}; {verb} jit = off;
            {verb} default_transaction_isolation = 'read committed';
            {verb} idle_in_transaction_session_timeout = {min(self.patience, 3600) * 1000:.0f}"""

    async def _prepare(self, connection: Connection) -> None:
        if not self.pooling.by_transaction:
            await connection.execute(self._settings("SET"))
        # A sum of integers is an integer, as in SQLite.
        await connection.set_type_codec(
            "numeric", schema="pg_catalog", encoder=str, decoder=_number, format="text"
        )


@asynccontextmanager
async def exclusively(connection: Connection) -> AsyncIterator[None]:
    """A transaction that processes which start together take turns at."""
    async with connection.transaction():
        await connection.execute(f"SELECT pg_advisory_xact_lock({APPLICATION_ID})")
        yield


async def _keep(connection: Connection) -> None:
    """The default reset would cost a round trip for each use, and undo `_prepare`."""


def _number(text: str) -> float:
    return float(text) if "." in text else int(text)


def _explain(error: Exception) -> StorageError:
    """The URL may hold a password, so no message repeats it."""
    if isinstance(error, asyncpg.DiskFullError):
        message = "PostgreSQL's disk is full. Make room, and work will go on."
        return StorageError(message, code="storage_full")
    if isinstance(error, asyncpg.ReadOnlySQLTransactionError | _NotPrimary):
        return StorageError(
            "PostgreSQL takes no writes: the server is a standby, or read-only. Work will go on "
            "once a host in the database URL is the primary."
        )
    if isinstance(error, _SIGNS_OF_POOLING):
        return StorageError(
            f"Cannot use PostgreSQL: {str(error).splitlines()[0]}. If the database URL leads to a "
            "pooler in transaction mode, add pool_mode=transaction to it."
        )
    if isinstance(error, ssl.SSLCertVerificationError):
        return StorageError(
            f"Cannot trust PostgreSQL's certificate: {error.verify_message.rstrip('.')}. Name its "
            "authority's file in the database URL, as sslrootcert. It is checked under "
            "channel_binding=require too."
        )
    cause = (str(error) or type(error).__name__).splitlines()[0].rstrip(".")
    return StorageError(f"Cannot use PostgreSQL: {cause}. Check the server, and the database URL.")
