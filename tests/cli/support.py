"""Running the command line."""

import sys

from typer.testing import CliRunner

from retinue.cli.commands import commands

PROGRAM = [sys.executable, "-m", "retinue.cli"]


def retinue(*arguments, input=None):
    """Runs a command in this process. The result has `exit_code`, `stdout` and `stderr`."""
    arguments = [str(argument) for argument in arguments]
    return CliRunner().invoke(commands, arguments, input=input, catch_exceptions=False)
