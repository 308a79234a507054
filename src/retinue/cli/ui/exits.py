"""How a command ends."""

from collections.abc import Coroutine
from enum import IntEnum
from typing import Any

import typer

from retinue.cli.ui.text import guard_logs, plain


class Exit(IntEnum):
    SUCCEEDED = 0
    FAILED = 1
    MISUSE = 2
    AWAITING = 3
    INTERRUPTED = 130


def execute(command: Coroutine[Any, Any, int | None]) -> None:
    """Runs a command, and exits with the code that it returns. Our errors get no traceback."""
    import asyncio

    from retinue.core.errors import RetinueError
    from retinue.threads import new_event_loop

    guard_logs()
    try:
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            code = runner.run(command)
    except RetinueError as error:
        complain(str(error))
        code = _exit_for(error)
    if code:
        raise typer.Exit(int(code))


def _exit_for(error: Exception) -> Exit:
    from retinue.core.errors import AppClosed, StorageError, TurnFailed

    return Exit.FAILED if isinstance(error, StorageError | TurnFailed | AppClosed) else Exit.MISUSE


def complain(message: str) -> None:
    typer.echo(f"{typer.style('error:', fg='red', bold=True)} {plain(message)}", err=True)
