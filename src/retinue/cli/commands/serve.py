"""`retinue serve`."""

from typing import TYPE_CHECKING, Annotated

import typer

from retinue.cli.setup import options
from retinue.cli.ui.exits import execute
from retinue.cli.ui.text import log_with_times

if TYPE_CHECKING:
    from retinue.server.context import Server

Host = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Where to listen. [default: 127.0.0.1]")
]
Port = Annotated[
    int | None, typer.Option(min=0, max=65535, help="0 takes a free one. [default: 8420]")
]
Drive = Annotated[
    bool | None,
    typer.Option("--drive/--no-drive", help="Whether to run sessions, or leave that to workers."),
]
Origins = Annotated[
    list[str] | None,
    typer.Option("--cors-origin", metavar="ORIGIN", help="Let its pages call the API. Repeatable."),
]


def serve(
    file: options.OptionalFile = None,
    host: Host = None,
    port: Port = None,
    db: options.Database = options.DEFAULT_DATABASE,
    model: options.Model = None,
    drive: Drive = None,
    cors_origins: Origins = None,
) -> None:
    """Serve the Managed Agents API and the console.

    The experts in FILE appear as agents. Other settings are RETINUE_ variables.
    """
    execute(_serve(file, db, model, host=host, port=port, drive=drive, cors_origins=cors_origins))


async def _serve(file: str | None, db: str, model: str | None, **given: object) -> None:

    from retinue.app.edge import host_of
    from retinue.cli.setup.hosting import open_app
    from retinue.cli.setup.loading import load
    from retinue.protocols.managed import background
    from retinue.protocols.routes import ROUTERS
    from retinue.server import serving
    from retinue.server.context import Server
    from retinue.server.settings import Settings

    log_with_times()
    loaded = await load(file, db, model)
    settings = Settings.load(model=loaded.model, **given)
    with serving.listen(settings) as listener:
        async with open_app(db, settings, loaded) as app:
            server = Server(host_of(app), settings, loaded)
            background.start(server)
            await serving.serve(server, listener, ROUTERS, _announce)


async def _announce(server: "Server", url: str) -> None:
    if not server.settings.api_key and (key := await server.keys.create_first()):
        typer.echo(f"Your first API key, shown only this once: {key}")
        link = await server.sign_ins.link(url, key)
        typer.echo(f"This link signs you in to the console, once: {link}")
    typer.echo(f"Listening on {url} (the console is at /console)")
