"""Wires up MCP, which is not imported until an expert has a server."""

from typing import TYPE_CHECKING

from retinue.definitions.expert import Expert
from retinue.definitions.mcp import MCPServer
from retinue.service.options import Options
from retinue.store.sessions import DEFAULT_TENANT
from retinue.tools.bound import RunContext, Toolset

if TYPE_CHECKING:
    from retinue.tools.mcp import Attachments


class MCPServers:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.shared: set[str] = set()  # the default tenant's credentials that serve every tenant
        self._attachments: Attachments | None = None

    def toolsets_of(self, expert: Expert) -> list[Toolset]:
        return [self._toolset(item) for item in expert.tools if isinstance(item, MCPServer)]

    async def detach_idle(self) -> None:
        """For an app that is about to close, while it can still record the changes."""
        if self._attachments is not None:
            await self._attachments.detach(lambda context: not context.driven())

    async def aclose(self) -> None:
        if self._attachments is not None:
            await self._attachments.detach(lambda context: True)

    def _toolset(self, server: MCPServer) -> Toolset:
        from retinue.tools.mcp import Attachments, Means

        if self._attachments is None:
            options = self._options
            self._attachments = Attachments(Means(options.limits, options.guard, self._secret))
        return self._attachments.toolset(server)

    async def _secret(self, context: RunContext, credential_id: str) -> str:
        from retinue.catalog.catalog import Catalog
        from retinue.catalog.oauth import Tokens

        tenant = DEFAULT_TENANT if credential_id in self.shared else context.tenant
        catalog = Catalog(context.store, tenant, self._options.limits, self._options.clock.now)
        return await Tokens(catalog, self._options.guard.client).current(credential_id)
