"""From the context of a call to its session's catalog, manifest, workspace and sandbox."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from copy import copy
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakValueDictionary

from retinue.catalog.catalog import Catalog
from retinue.catalog.manifests import Manifests
from retinue.catalog.pinning import check_permitted, fetch_inputs
from retinue.core.facts import Observation
from retinue.core.limits import Limits
from retinue.core.manifest import Manifest, Sandboxed
from retinue.definitions.expert import Expert
from retinue.definitions.workspace_tools import WEB_TOOLS, Search, WorkspaceTool
from retinue.store.store import Store
from retinue.tools.bound import RunContext
from retinue.tools.workspace.repository_skills import FoundSkill
from retinue.workspace.builder import WorkspaceBuilder
from retinue.workspace.layout import Layout
from retinue.workspace.memory_folders import Changes, sync_memory
from retinue.workspace.sandbox import check_sandbox
from retinue.workspace.sandboxes import Sandboxes
from retinue.workspace.workspace import Workspace

if TYPE_CHECKING:
    from retinue.workspace.addresses import AddressGuard


class Caller(Protocol):
    """A run, or the application."""

    @property
    def session_id(self) -> str: ...
    @property
    def tenant(self) -> str: ...
    @property
    def revision(self) -> int: ...
    @property
    def store(self) -> Store: ...
    @property
    def record(self) -> Callable[[Observation], Awaitable[None]]: ...
    @property
    def restored(self) -> Callable[[], AbstractAsyncContextManager[None]]: ...


class Access:
    """An app has one, and each declared tool a view of that."""

    def __init__(
        self,
        limits: Limits,
        now: Callable[[], float],
        guard: Callable[[], "AddressGuard"],
        search: Search | None,
    ) -> None:
        self.limits = limits
        self.guard = guard
        self.search = search
        self.manifests = Manifests(kept=4 * limits.warm_sessions)
        self.sandboxes = Sandboxes(limits.idle_sandboxes, now)
        self.tool = WorkspaceTool("bash")
        self.found_skills: dict[tuple[str, int], list[FoundSkill]] = {}  # by session and revision
        self._now = now
        self._syncing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def through(self, tool: WorkspaceTool) -> "Access":
        view = copy(self)
        view.tool = tool
        return view

    def catalog(self, context: Caller) -> Catalog:
        return Catalog(context.store, context.tenant, self.limits, self._now)

    async def manifest(self, context: Caller) -> Manifest:
        return await self.manifests.get(context.store.db, context.session_id, context.revision)

    async def workspace(self, context: Caller) -> Workspace:
        """Built, if need be, as far as the run's revision."""
        async with context.restored():
            return await self._built(context)

    async def _built(self, context: Caller) -> Workspace:
        session_id, catalog = context.session_id, self.catalog(context)
        manifest = await self.manifest(context)
        layout = Layout(context.store.blobs.folder_of(session_id), manifest.environment)
        builder = WorkspaceBuilder(session_id, layout, catalog, self.guard, context.record)
        await fetch_inputs(catalog, manifest)
        ledger = await builder.build(manifest)
        if ledger.revision > manifest.revision:
            manifest = await self.manifests.get(context.store.db, session_id, ledger.revision)
            await fetch_inputs(catalog, manifest)
        workspace = Workspace(layout, ledger, manifest, catalog, self.tool.persistent)
        if workspace.has_lasting_folders and not ledger.is_lasting:
            await builder.make_lasting()
        return workspace

    @asynccontextmanager
    async def working(self, context: Caller) -> AsyncIterator[tuple[Workspace, Changes]]:
        """Around a use of the workspace. Afterwards, the changes say what became of its memory."""
        workspace = await self.workspace(context)
        changes = Changes(_reply_of(context) if workspace.stores else None)
        if not (workspace.has_lasting_folders and (workspace.stores or workspace.revision)):
            yield workspace, changes
            return
        lock = self._syncing.setdefault(context.session_id, asyncio.Lock())
        async with lock:
            await sync_memory(workspace, context.session_id, changes)
        try:
            yield workspace, changes
        finally:
            async with lock:
                await sync_memory(workspace, context.session_id, changes)

    async def admit(self, context: RunContext, expert: Expert[Any]) -> None:
        """Before a run starts or resumes: all is still permitted, and what it needs is there."""
        manifest = await self.manifest(context)
        if manifest.inputs or manifest.skills:
            await check_permitted(self.catalog(context), manifest)
            await self.catalog(context).skills.fetch(s.version_id for s in manifest.skills)
        names = {tool.name for tool in expert.tools if isinstance(tool, WorkspaceTool)}
        environment = manifest.environment
        sandboxed = environment if "bash" in names and isinstance(environment, Sandboxed) else None
        if sandboxed and sandboxed.image is None:
            await check_sandbox()
        if names - WEB_TOOLS:
            workspace = await self.workspace(context)
            if sandboxed and not sandboxed.is_plain and not self.sandboxes.has(context.session_id):
                from retinue.workspace.provisioning import install

                await install(workspace, self.guard)


def _reply_of(caller: Caller) -> str | None:
    """The same for all the calls of one reply, and another for the next."""
    if not isinstance(caller, RunContext):
        return None
    replies = sum(message.role == "assistant" for message in caller.transcript.messages)
    return f"{caller.public.thread_id} {replies}"
