"""`retinue demo`: a team surveys the current folder, and survives being killed."""

from typing import Annotated

import typer

from retinue.cli.ui.exits import execute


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
    console: Annotated[
        bool,
        typer.Option("--console", help="Watch and steer the team in a browser, with no crash."),
    ] = False,
) -> None:
    """Watch a team survive kill -9, with no key."""
    if console:
        from retinue.cli.demo import in_browser

        return execute(in_browser.show(model, db))

    from retinue.cli.demo import in_terminal

    raise typer.Exit(in_terminal.show(model, db))
