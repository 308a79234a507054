"""Sessions' manifests. A revision never changes, so those in use are kept in memory."""

from collections import OrderedDict

import msgspec

from retinue.core.manifest import PLAIN, Manifest
from retinue.store.database import Database, Statement
from retinue.store.sessions import not_found

_decode = msgspec.msgpack.Decoder(Manifest).decode


class Manifests:
    def __init__(self, kept: int) -> None:
        self._kept = kept
        self._recent: OrderedDict[tuple[str, int], Manifest] = OrderedDict()

    async def get(self, db: Database, session_id: str, revision: int) -> Manifest:
        if (manifest := self._recent.get((session_id, revision))) is None:
            sql = "SELECT body FROM manifests WHERE session_id = ? AND revision = ?"
            rows = await db.read(sql, session_id, revision)
            if revision and not rows:
                raise not_found(session_id)
            manifest = _decode(rows[0][0]) if rows else PLAIN
        self.remember(session_id, manifest)
        return manifest

    def remember(self, session_id: str, manifest: Manifest) -> None:
        """Only once it is committed."""
        self._recent[session_id, manifest.revision] = manifest
        self._recent.move_to_end((session_id, manifest.revision))
        if len(self._recent) > self._kept:
            self._recent.popitem(last=False)


def insertion(tenant: str, session_id: str, manifest: Manifest) -> list[Statement]:
    """A first revision with nothing in it needs no row."""
    sql = "INSERT INTO manifests (tenant, session_id, revision, body) VALUES (?, ?, ?, ?)"
    body = msgspec.msgpack.encode(manifest)
    return [Statement(sql, (tenant, session_id, manifest.revision, body))] * (manifest != PLAIN)


async def has_workspace(db: Database, session_id: str) -> bool:
    """Whether one has been built, so that a missing one is lost."""
    return bool(await db.read("SELECT 1 FROM workspaces WHERE session_id = ?", session_id))


async def note_workspace(db: Database, tenant: str, session_id: str) -> None:
    sql = "INSERT INTO workspaces (session_id, tenant) VALUES (?, ?) ON CONFLICT DO NOTHING"
    await db.write([Statement(sql, (session_id, tenant))])
