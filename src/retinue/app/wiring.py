"""Choosing the implementations that an app runs on, and starting and stopping them."""

import os
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from retinue.app.options import Options
from retinue.app.outfitter import Outfitter
from retinue.core.errors import InvalidInput
from retinue.engine.engine import Engine
from retinue.engine.lineup import Lineup
from retinue.engine.live import LiveSession
from retinue.engine.staff import LineupSource, Staff
from retinue.store.sqlite import SQLite
from retinue.store.store import Store


@dataclass(frozen=True)
class Wiring:
    """All that an open app consists of."""

    options: Options
    store: Store
    engine: Engine
    outfitter: Outfitter
    _closing: AsyncExitStack

    async def aclose(self) -> None:
        async with self._closing:
            await self.engine.drain(self.options.drain_timeout)


async def wire(options: Options) -> Wiring:
    async with AsyncExitStack() as closing:
        outfitter = Outfitter(options.model, options.limits, drives=options.drive)
        closing.push_async_callback(outfitter.aclose)
        staff = Staff(options.deps)
        for expert in options.experts:
            staff.by_route[expert.id] = _always(await outfitter.lineup(expert))
        store = await _open_store(os.fspath(options.database))
        engine = Engine(store, options.clock, options.limits, staff, drive=options.drive)
        closing.push_async_callback(engine.close)
        await engine.start()
        return Wiring(options, store, engine, outfitter, closing.pop_all())


async def _open_store(database: str) -> Store:
    if "://" in database or "\0" in database or database.strip() in ("", ":memory:"):
        raise InvalidInput('The database must be the path of a file, such as "retinue.db".')
    path = Path(database).expanduser().resolve()
    folder = path.with_name(f"{path.name}-files")
    return Store(await SQLite.open(path, folder), folder)


def _always(lineup: Lineup) -> LineupSource:
    async def source(session: LiveSession) -> Lineup:
        return lineup

    return source
