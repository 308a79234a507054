"""The arguments and options that several commands share."""

from typing import Annotated

import typer

DEFAULT_DATABASE = "retinue.db"

_FILE = "A team file, or an Expert, Team or flow as module:attribute."

File = Annotated[str, typer.Argument(metavar="FILE", help=_FILE)]
OptionalFile = Annotated[str | None, typer.Argument(metavar="FILE", help=_FILE)]
Database = Annotated[
    str,
    typer.Option("--db", envvar="RETINUE_DB", metavar="DB", help="A path or a postgresql:// URL."),
]
Model = Annotated[
    str | None,
    typer.Option(
        "--model",
        envvar="RETINUE_MODEL",
        metavar="PROVIDER:NAME",
        help="The model of experts that name none.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
