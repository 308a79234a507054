"""`retinue db`."""

from typing import Annotated

import typer

from retinue.cli.setup.options import DEFAULT_DATABASE, Database
from retinue.cli.ui.exits import execute
from retinue.cli.ui.text import plain

commands = typer.Typer(help="Upgrade a database, move it, and look after its storage.")

Source = Annotated[str, typer.Argument(metavar="FILE", help="A SQLite database, not in use.")]
Target = Annotated[str, typer.Argument(metavar="URL", help="An empty PostgreSQL database.")]
Storage = Annotated[str, typer.Argument(metavar="STORAGE", help="Such as s3://bucket/prefix.")]


@commands.command()
def copy(source: Source, target: Target) -> None:
    """Copy a SQLite database, whole, to PostgreSQL.

    Its files go to the cluster's shared folder, RETINUE_FOLDER. The original is left in place.
    """
    execute(_copy(source, target))


@commands.command()
def move_files(storage: Storage, database: Database = DEFAULT_DATABASE) -> None:
    """Move a cluster's files from its shared folder, RETINUE_FOLDER, to storage.

    Stop its processes first, and start them again with RETINUE_STORAGE.
    """
    execute(_move_files(database, storage))


@commands.command()
def collect(database: Database = DEFAULT_DATABASE) -> None:
    """Remove from RETINUE_STORAGE what nothing names. Workers do this daily."""
    execute(_collect(database))


@commands.command()
def migrate(database: Database = DEFAULT_DATABASE) -> None:
    """Bring a database to this version's format, as the first process to open it would."""
    execute(_migrate(database))


async def _move_files(database: str, storage: str) -> None:
    from retinue.service.moving import move_to_storage

    moved, folder = await move_to_storage(database, storage)
    for id, why in moved.left.items():
        typer.echo(plain(f"The workspace of session {id} was not moved. {why}"), err=True)
    typer.echo(
        f"Moved {moved.files:,} files and {moved.workspaces:,} workspaces. Start every process "
        f"with RETINUE_STORAGE={plain(storage)}. Nothing was removed from {plain(str(folder))}."
    )


async def _collect(database: str) -> None:
    from retinue import App
    from retinue.app.edge import host_of
    from retinue.cli.setup.opening import existing

    async with App(existing(database), drive=False) as app:
        collected = await host_of(app).collect_garbage()
    typer.echo(f"Removed {collected.objects:,} objects, of {collected.bytes:,} bytes.")


async def _migrate(database: str) -> None:
    from retinue import App
    from retinue.cli.setup.opening import existing

    async with App(existing(database), drive=False):
        typer.echo("The database is up to date.")


async def _copy(source: str, target: str) -> None:
    from retinue.service.moving import copy_to_postgres

    rows, folder = await copy_to_postgres(source, target)
    typer.echo(
        f"Copied {sum(rows.values()):,} rows (sessions: {rows['sessions']:,}, "
        f"facts: {rows['facts']:,}). The files are in {plain(str(folder))}."
    )
