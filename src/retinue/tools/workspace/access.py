"""From the context of a call to its session's catalog, manifest and workspace."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from retinue.catalog.catalog import Catalog
from retinue.catalog.manifests import Manifests
from retinue.catalog.pinning import check_permitted
from retinue.core.limits import Limits
from retinue.core.manifest import Manifest, Sandboxed
from retinue.definitions.expert import Expert
from retinue.definitions.workspace_tools import WorkspaceTool
from retinue.tools.bound import RunContext
from retinue.workspace.builder import WorkspaceBuilder
from retinue.workspace.layout import Layout
from retinue.workspace.sandbox import check_sandbox
from retinue.workspace.workspace import Workspace

if TYPE_CHECKING:
    from retinue.workspace.addresses import AddressGuard


class Access:
    """An app has one."""

    def __init__(
        self, limits: Limits, now: Callable[[], float], guard: Callable[[], "AddressGuard"]
    ) -> None:
        self.limits = limits
        self.guard = guard
        self.manifests = Manifests(kept=4 * limits.warm_sessions)
        self._now = now

    def catalog(self, context: RunContext) -> Catalog:
        return Catalog(context.store, context.tenant, self.limits, self._now)

    async def manifest(self, context: RunContext) -> Manifest:
        return await self.manifests.get(context.store.db, context.session_id, context.revision)

    async def workspace(self, context: RunContext) -> Workspace:
        """Built, if need be, as far as the run's revision."""
        session_id, catalog = context.session_id, self.catalog(context)
        manifest = await self.manifest(context)
        layout = Layout(context.store.blobs.folder_of(session_id), manifest.environment)
        builder = WorkspaceBuilder(session_id, layout, catalog, self.guard, context.record)
        return Workspace(layout, await builder.build(manifest), catalog)

    async def admit(self, context: RunContext, expert: Expert[Any]) -> None:
        """Before a run starts or resumes: all is still permitted, and what it needs is there."""
        manifest = await self.manifest(context)
        if manifest.inputs or manifest.skills:
            await check_permitted(self.catalog(context), manifest)
        names = {tool.name for tool in expert.tools if isinstance(tool, WorkspaceTool)}
        if "bash" in names and isinstance(manifest.environment, Sandboxed):
            await check_sandbox()
        if names - {"web_fetch"}:
            await self.workspace(context)
