"""Choosing the implementations that an app runs on, and starting and stopping them."""

import os
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from retinue.catalog.sealing import require_key_variable
from retinue.core.errors import InvalidInput
from retinue.dispatch.dispatcher import Dispatcher
from retinue.dispatch.embedded import Embedded
from retinue.engine.engine import Engine
from retinue.engine.experts.registry import ExpertRegistry
from retinue.engine.notifications.notifier import Notifier
from retinue.engine.reconciler import Reconciler
from retinue.engine.upkeep import Upkeep
from retinue.service.loader import ExpertLoader
from retinue.service.location import (
    is_postgres,
    require_cluster_extra,
    shared_folder,
    sqlite_paths,
    storage_at,
)
from retinue.service.options import Options, accept_retention
from retinue.service.sandboxes import watch
from retinue.service.workplaces import open_workplace
from retinue.store.sqlite import SQLite
from retinue.store.storage.cache import Cache
from retinue.store.store import Store

LAST_DELIVERIES = 5.0  # seconds

_Opened = tuple[Store, Dispatcher, Callable[[Engine], None]]  # The last starts its upkeep.


@dataclass(frozen=True)
class Wiring:
    """All that an open app consists of."""

    options: Options
    store: Store
    engine: Engine
    loader: ExpertLoader
    scheduler: Reconciler
    notifier: Notifier
    _closing: AsyncExitStack

    async def aclose(self) -> None:
        async with self._closing:
            await self.engine.drain(self.options.drain_timeout)
            await self.notifier.drain(min(self.options.drain_timeout, LAST_DELIVERIES))
            await self.loader.mcp.detach_idle()


async def wire(options: Options, fire: Callable[[Wiring], Awaitable[float | None]]) -> Wiring:
    """`fire` fires the schedules that are due, and returns when one is next."""
    async with AsyncExitStack() as closing:
        loader = ExpertLoader(options)
        closing.push_async_callback(loader.aclose)
        workplace = partial(open_workplace, loader.access)
        registry = ExpertRegistry(options.deps, loader.hooks_of(), workplace, loader.load)
        registry.admissions.append(loader.access.admit)
        for expert in options.experts:
            registry.assign_route(await loader.load(expert))
        store, dispatcher, start_upkeep = await _open_store(options, closing)
        if store.copies is not None:
            store.copies.vacate = loader.access.sandboxes.end_of
            closing.push_async_callback(loader.access.sandboxes.aclose)  # before the cache goes
        engine = Engine(
            store,
            dispatcher,
            options.clock,
            options.limits,
            registry,
            drive=options.drive,
            retention=accept_retention(options.retention),
            model_limits=options.model_limits,
            heartbeat_timeout=options.heartbeat_timeout,
        )
        closing.push_async_callback(engine.close)
        loader.access.sandboxes.watch = partial(watch, engine, loader.access.sandboxes)
        notifier = Notifier(engine, options.heartbeat_timeout)
        closing.push_async_callback(notifier.close)
        await notifier.add(options.listeners)  # First, so that they hear of what is recovered.
        await engine.start()
        start_upkeep(engine)
        scheduler = Reconciler(options.clock, lambda: fire(wiring), "fire schedules")
        wiring: Wiring = Wiring(
            options, store, engine, loader, scheduler, notifier, closing.pop_all()
        )
        if options.drive:
            engine.keep_running("scheduler", scheduler.run)
        return wiring


async def _open_store(options: Options, closing: AsyncExitStack) -> _Opened:
    """A file means one machine, and a PostgreSQL URL a cluster."""
    database = os.fspath(options.database)
    if is_postgres(database):
        return await _open_cluster(database, options, closing)
    if options.folder is not None or options.storage is not None:
        raise InvalidInput(
            "folder and storage are for PostgreSQL. A SQLite file has its folder beside it."
        )
    path, folder = sqlite_paths(database)
    db = await SQLite.open(path, folder)
    store = Store(db, folder)
    return store, Embedded(store, db.watch, options.limits.driven_sessions), lambda engine: None


async def _open_cluster(url: str, options: Options, closing: AsyncExitStack) -> _Opened:
    await require_cluster_extra()
    from retinue.dispatch.cluster.dispatcher import Cluster
    from retinue.store.postgres.installation import claim_collection, open_postgres

    if storage := storage_at(options.storage):
        require_key_variable()
    timeout = options.heartbeat_timeout
    db, folder = await open_postgres(url, shared_folder(options.folder), timeout, storage)
    closing.push_async_callback(db.close)
    cluster = Cluster(db, timeout, options.limits.driven_sessions)
    if storage is None:
        return Store(db, folder), cluster, lambda engine: None
    closing.push_async_callback((cache := Cache(folder)).close)
    await cache.open()
    claim = partial(claim_collection, db)
    return Store(db, cache.folder, storage), cluster, lambda e: Upkeep(e, cache, claim).start()
