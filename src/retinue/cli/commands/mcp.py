"""`retinue mcp`."""

from retinue.cli.setup import options
from retinue.cli.ui.exits import execute


def mcp(
    file: options.File,
    model: options.Model = None,
    db: options.Database = options.DEFAULT_DATABASE,
) -> None:
    """Serve experts as MCP tools, on stdio.

    An MCP client starts this. Each expert or team in FILE is one tool.
    """
    execute(_serve(file, db, model))


async def _serve(file: str, db: str, model: str | None) -> None:
    from retinue.cli.setup.stdio import open_served
    from retinue.protocols.mcp.server import serve_stdio

    async with open_served(file, db, model, "mcp") as served:
        await serve_stdio(served.call)
