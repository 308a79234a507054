"""`retinue check` and `retinue schema`."""

import typer

from retinue.cli import options
from retinue.cli.exits import execute


def check(
    file: options.File,
    model: options.Model = None,
    db: options.Database = options.DEFAULT_DATABASE,
) -> None:
    """Validate a team, and say what it lacks to run.

    Calls no model and stores nothing. Exits with 0 if the team is ready, 1 if something is
    missing, and 2 if the file has a mistake.
    """
    from retinue.cli.checking import check_file

    execute(check_file(file, db, model))


def schema() -> None:
    """Print the team file's JSON Schema."""
    import json

    from retinue.definitions.team_file.format.teams import json_schema

    typer.echo(json.dumps(json_schema(), indent=2))
