"""`retinue acp`."""

import sys
from typing import Annotated

import typer

from retinue.cli.setup import options
from retinue.cli.ui.exits import execute

Local = Annotated[
    bool, typer.Option("--local", help="Work in the editor's folder, with no sandbox.")
]


def acp(
    file: options.File,
    local: Local = False,
    model: options.Model = None,
    db: options.Database = options.DEFAULT_DATABASE,
) -> None:
    """Serve a team to an editor, on stdio.

    An editor that speaks the Agent Client Protocol starts this.
    """
    execute(_serve(file, db, model, local=local))


async def _serve(file: str, db: str, model: str | None, *, local: bool) -> None:
    from retinue.core.errors import InvalidInput

    if sys.stdin.seekable() or sys.stdout.seekable():
        raise InvalidInput("An editor starts this, with pipes for input and output, not files.")

    from retinue.cli.setup.stdio import open_served
    from retinue.protocols.acp.agent import serve_stdio

    async with open_served(file, db, model, "acp") as served:
        await serve_stdio(served.call, served.loaded.root.id, local=local)
