"""Reads and transactions on a small pool, however many sessions there are."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Literal

import asyncpg

from retinue.core.errors import InvalidInput, StorageError
from retinue.store.database import Conflict, Row, Statement
from retinue.store.postgres.dialect import numbered
from retinue.store.postgres.pool import Connection, Pool
from retinue.store.postgres.rates import SharedRates
from retinue.store.rates import Rates

POOL_SIZE = 8


class Postgres:
    dialect: Literal["sqlite", "postgres"] = "postgres"

    def __init__(self, url: str, patience: float) -> None:
        self.pool = Pool(url, POOL_SIZE, patience)
        self.rates: Rates = SharedRates(self.pool)

    async def read(self, sql: str, *parameters: object) -> list[Row]:
        with suppress(StorageError):  # A connection is found broken only by using it.
            return await self._read(sql, parameters)
        return await self._read(sql, parameters)

    async def write(self, statements: Sequence[Statement]) -> None:
        async with self.pool.connection() as connection:
            try:
                async with connection.transaction():
                    await _run(connection, statements)
            except asyncpg.IntegrityConstraintViolationError as error:
                raise Conflict(str(error)) from error
            except asyncpg.CharacterNotInRepertoireError as error:
                raise InvalidInput("A name or an id cannot hold a NUL character.") from error

    async def scrub(self, now: float) -> bool:
        """Dead rows and the log are the server's to reuse, and no query or dump shows them."""
        return True

    async def close(self) -> None:
        await self.pool.close()

    async def _read(self, sql: str, parameters: Sequence[object]) -> list[Row]:
        async with self.pool.connection() as connection:
            try:
                return [tuple(row) for row in await connection.fetch(numbered(sql), *parameters)]
            except asyncpg.CharacterNotInRepertoireError:
                return []  # No stored text holds a NUL, so nothing matches one.


async def _run(connection: Connection, statements: Sequence[Statement]) -> None:
    """Neighbours with the same SQL share a round trip, unless they are guards."""
    for (sql, guard), alike in groupby(statements, lambda each: (numbered(each.sql), each.guard)):
        rows = [statement.parameters for statement in alike]
        if not guard:
            await connection.executemany(sql, rows)
            continue
        for parameters in rows:
            if (await connection.execute(sql, *parameters)).endswith(" 0"):
                raise Conflict
