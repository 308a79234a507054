"""Memory stores as folders. Each is brought into step with its store before and after a call.

The store stays the truth. A change to a file becomes a version, unless the entry has changed since
the session could have seen it: then the change is refused, and the file shows the entry again.
Removing a store's folder, as `rm -r *` does at the workspace's root, deletes no entry.
"""

import os
import stat
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256

import msgspec
from msgspec import Struct

from retinue.catalog.entries import Entries, LostUpdate, MemoryEntry, clean_path
from retinue.core.errors import InvalidInput, NotFound, Refused
from retinue.core.manifest import PinnedMemory
from retinue.store.storage.folder import remove_now
from retinue.threads import to_thread
from retinue.workspace.tree import MOVED, Spot, Tree
from retinue.workspace.workspace import Workspace

_RECORD = "run/memory.json"  # in the session's `system` folder, where no mount can be
_MARKER = "/.retinue"  # an empty folder, which `rm -r STORE` takes and `rm -r STORE/*` leaves
_PAGE = 100
_MOST_TOLD = 20


class _Known(Struct, frozen=True):
    """A file as it last agreed with its entry. `version` is None if it could not be saved."""

    version: int | None
    sha256: str
    stamp: tuple[int, int, int] = (0, 0, 0)  # While this stands, it need not be read.


class _Folder(Struct):
    """`news` has what someone else changed, and the reply in whose results a model is told so."""

    mount: str
    files: dict[str, _Known]
    news: dict[str, str | None] = {}


@dataclass
class Changes:
    """Paths as the model knows them. `arrived` are entries that someone else has changed.

    `reply` names the model's reply that made the call. It is None for the application's.
    """

    reply: str | None
    arrived: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)

    def notes(self) -> list[str]:
        paths = list(dict.fromkeys(self.arrived))
        shown = ", ".join(paths[:_MOST_TOLD]) + ", and more" * (len(paths) > _MOST_TOLD)
        changed = [f"Someone else has changed {shown}. Read before you write."] if paths else []
        return [*self.refused[:_MOST_TOLD], *changed]


async def sync_memory(workspace: Workspace, author: str, changes: Changes) -> None:
    """It adds to `changes`."""
    tree = replace(workspace.tree, read_only=())
    folders = await to_thread(_read_record, workspace)
    before = msgspec.json.encode(folders)
    try:
        for id in folders.keys() - {store.id for store in workspace.stores}:
            await to_thread(_remove, workspace, folders.pop(id).mount)
        for store in workspace.stores:
            entries = await workspace.catalog.memories.entries(store.store_id)
            is_new = await to_thread(_make, tree, store.mount) or store.id not in folders
            if is_new:
                folders[store.id] = _Folder(store.mount, {})
            limit = workspace.catalog.scope.limits.memory_entry_bytes
            known, news = folders[store.id].files, folders[store.id].news
            folder = _Sync(tree, store, entries, known, news, author, limit, changes)
            folder.tell()
            await folder.sync(quietly=is_new)
    finally:
        if (after := msgspec.json.encode(folders)) != before:
            await to_thread(_write_record, workspace, after)


@dataclass
class _Sync:
    tree: Tree
    store: PinnedMemory
    entries: Entries
    known: dict[str, _Known]
    news: dict[str, str | None]
    author: str
    limit: int
    changes: Changes

    def tell(self) -> None:
        """News waits for a model's call, and is unseen by all the calls of that call's reply."""
        if (reply := self.changes.reply) is None:
            return
        for path, told_in in list(self.news.items()):
            if told_in is None:
                self._arrive(path)
            elif told_in != reply:
                del self.news[path]

    async def sync(self, *, quietly: bool) -> None:
        """The marker comes back last, so that a crash leaves no missing file to be deleted."""
        changed, removed = await to_thread(self._changed), set[str]()
        if lacks_marker := await to_thread(self._lacks_marker):
            removed = {p for p, data in changed.items() if data is None and self.known[p].version}
        if removed:
            self.changes.refused.append(
                f"The memory store {self.store.mount} cannot be removed, so its entries are back. "
                "To delete one, remove its file."
            )
        await self._save_all({path: data for path, data in changed.items() if path not in removed})
        await self._fetch(removed, quietly=quietly)
        if lacks_marker:
            with suppress(PermissionError):
                await to_thread(_make, self.tree, self.store.mount + _MARKER)

    async def _save_all(self, changed: dict[str, bytes | None]) -> None:
        """Deletions come first, since a file may have taken the place of a folder."""
        for path, data in sorted(changed.items(), key=lambda item: item[1] is not None):
            version = known.version if (known := self.known.get(path)) else None
            try:
                if data is not None or version is not None:
                    await self._save(path, data, version)
            except (Refused, InvalidInput, NotFound) as error:
                self.changes.refused.append(f"{self.store.mount}{path} was not saved. {error}")
                if data is not None:
                    self.known[path] = _Known(None, sha256(data).hexdigest())
            if data is None:
                del self.known[path]

    async def _fetch(self, removed: set[str], *, quietly: bool) -> None:
        current = await self._listed()
        gone = [p for p, known in self.known.items() if known.version and p not in current]
        for path in gone:
            await to_thread(self._put, path, None)
            del self.known[path]
            self._arrive(path)
        for path, listed in current.items():
            known = self.known[path].version if path in self.known else None
            if known != listed.version or path in removed:
                with suppress(*MOVED, IsADirectoryError, NotFound):
                    entry = await self.entries.get(listed.id)
                    await to_thread(self._put, path, (entry.content or "").encode())
                    self.known[path] = _Known(entry.version, entry.sha256 or "")
                    if not quietly and entry.version != known and entry.author != self.author:
                        self._arrive(path)

    def _arrive(self, path: str) -> None:
        self.news[path] = self.changes.reply
        self.changes.arrived.append(self.store.mount + path)

    def _is_unseen(self, path: str) -> bool:
        if self.changes.reply is None:
            return self.store.mount + path in self.changes.arrived
        return path in self.news

    async def _save(self, path: str, data: bytes | None, version: int | None) -> None:
        if self.store.access != "read_write":
            raise Refused(f"{self.store.mount} is read-only.")
        if self._is_unseen(path):
            raise LostUpdate("Someone else had just changed it. Read it, and change it again.")
        if data is None:
            assert version is not None
            await self.entries.delete(await self.entries.as_read(path, version), author=self.author)
            return
        if clean_path(path) != path:
            raise InvalidInput("Give it a name in Unicode's composed form.")
        if len(data) > self.limit:
            raise InvalidInput(f"An entry holds {self.limit:,} bytes (Limits.memory_entry_bytes).")
        try:
            text = data.decode()
        except UnicodeDecodeError:
            raise InvalidInput("An entry holds UTF-8 text.") from None
        entry = await self.entries.at(path)
        if entry is None or entry.content != text:  # A crash may have come just after saving it.
            entry = await self.entries.write(path, text, version=version, author=self.author)
        self.known[path] = _Known(entry.version, sha256(data).hexdigest())

    async def _listed(self) -> dict[str, MemoryEntry]:
        found: dict[str, MemoryEntry] = {}
        cursor = None
        while True:
            page = await self.entries.page(cursor=cursor, limit=_PAGE)
            found |= {e.path: e for e in page.items if isinstance(e, MemoryEntry) and e.path}
            if (cursor := page.next) is None:
                return found

    def _changed(self) -> dict[str, bytes | None]:
        """By path, the new content, or None for a file that is no longer there."""
        changed: dict[str, bytes | None] = dict.fromkeys(self.known)
        for spot in self.tree.files(self.store.mount, links=False):
            path = spot.path.removeprefix(self.store.mount)
            known, info = self.known.get(path), spot.info()
            if info is None or path.encode(errors="replace").decode() != path:
                continue
            changed.pop(path, None)
            stamp = info.st_ino, info.st_size, info.st_ctime_ns
            if known is None or known.stamp != stamp:
                with suppress(OSError, *MOVED), spot.open() as file:
                    data = file.read(self.limit + 1)
                    if known is None or known.sha256 != sha256(data).hexdigest():
                        changed[path] = data
                    else:
                        self.known[path] = _Known(known.version, known.sha256, stamp)
        return {p: data for p, data in changed.items() if data is not None or self._is_gone(p)}

    def _lacks_marker(self) -> bool:
        with suppress(*MOVED, PermissionError), self._locate(_MARKER) as spot:
            return spot.info() is None
        return False

    def _is_gone(self, path: str) -> bool:
        """A listing also passes over `.git`, and over folders that it may not read."""
        try:
            with self._locate(path) as spot:
                return (info := spot.info()) is None or not stat.S_ISREG(info.st_mode)
        except MOVED:
            return True
        except PermissionError:
            return False

    def _put(self, path: str, data: bytes | None) -> None:
        if data is not None:
            with self._locate(path, write=True) as spot:
                return spot.write(data)
        with suppress(*MOVED), self._locate(path) as spot:
            os.unlink(spot.name, dir_fd=spot.folder)
        return None

    def _locate(self, path: str, *, write: bool = False) -> AbstractContextManager[Spot]:
        return self.tree.locate(self.store.mount + path, write=write, links=False)


def _make(tree: Tree, mount: str) -> bool:
    """Whether the folder had to be made. If so, no file that is missing from it was deleted."""
    with tree.locate(mount, write=True, links=False) as spot:
        if spot.info() is not None:
            return False
        os.mkdir(spot.name, dir_fd=spot.folder)
    return True


def _remove(workspace: Workspace, mount: str) -> None:
    layout = workspace.layout
    with suppress(*MOVED), layout.tree_with([mount]).locate(mount, links=False) as spot:
        remove_now(removed := layout.folder / "removed")
        os.rename(spot.name, removed, src_dir_fd=spot.folder)
        remove_now(removed)


def _read_record(workspace: Workspace) -> dict[str, _Folder]:
    with suppress(FileNotFoundError):
        return msgspec.json.decode(
            (workspace.layout.system / _RECORD).read_bytes(), type=dict[str, _Folder]
        )
    return {}


def _write_record(workspace: Workspace, data: bytes) -> None:
    with Tree(workspace.layout.system, "/").locate(_RECORD, write=True) as spot:
        spot.write(data)
