"""The tools of MCP servers. Importing this is slow, so it waits until an expert has one."""

from retinue.tools.mcp.attachment import Means
from retinue.tools.mcp.toolset import Attachments

__all__ = ["Attachments", "Means"]
