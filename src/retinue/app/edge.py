"""What our own edges, such as the server, may do with an app beyond its public API."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from copy import copy
from typing import Any
from weakref import WeakKeyDictionary

from retinue.app.app import App
from retinue.app.session import Session
from retinue.app.turn import Turn
from retinue.core.binding import STORED
from retinue.core.budget import Budget
from retinue.core.facts import Fact
from retinue.core.output import Delta
from retinue.definitions.team import Definition
from retinue.engine.experts.loaded import LoadedTeam
from retinue.engine.following import follow
from retinue.engine.live import LiveSession
from retinue.service.tenancy import Tenancy
from retinue.service.wiring import Wiring
from retinue.store.database import Statement

Loader = Callable[[LiveSession], Awaitable[Definition]]


def wiring_of(app: App) -> Wiring:
    return app._tenancy.wiring


def as_tenant(app: App, tenant: str) -> App:
    """The open app, confined to one tenant. Do not close it."""
    view = copy(app)
    view._opened = Tenancy(wiring_of(app), tenant)
    return view


def tenancy_of(app: App) -> Tenancy:
    return app._tenancy


async def live_of(session: Session) -> LiveSession:
    """The session, up to date."""
    return await session._current()


async def facts_of(turn: Turn[Any]) -> AsyncGenerator[Fact]:
    """A turn's facts from its start, and then new ones, until its session is closed."""
    async with aclosing(follow(await turn._open(), turn._opened - 1)) as facts:
        async for fact in facts:
            if not isinstance(fact, Delta) and fact.turn_id == turn.id:
                yield fact


def drive_stored(app: App, load: Loader) -> None:
    """Have the app drive every stored session. `load` is asked each time that one is taken."""
    wiring = wiring_of(app)
    loaded: WeakKeyDictionary[LiveSession, tuple[int, LoadedTeam]] = WeakKeyDictionary()

    async def source(live: LiveSession) -> LoadedTeam:
        epoch, kept = live.lease.epoch, loaded.get(live)
        if kept is None or kept[0] != epoch:
            kept = loaded[live] = epoch, await wiring.loader.load(await load(live))
        return kept[1]

    wiring.engine.take_route(STORED, source)


async def check_budget(app: App, expert: Definition, budget: Budget | None) -> None:
    """Refuses a cap that could not be kept, which a handle without definitions cannot do."""
    await (await wiring_of(app).loader.load(expert)).check_budget(budget)


async def branch_session(
    session: Session[Any], after_turn: str | None, branch_id: str, also: Sequence[Statement]
) -> None:
    await session._branch(after_turn, branch_id, also)
