"""Indexes that few databases need. Each is made on first use, and filled in after the commits.

One holds a fold of each session's facts, and the position that it has reached. Triggers note which
sessions have moved and remove those that are deleted, so every process does both, whether or not
it knows of the index. The names of all their tables begin with `derived_`, and a copy of the
database leaves those out.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from sys import maxsize

from retinue.core.facts import Fact
from retinue.store import listing
from retinue.store.database import Conflict, Database, Statement
from retinue.store.facts import COLUMNS, Facts
from retinue.store.sessions import SessionRecord
from retinue.store.versions import READER

SESSIONS = 50  # in one transaction
FACTS = 1000  # likewise
OLDER = 1000  # sessions from before the index, which join the backlog together

_EXISTS = {
    "sqlite": "SELECT 1 FROM sqlite_master WHERE name = ?",
    "postgres": "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?",
}
_UNLESS_BEING_DELETED = {"sqlite": "", "postgres": "FOR SHARE"}


@dataclass
class Advance:
    """A session's facts from `start` to `end`. `fold` is what was stored for those before."""

    session: SessionRecord
    details: bytes | None
    start: int
    end: int
    fold: str | None
    facts: list[Fact] = field(default_factory=list)


class DerivedIndex:
    def __init__(self, db: Database, facts: Facts, table: str) -> None:
        self._db, self._facts, self._table = db, facts, table
        self._backlog, self._older = f"{table}_backlog", f"{table}_older"
        self._exists = False

    def schema(self) -> Sequence[str]:
        """What it has besides its folds."""
        return ()

    def erasure(self) -> str:
        """What else goes when the session `NEW.key` is deleted."""
        return ""

    async def exists(self) -> bool:
        if not self._exists:
            self._exists = bool(await self._db.read(_EXISTS[self._db.dialect], self._table))
        return self._exists

    async def create(self) -> None:
        if await self.exists():
            return
        # The update changes nothing. On PostgreSQL it locks the row, for `_leaving` to wait on.
        moved = f"""INSERT INTO {self._backlog} VALUES (NEW.key)
            ON CONFLICT (session) DO UPDATE SET session = excluded.session WHERE FALSE;"""
        deleted = f"""DELETE FROM {self._backlog} WHERE session = NEW.key; {self.erasure()}
            DELETE FROM {self._table} WHERE session = NEW.key;"""
        script = [
            f"CREATE TABLE IF NOT EXISTS {self._older} (one BIGINT PRIMARY KEY, below BIGINT)",
            f"INSERT INTO {self._older} VALUES (1, {maxsize})",
            f"CREATE TABLE {self._backlog} (session {self._key})",
            f"CREATE TABLE {self._table} (session {self._key}, reached BIGINT NOT NULL, fold TEXT)",
            *self.schema(),
            *self._trigger("created", "INSERT", moved),
            *self._trigger("moved", "UPDATE OF head", moved),
            *self._trigger("deleted", "UPDATE OF binding", deleted),  # Only deleting sets it.
        ]
        with suppress(Conflict):  # Another process has just made it.
            await self._db.write([Statement(sql) for sql in script])

    async def fold_of(self, key: int) -> tuple[int, str | None]:
        sql = f"SELECT reached, fold FROM {self._table} WHERE session = ?"
        rows = await self._db.read(sql, key) if await self.exists() else []
        return (rows[0][0], rows[0][1]) if rows else (0, None)

    async def lacks_older(self) -> bool:
        """Whether some sessions from before the index have yet to join the backlog."""
        return bool(await self._db.read(f"SELECT 1 FROM {self._older} WHERE below > 0"))

    async def add_older(self) -> None:
        """The newest of those join it."""
        [(below,)] = await self._db.read(f"SELECT below FROM {self._older}")
        sql = f"SELECT key FROM sessions WHERE key < ? ORDER BY key DESC LIMIT 1 OFFSET {OLDER}"
        start = next((key for (key,) in await self._db.read(sql, below)), 0)
        moving = Statement(f"UPDATE {self._older} SET below = ? WHERE below > ?", (start, start))
        await self._db.write([moving, self._joining(start, below)])

    async def add(self, key: int) -> None:
        await self._db.write([self._joining(key, key + 1)])

    async def backlog(self, below: int) -> list[int]:
        """The keys of some sessions that have moved, newest first."""
        sql = f"SELECT session FROM {self._backlog} WHERE session < ? ORDER BY session DESC LIMIT ?"
        return [key for (key,) in await self._db.read(sql, below, SESSIONS)]

    async def read(self, keys: Sequence[int]) -> list[Advance]:
        """What is new in the first of these sessions, and in as many more as make one batch."""
        sql = f"""SELECT session, reached, fold FROM {self._table}
            WHERE session IN ({", ".join("?" * len(keys))})"""
        stored = {key: (reached, fold) for key, reached, fold in await self._db.read(sql, *keys)}
        advances, room = list[Advance](), FACTS
        for session, details in await listing.sessions_with(self._db, keys):
            start, fold = stored.get(session.key, (0, None))
            end = min(session.checkpoint.head, start + room)
            if room and start < end and not session.is_too_new:
                advances.append(Advance(session, details, start, end, fold))
                room -= end - start
        if advances:
            await self._read_facts(advances)
        return advances

    async def write(
        self, folds: Sequence[tuple[Advance, str]], also: Sequence[Statement] = ()
    ) -> None:
        """Raises `Conflict` if another process came first, or a session has been deleted."""
        lock = f"UPDATE {self._backlog} SET session = session WHERE session = ?"
        save = f"""INSERT INTO {self._table} (session, reached, fold) VALUES (?, ?, ?)
            ON CONFLICT (session) DO UPDATE SET reached = excluded.reached, fold = excluded.fold
            WHERE {self._table}.reached = ?"""
        await self._db.write(
            [
                *(Statement(lock, (x.session.key,), guard=True) for x, _ in folds),
                *(Statement(save, (x.session.key, x.end, to, x.start), True) for x, to in folds),
                *also,
                *(self._leaving(x.session.key, x.end) for x, _ in folds),
            ]
        )

    async def pass_over(self, keys: Sequence[int]) -> None:
        """For sessions of which `read` has nothing."""
        sql = f"""DELETE FROM {self._backlog} WHERE session = ? AND EXISTS (
            SELECT 1 FROM sessions WHERE key = ? AND (reader > {READER} OR phase = 'deleted'
            OR head = (SELECT reached FROM {self._table} WHERE session = key)))"""
        lock = f"UPDATE {self._backlog} SET session = session WHERE session = ?"
        locks = [Statement(lock, (key,)) for key in keys]
        await self._db.write([*locks, *(Statement(sql, (key, key)) for key in keys)])

    @property
    def _key(self) -> str:
        return f"{'INTEGER' if self._db.dialect == 'sqlite' else 'BIGINT'} PRIMARY KEY"

    def _trigger(self, name: str, event: str, body: str) -> list[str]:
        name = f"{self._table}_{name}"
        head = f"CREATE TRIGGER {name} AFTER {event} ON sessions FOR EACH ROW"
        if self._db.dialect == "sqlite":
            return [f"{head} BEGIN {body} END"]
        function = f"""CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {body} RETURN NULL; END $$"""
        return [function, f"{head} EXECUTE FUNCTION {name}()"]

    def _joining(self, start: int, below: int) -> Statement:
        sql = f"""INSERT INTO {self._backlog} SELECT key FROM sessions
            WHERE key >= ? AND key < ? AND phase != 'deleted'
            {_UNLESS_BEING_DELETED[self._db.dialect]} ON CONFLICT DO NOTHING"""
        return Statement(sql, (start, below))

    def _leaving(self, key: int, reached: int) -> Statement:
        sql = f"""DELETE FROM {self._backlog}
            WHERE session = ? AND (SELECT head FROM sessions WHERE key = ?) = ?"""
        return Statement(sql, (key, key, reached))

    async def _read_facts(self, advances: Sequence[Advance]) -> None:
        """One that is damaged is left out."""
        sql = f"""{listing.with_wanted(["whose", "low", "high"], len(advances))}
            SELECT session, {COLUMNS} FROM wanted CROSS JOIN facts
            WHERE session = whose AND position BETWEEN low AND high ORDER BY session, position"""
        bounds = [n for x in advances for n in (x.session.key, x.start + 1, x.end)]
        by_key = {x.session.key: x for x in advances}
        for key, *row in await self._db.read(sql, *bounds):
            advance = by_key[key]
            if fact := await self._facts.readable(advance.session.checkpoint.session_id, row):
                advance.facts.append(fact)
