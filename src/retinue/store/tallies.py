"""Sums over sessions, by the hour, and which sessions have failed, are awaiting or are closed.

An hour's sums name no session, and so outlast those that they count.
"""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields
from typing import Literal

from retinue.store.database import Database, Statement
from retinue.store.derived import DerivedIndex
from retinue.store.facts import Facts
from retinue.store.listing import Criterion
from retinue.store.sessions import SessionRecord
from retinue.views.tally import Bucket, Sums

_SUMS = [each.name for each in fields(Sums)]
_COLUMNS = ", ".join(
    f"{each.name} {'BIGINT' if each.type is int else 'DOUBLE PRECISION'}" for each in fields(Sums)
)
_ADD = f"""INSERT INTO derived_hours VALUES (?, ?, ?, ?, {", ".join("?" * len(_SUMS))})
    ON CONFLICT (tenant, hour, expert, model) DO UPDATE
    SET {", ".join(f"{name} = derived_hours.{name} + excluded.{name}" for name in _SUMS)}"""


class Tallies(DerivedIndex):
    def __init__(self, db: Database, facts: Facts) -> None:
        super().__init__(db, facts, "derived_tallies")

    def schema(self) -> Sequence[str]:
        return [
            f"""CREATE TABLE derived_hours (tenant TEXT, hour BIGINT, expert TEXT, model TEXT,
                {_COLUMNS}, PRIMARY KEY (tenant, hour, expert, model))""",
            f"CREATE TABLE derived_endings (session {self._key}, owner TEXT, ending TEXT)",
            "CREATE INDEX derived_endings_in_order ON derived_endings (owner, ending, session)",
        ]

    def erasure(self) -> str:
        return "DELETE FROM derived_endings WHERE session = NEW.key;"

    def additions(self, sums: Mapping[tuple[str, Bucket], Sums]) -> list[Statement]:
        """By tenant. They are in order, so that two transactions cannot wait for each other."""
        return [
            Statement(_ADD, (tenant, x.hour, _text(x.expert), _text(x.model), *astuple(more)))
            for (tenant, x), more in sorted(sums.items())
        ]

    def ending(self, session: SessionRecord, has_failed: bool) -> Statement:
        is_by_phase = session.phase in ("awaiting", "closed")
        if not (is_by_phase or has_failed):
            return Statement("DELETE FROM derived_endings WHERE session = ?", (session.key,))
        sql = """INSERT INTO derived_endings VALUES (?, ?, ?)
            ON CONFLICT (session) DO UPDATE SET ending = excluded.ending"""
        ending = session.phase if is_by_phase else "failed"
        return Statement(sql, (session.key, session.tenant, ending))

    def ended(self, tenant: str, ending: str) -> Criterion:
        condition = "owner = ? AND ending = ?"
        return Criterion("derived_endings", "session", condition, [(tenant, ending)])

    async def sums(
        self, tenant: str, first_hour: int, hours: int, by: Literal["expert", "model"]
    ) -> list[tuple[int, str, Sums]]:
        """For each period of so many hours, by its number, and for each expert or model."""
        sql = f"""SELECT (hour - ?) / ?, {by}, {", ".join(f"sum({name})" for name in _SUMS)}
            FROM derived_hours WHERE tenant = ? AND hour >= ? GROUP BY 1, 2"""
        rows = await self._db.read(sql, first_hour, hours, tenant, first_hour)
        return [(period, name, Sums(*sums)) for period, name, *sums in rows]


def _text(name: str) -> str:
    """PostgreSQL's text holds no NUL, and its keys are short."""
    return name[:200].replace("\0", "\ufffd")
