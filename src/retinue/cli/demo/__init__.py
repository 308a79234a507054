"""`retinue demo`: a team surveys the current folder, and survives being killed."""

from typing import Annotated

import typer


def demo(
    model: Annotated[
        str | None,
        typer.Option(
            metavar="PROVIDER:NAME",
            help="A real model, in place of the script. It is sent what the tools read.",
        ),
    ] = None,
    db: Annotated[
        str | None,
        typer.Option("--db", metavar="DB", help="By default, a file in a new temporary folder."),
    ] = None,
) -> None:
    """Watch a team survive kill -9, with no key."""
    from retinue.cli.demo.stage import present

    raise typer.Exit(present(model, db))
