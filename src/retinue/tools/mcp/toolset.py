"""An app's MCP servers, each attached to the sessions that use it."""

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from retinue.definitions.mcp import MCPServer
from retinue.tools.bound import RunContext, ToolGroup, Toolset
from retinue.tools.mcp.attachment import Attachment, Means
from retinue.tools.mcp.tool import MCPTool

log = logging.getLogger(__name__)


class Attachments:
    """A session's experts share a connection. Sessions never do: a server may keep state."""

    def __init__(self, means: Means) -> None:
        self._means = means
        self._attached: dict[object, Attachment] = {}
        self._removals: set[asyncio.Task[None]] = set()

    def toolset(self, server: MCPServer) -> Toolset:
        return _Toolset(server, self)

    def of(self, server: MCPServer, context: RunContext) -> Attachment:
        key = context.session_id, _identity(server)
        if key not in self._attached:
            attachment = Attachment(server, self._means, context, lambda: self._attached.pop(key))
            self._attached[key] = attachment
            self._removals.add(attachment.removed)
            attachment.removed.add_done_callback(self._removals.discard)
        return self._attached[key]

    async def detach(self, which: Callable[[RunContext], bool]) -> None:
        for attachment in list(self._attached.values()):
            if which(attachment.context):
                attachment.close()
        staying = {attachment.removed for attachment in self._attached.values()}
        await asyncio.gather(*(self._removals - staying))


@dataclass(frozen=True)
class _Toolset:
    server: MCPServer
    attachments: Attachments
    warned: set[str] = field(default_factory=set, compare=False)

    async def tools_for(self, context: RunContext) -> ToolGroup:
        server = self.server
        attachment = self.attachments.of(server, context)
        if not context.call_id or not attachment.tools:  # A call does its own checking.
            await attachment.refresh(context)
        by_name = {tool.name: tool for tool in attachment.tools}
        if by_name:
            self._warn_of_strays(by_name)
            server = _failing_closed(server, by_name)
        tools = [
            MCPTool(server, by_name[name], attachment)
            for name in sorted(by_name)  # A provider's cache is keyed on the order too.
            if name not in server.without and (server.only is None or name in server.only)
        ]
        if not (tools and attachment.instructions):
            return ToolGroup(tools)
        source = f"The MCP server {server.name} says this about its own tools:"
        return ToolGroup(tools, f"{source}\n{attachment.instructions}")

    def _warn_of_strays(self, listed: Collection[str]) -> None:
        """A name that matches no tool is no error, since lists may change."""
        server = self.server
        verdicts = server.approval if isinstance(server.approval, Mapping) else {}
        named = {*(server.only or ()), *server.without, *server.idempotent, *verdicts}
        if strays := named - {"*", *listed, *self.warned}:
            self.warned.update(strays)
            message = "The options of the MCP server %r name %r, but its tools are %.1000r"
            log.warning(message, server.name, sorted(strays), sorted(listed))


def _failing_closed(server: MCPServer, listed: Collection[str]) -> MCPServer:
    """If a tool that needs approval is not listed, any tool without a verdict may be that one."""
    verdicts = server.approval if isinstance(server.approval, Mapping) else {}
    if any(asks and name != "*" and name not in listed for name, asks in verdicts.items()):
        return replace(server, approval={**verdicts, "*": True})
    return server


def _identity(server: MCPServer) -> object:
    """All that bears on the connection, as opposed to what one expert may do with it."""
    program = server.command, server.args, frozenset(server.env.items()), server.cwd
    endpoint = server.url, frozenset(server.headers.items()), server.guarded
    return server.name, server.credential, server.credential_env, program, endpoint
