"""`retinue db`."""

from typing import Annotated

import typer

from retinue.cli.ui.exits import execute
from retinue.cli.ui.text import plain

commands = typer.Typer(help="Move a database to PostgreSQL.")

Source = Annotated[str, typer.Argument(metavar="FILE", help="A SQLite database, not in use.")]
Target = Annotated[str, typer.Argument(metavar="URL", help="An empty PostgreSQL database.")]


@commands.command()
def copy(source: Source, target: Target) -> None:
    """Copy a SQLite database, whole, to PostgreSQL.

    Its files go to the cluster's folder, RETINUE_FOLDER. The original is left in place.
    """
    execute(_copy(source, target))


async def _copy(source: str, target: str) -> None:
    from retinue.service.moving import copy_to_postgres

    rows, folder = await copy_to_postgres(source, target)
    typer.echo(
        f"Copied {sum(rows.values()):,} rows (sessions: {rows['sessions']:,}, "
        f"facts: {rows['facts']:,}). The files are in {plain(str(folder))}."
    )
