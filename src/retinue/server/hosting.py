"""The app under a server or a worker. Both drive the same sessions, in the same way."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from retinue.app.app import App
from retinue.app.edge import drive_stored
from retinue.definitions.expert import Expert
from retinue.definitions.team import Team
from retinue.server.loader import Loader
from retinue.server.settings import Settings
from retinue.service.limits import default_limits


@dataclass(frozen=True)
class Declared:
    """What the operator's file holds. `session_options` are arguments to `create_session`."""

    experts: Sequence[Expert | Team] = ()
    session_options: Mapping[str, Any] = field(default_factory=dict)

    def find(self, id: str) -> Expert | Team | None:
        return next((expert for expert in self.experts if expert.id == id), None)


@asynccontextmanager
async def open_app(database: str, settings: Settings, declared: Declared) -> AsyncIterator[App]:
    """It drives the sessions of the declared experts, and those of every stored agent."""
    async with App(
        database,
        experts=declared.experts,
        model=settings.model,
        on_restart=settings.on_restart,
        drive=settings.drive,
        drain_timeout=settings.drain_timeout,
        heartbeat_timeout=settings.heartbeat_timeout,
        allow_addresses=settings.allow_addresses,
        limits=replace(default_limits(), driven_sessions=settings.concurrency),
    ) as app:
        drive_stored(app, Loader(settings))
        yield app
