"""Stored experts. A definition is JSON that the catalog does not read; every version is kept."""

from collections.abc import Sequence

from msgspec.structs import replace

from retinue.catalog.records import Also, Record, RecordStore, TenantScope, extras
from retinue.core.errors import NotFound, Refused
from retinue.store.database import Statement
from retinue.store.ids import new_id


class StoredExpert(Record, frozen=True, kw_only=True):
    version: int
    definition: bytes

    kind = "agent"


class _Version(Record, frozen=True, kw_only=True):
    version: int
    definition: bytes

    kind = "agent version"


class Experts:
    def __init__(self, scope: TenantScope) -> None:
        self._now = scope.now
        self._versions = RecordStore(scope, _Version)
        self.records = RecordStore(scope, StoredExpert)

    async def add(self, id: str, definition: bytes, *, also: Also[StoredExpert]) -> StoredExpert:
        now = self._now()
        new = StoredExpert(id=id, created_at=now, updated_at=now, version=1, definition=definition)
        return await self.records.add(new, also=self._with_version(new, also))

    async def revise(
        self, read: StoredExpert, definition: bytes, *, also: Also[StoredExpert]
    ) -> StoredExpert:
        """The version after `read`. Raises `Refused` if that is no longer the latest."""

        def edit(old: StoredExpert) -> StoredExpert:
            check_latest(old, read.version)
            return replace(old, version=old.version + 1, definition=definition)

        return await self.records.change(read.id, edit, also=lambda e: self._with_version(e, also))

    async def get(self, id: str, version: int | None = None) -> StoredExpert:
        latest = await self.records.get(id)
        if version is None or version == latest.version:
            return latest
        if (found := await self._versions.by_handle(f"{id}/{version}")) is None:
            raise NotFound(f"The agent {id} has versions 1 to {latest.version}, not {version}.")
        return _as_of(latest, found)

    async def history(
        self, id: str, cursor: str | None, limit: int
    ) -> tuple[list[StoredExpert], str | None]:
        """A page of versions, newest first, and the cursor of the next."""
        latest = await self.records.get(id)
        page = await self._versions.page(parent=id, cursor=cursor, limit=limit)
        return [_as_of(latest, version) for version in page.items], page.next

    def _with_version(self, expert: StoredExpert, also: Also[StoredExpert]) -> Sequence[Statement]:
        version = _Version(
            id=new_id("ver", 24),
            parent=expert.id,
            created_at=expert.updated_at,
            updated_at=expert.updated_at,
            version=expert.version,
            definition=expert.definition,
        )
        handle = f"{expert.id}/{expert.version}"
        return [self._versions.insertion(version, handle), *extras(also, expert)]


def check_latest(expert: StoredExpert, version: int) -> None:
    if expert.archived_at is not None:
        raise Refused(f"The agent {expert.id} is archived. Create another.", code="archived")
    if expert.version != version:
        raise Refused(
            f"The agent {expert.id} is at version {expert.version}, not {version}. "
            "Retrieve it, and send the change again.",
            code="version_conflict",
        )


def _as_of(latest: StoredExpert, old: _Version) -> StoredExpert:
    return replace(
        latest, version=old.version, definition=old.definition, updated_at=old.created_at
    )
