"""`retinue worker`."""

from typing import Annotated, Any

import typer

from retinue.cli.setup import options
from retinue.cli.ui.exits import execute
from retinue.cli.ui.text import log_with_times

Concurrency = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="The most sessions to drive at once. [default: 100]"),
]


def worker(
    file: options.OptionalFile = None,
    concurrency: Concurrency = None,
    db: options.Database = options.DEFAULT_DATABASE,
    model: options.Model = None,
) -> None:
    """Drive a cluster's sessions.

    It drives those of the experts in FILE and of every stored agent, with the same RETINUE_
    variables as `serve`. On SIGTERM it lets started tools finish, and hands its sessions on.
    """
    execute(_work(file, db, model, concurrency=concurrency))


async def _work(file: str | None, db: str, model: str | None, **given: Any) -> None:
    import asyncio
    import signal

    from retinue.cli.setup.hosting import open_app
    from retinue.cli.setup.loading import load
    from retinue.core.errors import InvalidInput
    from retinue.server.settings import Settings
    from retinue.service.location import is_postgres

    if not is_postgres(db):
        raise InvalidInput(
            "A worker needs a cluster: pass --db postgresql://... On SQLite, `retinue serve` "
            "drives its own sessions."
        )
    log_with_times()
    loaded = await load(file, db, model)
    settings = Settings.load(model=loaded.model, drive=True, **given)
    stopped = asyncio.Event()
    for stop in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(stop, stopped.set)
    async with open_app(db, settings, loaded):
        typer.echo(f"Driving up to {settings.concurrency} sessions at once")
        await stopped.wait()
        typer.echo(f"Draining for up to {settings.drain_timeout:g} s")
