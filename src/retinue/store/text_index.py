"""The full-text index: FTS5 on SQLite, and GIN on PostgreSQL.

A session's fold is its words, with spaces between them. They are split and folded before they get
here, so the two engines find the same.
"""

import time
from collections.abc import Sequence

from retinue.store.database import Database, Statement
from retinue.store.derived import DerivedIndex
from retinue.store.facts import Facts
from retinue.store.listing import Criterion

PAGES_AT_A_TIME = 200  # of a merge, so that no commit waits long for it
QUICK_MERGE = 1.0  # seconds, which need no rest
REST_PER_MERGE = 20  # times as long as it took beyond that

_FTS = "derived_words_fts"
_ADD = f"INSERT INTO {_FTS} (rowid, words) VALUES (NEW.session, NEW.fold);"
_REMOVE = f"INSERT INTO {_FTS} ({_FTS}, rowid, words) VALUES ('delete', OLD.session, OLD.fold);"
_SCHEMA = {
    "sqlite": [
        f"""CREATE VIRTUAL TABLE {_FTS}
            USING fts5(words, content='', detail=none, columnsize=0, tokenize=ascii)""",
        "CREATE TABLE derived_words_unmerged (deletions INTEGER NOT NULL)",
        "INSERT INTO derived_words_unmerged VALUES (0)",
        f"CREATE TRIGGER {_FTS}_added AFTER INSERT ON derived_words BEGIN {_ADD} END",
        f"""CREATE TRIGGER {_FTS}_changed AFTER UPDATE ON derived_words
            WHEN OLD.fold != NEW.fold BEGIN {_REMOVE} {_ADD} END""",
        f"""CREATE TRIGGER {_FTS}_removed AFTER DELETE ON derived_words BEGIN {_REMOVE}
            UPDATE derived_words_unmerged SET deletions = deletions + 1; END""",
    ],
    "postgres": [
        """ALTER TABLE derived_words ADD words tsvector
            GENERATED ALWAYS AS (array_to_tsvector(string_to_array(fold, ' '))) STORED""",
        "CREATE INDEX derived_words_gin ON derived_words USING gin (words)",
    ],
}
_MERGE = f"INSERT INTO {_FTS} ({_FTS}, rank) VALUES ('merge', ?)"
_STRUCTURE = (
    f"SELECT block FROM {_FTS}_data WHERE id = 10"  # sqlite.org/fts5.html: the structure record
)


class TextIndex(DerivedIndex):
    def __init__(self, db: Database, facts: Facts) -> None:
        super().__init__(db, facts, "derived_words")
        self._rests_until = 0.0

    def schema(self) -> Sequence[str]:
        return _SCHEMA[self._db.dialect]

    def having(self, words: Sequence[str]) -> Criterion:
        """Sessions with all of these, which hold no ASCII but small letters and digits."""
        if self._db.dialect == "sqlite":
            query = " ".join(f'"{word}"' for word in words)
            return Criterion(_FTS, "rowid", f"{_FTS} MATCH ?", [(query,)])
        query = " & ".join(f"'{word}'" for word in words)
        return Criterion("derived_words", "session", "words @@ ?::text::tsquery", [(query,)])

    async def purge(self) -> bool:
        """FTS5 keeps a deleted session's words until it merges, which rewrites the whole index.

        Says whether none is left. If some are, it is too soon after the last merge.
        """
        if self._db.dialect != "sqlite" or not await self.exists():
            return True
        [(deletions,)] = await self._db.read("SELECT deletions FROM derived_words_unmerged")
        if not deletions:
            return True
        if (began := time.monotonic()) < self._rests_until:
            return False
        await self._merge()
        sql = "UPDATE derived_words_unmerged SET deletions = 0 WHERE deletions = ?"
        await self._db.write([Statement(sql, (deletions,))])
        ended = time.monotonic()
        self._rests_until = ended + REST_PER_MERGE * (ended - began - QUICK_MERGE)
        return True

    async def _merge(self) -> None:
        """A negative count begins a merge of everything, and a positive one goes on with it."""
        await self._db.write([Statement(_MERGE, (-PAGES_AT_A_TIME,))])
        before = None
        while (structure := await self._db.read(_STRUCTURE)) != before:
            before = structure
            await self._db.write([Statement(_MERGE, (PAGES_AT_A_TIME,))])
