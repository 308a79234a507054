"""`model_ledgers` and `model_queue`: what is used of a provider's limits, and who waits for it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from retinue.store.database import Database, Statement

RunKey = tuple[str, str]
"""A session's id, and a run's."""


class Waiter(NamedTuple):
    """A run's place in a model's queue. Waiters sort in the order in which they are served.

    A tenant has one waiter in each `round`. `holder` is the process that will wake the run.
    Without one the run holds nobody up, but has its place again if it comes back.
    """

    round: int
    since: float
    session_id: str
    run_id: str
    model: str
    tenant: str
    tokens: int
    holder: str | None

    @property
    def run(self) -> RunKey:
        return self.session_id, self.run_id


_COLUMNS = ", ".join(Waiter._fields)
_SELECT = f"SELECT {_COLUMNS} FROM model_queue WHERE provider = ?"
_OF_RUN = "provider = ? AND session_id = ? AND run_id = ?"


class ModelQueue:
    """One provider's rows. Read the ledger first: its version vouches for later reads."""

    def __init__(self, db: Database, provider: str) -> None:
        self._db = db
        self._provider = provider

    async def ledger(self) -> tuple[int, bytes | None]:
        sql = "SELECT version, ledger FROM model_ledgers WHERE provider = ?"
        rows = await self._db.read(sql, self._provider)
        return (rows[0][0], rows[0][1]) if rows else (0, None)

    async def front(self, model: str, most: int) -> list[Waiter]:
        sql = f"{_SELECT} AND model = ? AND holder IS NOT NULL ORDER BY round, since LIMIT ?"
        return [Waiter(*row) for row in await self._db.read(sql, self._provider, model, most)]

    async def of_sessions(self, session_ids: Collection[str]) -> list[Waiter]:
        sql = f"{_SELECT} AND session_id IN ({', '.join('?' * len(session_ids))})"
        return [Waiter(*row) for row in await self._db.read(sql, self._provider, *session_ids)]

    async def last_round(self, model: str, tenant: str) -> int:
        sql = (
            "SELECT round FROM model_queue WHERE provider = ? AND tenant = ? AND model = ? "
            "ORDER BY round DESC LIMIT 1"
        )
        rows = await self._db.read(sql, self._provider, tenant, model)
        return rows[0][0] if rows else 0

    async def write(self, version: int, ledger: bytes, changes: Sequence[Statement]) -> None:
        """Raises `Conflict` if the ledger is no longer at that version."""
        sql = (
            "INSERT INTO model_ledgers (provider, version, ledger) VALUES (?, ?, ?) "
            "ON CONFLICT (provider) DO UPDATE SET version = excluded.version, "
            "ledger = excluded.ledger WHERE model_ledgers.version = ?"
        )
        swap = Statement(sql, (self._provider, version + 1, ledger, version), guard=True)
        await self._db.write([swap, *changes])

    def insertion(self, waiter: Waiter, expires_at: float) -> Statement:
        marks = ", ".join("?" * len(waiter))
        sql = f"INSERT INTO model_queue (provider, expires_at, {_COLUMNS}) VALUES (?, ?, {marks})"
        return Statement(sql, (self._provider, expires_at, *waiter))

    def removal(self, run: RunKey) -> Statement:
        return Statement(f"DELETE FROM model_queue WHERE {_OF_RUN}", (self._provider, *run))

    def setting_aside(self, run: RunKey, holder: str) -> Statement:
        sql = f"UPDATE model_queue SET holder = NULL WHERE {_OF_RUN} AND holder = ?"
        return Statement(sql, (self._provider, *run, holder))

    def adoption(self, silent: str, holder: str) -> Statement:
        sql = "UPDATE model_queue SET holder = ? WHERE provider = ? AND holder = ?"
        return Statement(sql, (holder, self._provider, silent))

    def expiry(self, now: float) -> Statement:
        sql = "DELETE FROM model_queue WHERE provider = ? AND expires_at < ?"
        return Statement(sql, (self._provider, now))
