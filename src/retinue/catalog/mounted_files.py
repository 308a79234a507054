"""A file that a client deletes stays, unseen, until the sessions that mount it are gone."""

from contextlib import suppress
from math import inf

from msgspec.structs import replace

from retinue.catalog.catalog import Catalog
from retinue.catalog.files import StoredFile
from retinue.catalog.records import Record, RecordStore
from retinue.core.errors import NotFound
from retinue.store.database import Database, Statement
from retinue.store.ids import new_id


class _Mount(Record, frozen=True, kw_only=True):
    """It belongs to its session, and is in the group of its file."""

    kind = "mount"


class MountedFiles:
    def __init__(self, catalog: Catalog) -> None:
        self._scope, self._files = catalog.scope, catalog.files

    def mounting(self, file_id: str, session_id: str) -> list[Statement]:
        """They conflict if the file has just been deleted."""
        return [self._files.records.unarchived(file_id), self._insertion(file_id, session_id)]

    async def branching(self, source_id: str, branch_id: str) -> list[Statement]:
        """A branch holds the files that its source does, deleted ones too."""
        sql = """SELECT DISTINCT substr(kind, 7) FROM records
            WHERE parent = ? AND substr(kind, 1, 6) = 'mount '"""
        held = await self._scope.db.read(sql, source_id)
        return [self._insertion(file_id, branch_id) for (file_id,) in held]

    async def delete(self, id: str) -> None:
        """It is hidden first, so that no mount can come between the look and the erasure."""

        def hidden(old: StoredFile) -> StoredFile:
            if old.archived_at is not None:
                raise self._files.records.not_found(id)
            return replace(old, archived_at=self._scope.now(), expires_at=inf)

        await self._files.records.change(id, hidden, also=[self._files.records.freeing_handle(id)])
        await self.erase_if_unused(id)

    async def erase_if_unused(self, id: str) -> None:
        if not (await self._mounts(id).page(limit=1)).items:
            with suppress(NotFound):
                await self._files.delete(id)

    def _insertion(self, file_id: str, session_id: str) -> Statement:
        id, now = new_id("mnt", 24), self._scope.now()
        mount = _Mount(id=id, parent=session_id, created_at=now, updated_at=now)
        return self._mounts(file_id).insertion(mount)

    def _mounts(self, file_id: str) -> RecordStore[_Mount]:
        return RecordStore(self._scope, _Mount, file_id)


async def unused(db: Database) -> list[tuple[str, str]]:
    """The tenant and the id of each deleted file whose last session has gone."""
    sql = """SELECT tenant, id FROM records AS file WHERE kind = 'file' AND expires_at = ?
        AND NOT EXISTS (
            SELECT 1 FROM records WHERE tenant = file.tenant AND kind = 'mount ' || file.id
        )"""
    return [(tenant, id) for tenant, id in await db.read(sql, inf)]
