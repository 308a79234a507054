"""Every command, in the order that help lists them."""

from typing import Annotated

import typer

from retinue.cli import demo, init
from retinue.cli.commands import (
    acp,
    check,
    db,
    evaluate,
    keys,
    mcp,
    run,
    schedules,
    serve,
    sessions,
    worker,
)

commands = typer.Typer(
    help="Durable sessions for teams of AI experts. New here? Try `retinue demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Loading rich would double the time that help takes.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

for command in demo.demo, init.init, run.run, run.resume, run.chat, check.check, check.schema:
    commands.command()(command)
commands.command("eval")(evaluate.evaluate)
commands.add_typer(sessions.commands, name="sessions")
commands.add_typer(schedules.commands, name="schedules")
commands.command()(serve.serve)
commands.command()(worker.worker)
commands.command()(mcp.mcp)
commands.command()(acp.acp)
commands.add_typer(keys.commands, name="keys")
commands.add_typer(db.commands, name="db")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"retinue {version('retinue')}")
        raise typer.Exit


@commands.callback()
def _before_any(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass
