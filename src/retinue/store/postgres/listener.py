"""Sending NOTIFY, and hearing it on one connection that is opened again whenever it breaks."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress

from retinue.core.errors import StorageError
from retinue.store.postgres.address import CONNECT_TIMEOUT
from retinue.store.postgres.pool import Connection, Pool

log = logging.getLogger(__name__)

PROBE = "SELECT -- Retinue is listening."
PROBE_INTERVAL = 10.0
RETRY_PAUSE = 0.25


async def notify(pool: Pool, channel: str, payloads: list[str]) -> None:
    async with pool.connection() as connection:
        sql = "SELECT pg_notify($1, payload) FROM unnest($2::text[]) AS payload"
        await connection.execute(sql, channel, payloads)


async def listen(
    pool: Pool, channels: Mapping[str, Callable[[str], None]], connected: Callable[[], None]
) -> None:
    """Until cancelled. Whatever was sent before a call of `connected` may have been missed."""
    while True:
        try:
            async with pool.connection() as connection:
                await _listen(connection, channels, connected)
        except StorageError as error:
            log.debug("Not listening: %s", error)
        await asyncio.sleep(RETRY_PAUSE)


async def _listen(
    connection: Connection,
    channels: Mapping[str, Callable[[str], None]],
    connected: Callable[[], None],
) -> None:
    def heard(connection: object, pid: int, channel: str, payload: object) -> None:
        channels[channel](str(payload))

    lost = asyncio.Event()
    connection.add_termination_listener(lambda _: lost.set())
    try:
        for channel in channels:
            await connection.add_listener(channel, heard)
        connected()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(PROBE_INTERVAL):
                    await lost.wait()
                    return
            await connection.execute(PROBE, timeout=CONNECT_TIMEOUT)
    finally:
        if not lost.is_set():
            connection.terminate()  # It must not go back to the pool with its listeners.
