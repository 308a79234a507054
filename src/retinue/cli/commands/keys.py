"""`retinue keys`."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from retinue.cli.setup import options
from retinue.cli.ui.exits import execute

if TYPE_CHECKING:
    from retinue.catalog.keys import Keys

commands = typer.Typer(help="Create, list and revoke the server's API keys.", no_args_is_help=True)


@commands.command()
def create(
    tenant: Annotated[str, typer.Option(help="Whose sessions and agents it reaches.")] = "default",
    name: Annotated[str, typer.Option(help="A label, for the list.")] = "",
    requests_per_minute: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="Instead of the server's limit.")
    ] = None,
    open_streams: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="Instead of the server's limit.")
    ] = None,
    db: options.Database = options.DEFAULT_DATABASE,
    environment: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Open only the work of this self-hosted environment."),
    ] = None,
) -> None:
    """Print a new key. It cannot be shown again."""

    async def act(keys: "Keys") -> None:
        key, secret = await keys.create(
            tenant, name, requests_per_minute, open_streams, environment
        )
        typer.echo(f"Created {key.id} for the tenant {key.tenant}.", err=True)
        typer.echo(secret)

    execute(_with_keys(db, act))


@commands.command("list")
def list_keys(db: options.Database = options.DEFAULT_DATABASE, json: options.Json = False) -> None:
    """List the keys, without their secrets."""

    async def act(keys: "Keys") -> None:
        from datetime import datetime

        import msgspec

        found = await keys.list()
        if json:
            return typer.echo(msgspec.json.encode(found).decode())
        width = max((len(key.tenant) for key in found), default=0)
        for key in found:
            state = "revoked" if key.revoked_at else "active"
            made = f"{datetime.fromtimestamp(key.created_at):%Y-%m-%d %H:%M}"
            label = f"{key.name} (workers of {key.environment})" if key.environment else key.name
            typer.echo(f"{key.id:16}  {key.tenant:{width}}  {made}  {state:7}  {label}".strip())
        return None

    execute(_with_keys(db, act))


@commands.command()
def revoke(id: str, db: options.Database = options.DEFAULT_DATABASE) -> None:
    """Stop a key from working, on every server."""
    execute(_with_keys(db, lambda keys: keys.revoke(id)))


async def _with_keys(db: str, act: Callable[["Keys"], Awaitable[None]]) -> None:
    from retinue.app.app import App
    from retinue.app.edge import host_of

    async with App(db, drive=False) as app:
        await act(host_of(app).keys)
