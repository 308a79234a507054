"""Skills and their versions. A version never changes, and its number is never used again."""

import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from sys import maxsize
from typing import IO

from msgspec.structs import replace

from retinue.catalog.bundles import SkillSource, pack
from retinue.catalog.contents import keep
from retinue.catalog.records import Also, Record, RecordStore, TenantScope, extras
from retinue.core.content import storable
from retinue.core.errors import InvalidInput, NotFound, Refused, StorageError
from retinue.store.database import Conflict, Statement
from retinue.store.ids import new_id
from retinue.store.storage.contents import Contents
from retinue.store.storage.objects import SKILLS
from retinue.threads import to_thread


class StoredSkill(Record, frozen=True, kw_only=True):
    """A skill, with the name, description, number and id of its latest version."""

    name: str
    description: str
    display_name: str
    version: int
    version_id: str
    supplied_as: str | None = None  # the operator's name for it, if it is a copy of theirs

    kind = "skill"


class SkillVersion(Record, frozen=True, kw_only=True):
    """One version of the skill `parent`. `sha256` is that of its bundle."""

    number: int
    name: str
    description: str
    sha256: str

    kind = "skill version"


class SkillCatalog:
    def __init__(self, scope: TenantScope, contents: Contents) -> None:
        self._contents = contents
        self._scope = scope
        self.records = RecordStore(scope, StoredSkill)
        self.versions = RecordStore(scope, SkillVersion)

    async def create(
        self, source: SkillSource, *, display_name: str | None = None, also: Also[StoredSkill] = ()
    ) -> StoredSkill:
        """A new skill, whatever its name."""
        draft = await self._draft(source)
        try:
            return await self._first(draft, display_name, None, also)
        except Conflict:
            await self._discard(draft)
            raise

    async def add_version(
        self, id: str, source: SkillSource, *, also: Also[SkillVersion] = ()
    ) -> SkillVersion:
        skill = await self.records.get(id)
        draft = await self._draft(source)
        try:
            if draft.name != skill.name:
                raise InvalidInput(
                    f"Every version of the skill has the name {skill.name}, not {draft.name}."
                )
            return _as_latest(draft, await self._next(id, draft, also))
        except (Conflict, NotFound, InvalidInput):
            await self._discard(draft)
            raise

    async def add(
        self, source: SkillSource, *, if_changed: bool = False, supplied_as: str | None = None
    ) -> StoredSkill:
        """A new version of the skill that was added under the same name, or else a new skill."""
        draft = await self._draft(source)
        handle = f"\n{supplied_as}" if supplied_as else draft.name
        while (skill := await self.records.by_handle(handle)) is None:
            with suppress(Conflict):
                return await self._first(draft, None, handle, (), supplied_as)
        if if_changed and (await self.version(skill.id)).sha256 == draft.sha256:
            await self._discard(draft)
            return skill
        return await self._next(skill.id, draft, ())

    async def version(self, id: str, version: int | str | None = None) -> SkillVersion:
        """By its number or its id; by default, the latest."""
        skill = await self.records.get(id)
        if isinstance(version, int):
            found = await self.versions.by_handle(f"{id}/{version}")
        else:
            found = await self.versions.find(version or skill.version_id)
        if found is None or found.parent != id:
            raise NotFound(f"The skill {skill.name} ({id}) has no version {version!r:.80}.")
        return found

    def path(self, version_id: str) -> Path:
        """Where a version's bundle is after `fetch`: a zip, whose one top folder has its name."""
        return self._contents.path(_key(version_id))

    async def fetch(self, version_ids: Iterable[str]) -> None:
        await self._contents.fetch(map(_key, version_ids))

    async def open(self, version: SkillVersion) -> IO[bytes]:
        return await self._contents.open(_key(version.id), version.name)

    async def delete(self, id: str, *, also: Also[StoredSkill] = ()) -> StoredSkill:
        versions = await self.versions.children(id)
        skill = await self.records.delete(id, also=also)
        for version in versions:
            await self._discard(version)
        return skill

    async def delete_version(
        self, id: str, version: int | str, *, also: Also[SkillVersion] = ()
    ) -> SkillVersion:
        """If it was the latest, the one before it becomes so. A skill's only version stays."""
        while True:
            old, doomed = await self.records.get(id), await self.version(id, version)
            others = [v for v in await self.versions.children(id) if v.id != doomed.id]
            if not others:
                raise Refused(
                    f"That is the only version of the skill {old.name}. Delete the skill instead.",
                    code="only_version",
                )
            new = replace(_led_by(old, others[-1]), updated_at=self._scope.now())
            removal = Statement("DELETE FROM records WHERE id = ?", (doomed.id,))
            swap = await self.records.swap(old, replace(new, revision=old.revision + 1))
            try:
                await self._scope.db.write([swap, removal, *extras(also, doomed)])
            except Conflict:
                if (await self.records.get(id)).revision == old.revision:
                    raise
            else:
                await self._discard(doomed)
                return doomed

    async def _first(
        self,
        draft: SkillVersion,
        label: str | None,
        handle: str | None,
        also: Also[StoredSkill],
        supplied_as: str | None = None,
    ) -> StoredSkill:
        skill = StoredSkill(
            id=new_id("skill", 24),
            created_at=draft.created_at,
            updated_at=draft.created_at,
            name=draft.name,
            description=draft.description,
            display_name=storable(label or draft.name),
            version=1,
            version_id=draft.id,
            supplied_as=supplied_as,
        )
        statements = [self._insertion(_as_latest(draft, skill)), *extras(also, skill)]
        return await self.records.add(skill, handle=handle, also=statements)

    async def _next(self, id: str, draft: SkillVersion, also: Also[SkillVersion]) -> StoredSkill:
        def statements(skill: StoredSkill) -> list[Statement]:
            version = _as_latest(draft, skill)
            return [self._insertion(version), *extras(also, version)]

        # Numbers follow the revision, which only grows, so a deleted version's is never reused.
        return await self.records.change(
            id, lambda old: _led_by(old, replace(draft, number=old.revision + 1)), also=statements
        )

    def _insertion(self, version: SkillVersion) -> Statement:
        return self.versions.insertion(version, f"{version.parent}/{version.number}")

    async def _draft(self, source: SkillSource) -> SkillVersion:
        draft = await to_thread(self._keep, source)
        await self._contents.share(_key(draft.id))
        return draft

    def _keep(self, source: SkillSource) -> SkillVersion:
        id, now = new_id("skillver", 24), self._scope.now()
        with tempfile.TemporaryFile(dir=self._scope.folder) as bundle:
            name, description = pack(source, bundle, self._scope.limits)
            bundle.seek(0)
            _, digest = keep(bundle, self.path(id), maxsize)
        return SkillVersion(
            id=id,
            created_at=now,
            updated_at=now,
            number=0,
            name=name,
            description=description,
            sha256=digest,
        )

    async def _discard(self, version: SkillVersion) -> None:
        with suppress(StorageError):  # No record names it, so it is garbage to collect.
            await self._contents.discard([_key(version.id)])


def _key(version_id: str) -> str:
    return f"{SKILLS}/{version_id}.zip"


def _as_latest(draft: SkillVersion, skill: StoredSkill) -> SkillVersion:
    return replace(draft, parent=skill.id, number=skill.version)


def _led_by(skill: StoredSkill, latest: SkillVersion) -> StoredSkill:
    return replace(
        skill,
        name=latest.name,
        description=latest.description,
        version=latest.number,
        version_id=latest.id,
    )
