"""Requests that all servers count together, in a table that is never written to the log."""

from hashlib import sha256
from math import inf
from time import monotonic

from retinue.store.postgres.pool import Pool, exclusively

TEND_INTERVAL = 600.0

_CREATE = """CREATE UNLOGGED TABLE IF NOT EXISTS request_rates
    (key_id TEXT PRIMARY KEY, paid_until DOUBLE PRECISION NOT NULL)"""
_NOW = "date_part('epoch', statement_timestamp())"
_BOOK = f"""INSERT INTO request_rates AS old VALUES ($1, {_NOW} + $2) ON CONFLICT (key_id)
    DO UPDATE SET paid_until = greatest(old.paid_until, {_NOW}) + $2
    WHERE greatest(old.paid_until - {_NOW}, 0) + $2 <= $3 RETURNING TRUE"""
_TRIM = f"""DELETE FROM request_rates WHERE key_id IN
    (SELECT key_id FROM request_rates WHERE paid_until < {_NOW} FOR UPDATE SKIP LOCKED)"""
_BOOKED = f"SELECT paid_until - {_NOW} FROM request_rates WHERE key_id = $1"


class SharedRates:
    """It goes by the database's clock. A crash or a failover starts every count afresh."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._tended_at = -inf

    async def book(self, key_id: str, seconds: float, ahead: float) -> float | None:
        key_id = sha256(key_id.encode(errors="replace")).hexdigest()  # It may be a user's name.
        async with self._pool.connection() as connection:
            if is_due := monotonic() > self._tended_at + TEND_INTERVAL:
                async with exclusively(connection):
                    await connection.execute(_CREATE)
                    await connection.execute(_TRIM)
            wait = None
            if not await connection.fetchval(_BOOK, key_id, seconds, ahead):
                wait = (await connection.fetchval(_BOOKED, key_id) or 0) + seconds - ahead
        if is_due:
            self._tended_at = monotonic()
        return wait
