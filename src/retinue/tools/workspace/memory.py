"""The tools for memory stores, which act on the catalog itself and need no workspace."""

from retinue.catalog.entries import Entries, MemoryEntry
from retinue.core.manifest import Manifest, PinnedMemory
from retinue.core.resolver import unaliased
from retinue.tools.bound import RunContext, ToolError, ToolGroup
from retinue.tools.workspace.access import Access
from retinue.tools.workspace.builtin import Action, Builtin

MOST_LISTED = 500

_AS_FOLDERS = (
    "Each is also a folder of text files, whose changes are saved when a call ends. /mnt/memory is "
    "the workspace's memory/."
)


class ReadMemory(Action, frozen=True):
    """Read a memory entry and its version, or list the entries of a store or of a folder in it."""

    path: str

    tool = "read_memory"
    idempotent = True

    async def perform(self, access: Access, context: RunContext) -> str:
        store, entries, path = await _find(self.path, access, context)
        if path and (entry := await entries.at(path)):
            return f"[version {entry.version}]\n{entry.content}"
        page = await entries.page(path, limit=MOST_LISTED)
        if page.next is not None:
            page = await entries.page(path, shallow=True, limit=MOST_LISTED)
        if path and not page.items:
            raise ToolError(f"There is no entry {self.path}. Read {store.mount} to list them.")
        lines = [f"{store.mount}{_listed(item)}" for item in page.items]
        if page.next is not None:
            lines.append(f"[Only the first {MOST_LISTED} are shown.]")
        return "\n".join(lines) or "(no entries yet)"


class WriteMemory(Action, frozen=True):
    """Create a memory entry, or replace one whole. To replace one, pass the `version` that you
    read; if someone has changed it since, nothing is written.
    """

    path: str
    content: str
    version: int | None = None

    tool = "write_memory"

    async def perform(self, access: Access, context: RunContext) -> str:
        store, entries, path = await _find(self.path, access, context, write=True)
        author = context.session_id
        entry = await entries.write(path, self.content, version=self.version, author=author)
        return f"Saved {store.mount}{entry.path} as version {entry.version}."


class DeleteMemory(Action, frozen=True):
    """Delete a memory entry. Pass the `version` that you read."""

    path: str
    version: int

    tool = "delete_memory"

    async def perform(self, access: Access, context: RunContext) -> str:
        store, entries, path = await _find(self.path, access, context, write=True)
        entry = await entries.as_read(path, self.version)
        await entries.delete(entry, author=context.session_id)
        return f"Deleted {store.mount}{entry.path}."


def memory_tools(manifest: Manifest, access: Access, *, as_folders: bool) -> ToolGroup:
    if not (stores := _stores(manifest)):
        return ToolGroup()
    actions: list[type[Action]] = [ReadMemory]
    if any(store.access == "read_write" for store in stores):
        actions += [WriteMemory, DeleteMemory]
    reach = _AS_FOLDERS if as_folders else "Only the memory tools reach them."
    lines = [
        f"These memory stores outlast this session, and others share them. {reach} An entry has a "
        f"path such as {stores[0].mount}/topic.md."
    ]
    for store in stores:
        mode = "read and write" if store.access == "read_write" else "read-only"
        about = " ".join(filter(None, [store.description, store.instructions])) or store.name
        lines.append(f"- {store.mount} ({mode}): {about}")
    return ToolGroup([Builtin(action, access) for action in actions], "\n".join(lines))


def _stores(manifest: Manifest) -> list[PinnedMemory]:
    return [entry for entry in manifest.inputs if isinstance(entry, PinnedMemory)]


def _listed(item: MemoryEntry | str) -> str:
    return item if isinstance(item, str) else f"{item.path} ({item.size:,} bytes)"


async def _find(
    given: str, access: Access, context: RunContext, *, write: bool = False
) -> tuple[PinnedMemory, Entries, str]:
    """The store that a path is in, checked afresh, and the rest of the path."""
    stores, path = _stores(await access.manifest(context)), (unaliased(given) or given).lstrip("/")
    store = next((s for s in stores if f"{path}/".startswith(f"{s.mount.lstrip('/')}/")), None)
    if store is None:
        mounts = ", ".join(store.mount for store in stores)
        raise ToolError(f"{given!r:.200} is in no memory store. Begin the path with: {mounts}.")
    if write and store.access != "read_write":
        raise ToolError(f"{store.mount} is read-only.")
    entries = await access.catalog(context).memories.entries(store.store_id)
    return store, entries, path.removeprefix(store.mount.lstrip("/")).strip("/")
