"""The app under a server or a worker. Both drive the same sessions, in the same way."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from retinue.app.app import App
from retinue.app.edge import declare_schedules, host_of
from retinue.core.budget import capped
from retinue.definitions.model_limit import ModelLimit, checked_limits
from retinue.protocols.a2a.push import post_notifications
from retinue.server.declared import Declared
from retinue.server.loader import Loader
from retinue.server.settings import Settings
from retinue.service.limits import default_limits


@asynccontextmanager
async def open_app(database: str, settings: Settings, declared: Declared) -> AsyncIterator[App]:
    """It drives the sessions of the declared experts, and those of every stored agent."""
    days, limits = settings.retention_days, settings.model_limits.items()
    operators = {name: ModelLimit(**each) for name, each in limits}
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
        retention=timedelta(days=days) if days else None,
        model_limits=checked_limits(declared.model_limits) | checked_limits(operators),
    ) as app:
        host_of(app).drive_stored(Loader(settings))
        host_of(app).post_webhooks()
        post_notifications(host_of(app))
        if settings.share_file:
            host_of(app).share_credentials()
        if declared.schedules is not None:
            schedules = {k: _within_max(v, settings) for k, v in declared.schedules.items()}
            await declare_schedules(app, declared.experts[0].id, schedules)
        yield app


def _within_max(schedule: Mapping[str, Any], settings: Settings) -> Mapping[str, Any]:
    """Clients can prompt the sessions that it creates."""
    if schedule.get("session_id"):
        return schedule
    return {**schedule, "budget": capped(schedule.get("budget"), settings.max_budget)}
