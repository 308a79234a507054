"""`app.files`, `app.skills`, `app.memories` and `app.credentials`.

Lists are newest first. An id that does not exist, or no longer does, raises `NotFound`.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from shutil import copyfileobj
from typing import IO, Any, TypeVar

from retinue.catalog.catalog import Catalog
from retinue.catalog.credentials import Credential
from retinue.catalog.entries import MemoryEntry, clean_path
from retinue.catalog.files import StoredFile
from retinue.catalog.memories import MemoryStore
from retinue.catalog.records import Slice
from retinue.catalog.skills import SkillVersion, StoredSkill
from retinue.core.errors import NotFound
from retinue.service.listing import Page
from retinue.threads import to_thread

T = TypeVar("T")


def _page(found: Slice[T]) -> Page[T]:
    return Page(found.items, found.next)


class Files:
    """Files to give to sessions. A file never changes: a new content is a new file."""

    def __init__(self, catalog: Catalog) -> None:
        self._files = catalog.files

    async def add(
        self,
        source: str | os.PathLike[str] | bytes | IO[bytes],
        *,
        name: str | None = None,
        media_type: str | None = None,
        exist_ok: bool = False,
    ) -> StoredFile:
        """Copy in a path, bytes or a binary stream. It is never held in memory whole.

        With `exist_ok`, the same name and bytes give the same file each time.
        """
        return await self._files.add(source, name=name, media_type=media_type, reuse=exist_ok)

    async def get(self, id: str) -> StoredFile:
        """Its name, size, media type and SHA-256."""
        return await self._files.get(id)

    async def list(self, *, after: str | None = None, limit: int = 100) -> Page[StoredFile]:
        """A page of files."""
        return _page(await self._files.records.page(cursor=after, limit=limit))

    async def save(self, id: str, path: str | os.PathLike[str]) -> None:
        """Copy its content to a path."""
        with await self._files.open(await self.get(id)) as content, Path(path).open("wb") as copy:
            await to_thread(copyfileobj, content, copy)

    async def delete(self, id: str) -> None:
        """A session that has it attached fails its next run, until it is detached."""
        await self._files.delete(id)


class Skills:
    """Skills in the Agent Skills format, with versions."""

    def __init__(self, catalog: Catalog) -> None:
        self._skills = catalog.skills

    async def add(
        self, source: str | os.PathLike[str] | bytes | IO[bytes], *, if_changed: bool = False
    ) -> StoredSkill:
        """Add a folder or a zip that holds a SKILL.md.

        A skill of the same name gets a new version; with `if_changed`, only if its files differ.
        """
        return await self._skills.add(source, if_changed=if_changed)

    async def get(self, id: str) -> StoredSkill:
        """The skill, as of its latest version."""
        return await self._skills.records.get(id)

    async def list(self, *, after: str | None = None, limit: int = 100) -> Page[StoredSkill]:
        """A page of skills."""
        return _page(await self._skills.records.page(cursor=after, limit=limit))

    async def list_versions(
        self, id: str, *, after: str | None = None, limit: int = 100
    ) -> Page[SkillVersion]:
        """A page of one skill's versions."""
        parent = (await self.get(id)).id
        return _page(await self._skills.versions.page(parent=parent, cursor=after, limit=limit))

    async def delete(self, id: str) -> None:
        """With all of its versions. A session that pinned one fails its next run."""
        await self._skills.delete(id)


class Memories:
    """Stores of text that sessions share. Every version of every entry is kept."""

    def __init__(self, catalog: Catalog) -> None:
        self._memories = catalog.memories

    async def create(
        self,
        name: str,
        *,
        description: str = "",
        metadata: Mapping[str, Any] | None = None,
        exist_ok: bool = False,
    ) -> MemoryStore:
        """A new store or, with `exist_ok`, the one that was made that way under the same name.

        The model reads the `description`.
        """
        create = self._memories.named if exist_ok else self._memories.create
        return await create(name, description=description, metadata=metadata)

    async def get(self, id: str) -> MemoryStore:
        """Its configuration, without its entries."""
        return await self._memories.records.get(id)

    async def list(self, *, after: str | None = None, limit: int = 100) -> Page[MemoryStore]:
        """A page of stores."""
        return _page(await self._memories.records.page(cursor=after, limit=limit))

    async def delete(self, id: str) -> None:
        """With all that it holds, and has held."""
        await self._memories.delete(id)

    async def read(self, id: str, path: str) -> MemoryEntry:
        """The entry at a path, with its `content` and its `version`."""
        if (entry := await (await self._memories.entries(id)).at(path)) is None:
            raise NotFound(f"The memory store {id} has no entry {clean_path(path)}.")
        return entry

    async def write(
        self, id: str, path: str, content: str, *, version: int | None = None
    ) -> MemoryEntry:
        """Make an entry or, given the `version` that you read, replace it.

        If it has changed since, this raises `Refused` with the code `memory_conflict`.
        """
        return await (await self._memories.entries(id)).write(path, content, version=version)

    async def delete_entry(self, id: str, path: str, *, version: int) -> None:
        """On the same terms as `write`. Its past versions are kept."""
        entries = await self._memories.entries(id)
        await entries.delete(await entries.as_read(path, version))

    async def list_entries(
        self, id: str, *, after: str | None = None, limit: int = 100
    ) -> Page[MemoryEntry]:
        """A page of its entries, in order of path."""
        entries = await self._memories.entries(id)
        found = await entries.page(content=True, cursor=after, limit=limit)
        return Page((item for item in found.items if not isinstance(item, str)), found.next)

    async def list_versions(
        self, id: str, *, after: str | None = None, limit: int = 100
    ) -> Page[MemoryEntry]:
        """A page of all that was ever written to it."""
        entries = await self._memories.entries(id)
        return _page(await entries.history(content=True, cursor=after, limit=limit))


class Credentials:
    """Secrets for repositories and MCP servers. They are encrypted, and never given back."""

    def __init__(self, catalog: Catalog) -> None:
        self._credentials = catalog.credentials

    async def add(self, name: str, secret: str, *, exist_ok: bool = False) -> Credential:
        """A new credential or, with `exist_ok`, the one made that way under the name, rotated."""
        add = self._credentials.named if exist_ok else self._credentials.add
        return await add(name, secret)

    async def get(self, id: str) -> Credential:
        """Its name and times."""
        return await self._credentials.records.get(id)

    async def list(self, *, after: str | None = None, limit: int = 100) -> Page[Credential]:
        """A page of credentials, revoked ones included."""
        return _page(await self._credentials.records.page(archived=True, cursor=after, limit=limit))

    async def rotate(self, id: str, secret: str) -> Credential:
        """Give it a new secret. Sessions go on under the same id."""
        return await self._credentials.rotate(id, secret)

    async def revoke(self, id: str) -> Credential:
        """Erase its secret for good. A session that uses it fails its next run."""
        return await self._credentials.revoke(id)

    async def delete(self, id: str) -> None:
        """As `revoke`, and the record goes too."""
        await self._credentials.delete(id)

    async def reencrypt(self) -> int:
        """Encrypt every secret under the first key, so that the others can go. Returns how many."""
        return await self._credentials.reencrypt()
