"""A team that is served on standard input and output, to the one client that started it."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, redirect_stdout
from dataclasses import replace
from typing import NamedTuple

from retinue.app.edge import host_of
from retinue.catalog.keys import Key
from retinue.cli.setup.hosting import open_app
from retinue.cli.setup.loading import Loaded, load
from retinue.cli.setup.readiness import require_models
from retinue.cli.ui.text import log_with_times
from retinue.server.context import Call, Server
from retinue.server.settings import Settings
from retinue.service.host import DEFAULT_TENANT

DRAIN_TIMEOUT = 1  # A client that has closed our input soon kills us.


class Served(NamedTuple):
    loaded: Loaded
    call: Call


@asynccontextmanager
async def open_served(
    file: str, database: str, model: str | None, by: str
) -> AsyncIterator[Served]:
    """`by` is who the log says has answered a ticket. The file's schedules are left alone."""
    log_with_times()
    with redirect_stdout(sys.stderr):  # The file's modules may print as they are imported.
        loaded = await load(file, database, model)
    await require_models(loaded)
    settings = Settings.load(model=loaded.model, drain_timeout=DRAIN_TIMEOUT)
    declared = replace(loaded, schedules=None)
    async with open_app(database, settings, declared) as app:
        server = Server(host_of(app), settings, declared)
        yield Served(loaded, Call(server, Key(by, DEFAULT_TENANT)))
