"""From the site of a call to its session's catalog, manifest and workspace."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from retinue.catalog.catalog import Catalog
from retinue.catalog.manifests import Manifests
from retinue.catalog.pinning import check_permitted
from retinue.core.limits import Limits
from retinue.core.manifest import Manifest, Sandboxed
from retinue.definitions.expert import Expert
from retinue.definitions.workspace_tools import WorkspaceTool
from retinue.tools.offer import Site
from retinue.workspace.builder import Builder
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

    def catalog(self, site: Site) -> Catalog:
        return Catalog(site.store, site.tenant, self.limits, self._now)

    async def manifest(self, site: Site) -> Manifest:
        return await self.manifests.get(site.store.db, site.context.session_id, site.revision)

    async def workspace(self, site: Site) -> Workspace:
        """Built, if need be, as far as the run's revision."""
        session_id, catalog = site.context.session_id, self.catalog(site)
        manifest = await self.manifest(site)
        layout = Layout(site.store.blobs.folder_of(session_id), manifest.environment)
        builder = Builder(session_id, layout, catalog, self.guard, site.record)
        return Workspace(layout, await builder.build(manifest), catalog)

    async def admit(self, site: Site, expert: Expert[Any]) -> None:
        """Before a run starts or resumes: all is still permitted, and what it needs is there."""
        manifest = await self.manifest(site)
        if manifest.inputs or manifest.skills:
            await check_permitted(self.catalog(site), manifest)
        names = {tool.name for tool in expert.tools if isinstance(tool, WorkspaceTool)}
        if "bash" in names and isinstance(manifest.environment, Sandboxed):
            await check_sandbox()
        if names - {"web_fetch"}:
            await self.workspace(site)
