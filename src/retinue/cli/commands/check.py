"""`retinue check` and `retinue schema`."""

from typing import Annotated

import typer

from retinue.cli.setup import options
from retinue.cli.ui.exits import execute


def check(
    file: options.File,
    model: options.Model = None,
    db: options.Database = options.DEFAULT_DATABASE,
    live: Annotated[
        bool,
        typer.Option(
            "--live",
            help="Also ask each model, in four small requests, whether it streams, reports usage, "
            "calls tools and takes images.",
        ),
    ] = False,
) -> None:
    """Validate a team, and say what it lacks to run.

    Stores nothing, and calls no model without --live. Exits with 0 if the team is ready, 1 if
    something is missing, and 2 if the file has a mistake.
    """
    from retinue.cli.commands.checks import check_file

    execute(check_file(file, db, model, live=live))


def schema() -> None:
    """Print the team file's JSON Schema."""
    import json

    from retinue.definitions.team_file.format.teams import json_schema

    typer.echo(json.dumps(json_schema(), indent=2))
