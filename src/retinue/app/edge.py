"""What our own edges, such as the server, may do with an app beyond its public API."""

import dataclasses
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from copy import copy
from typing import Any
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from retinue.app.app import App
from retinue.app.inputs import Inputs
from retinue.app.requests import looked_up
from retinue.app.session import Session
from retinue.app.tenancy import Opening as Opening
from retinue.app.tenancy import Tenancy
from retinue.app.turn import Turn
from retinue.app.wiring import Wiring
from retinue.core.binding import STORED
from retinue.core.budget import Budget
from retinue.core.commands import Answer, Batch, Command
from retinue.core.facts import Fact
from retinue.core.manifest import Manifest
from retinue.core.output import Delta
from retinue.core.state import State
from retinue.definitions.environments import Environment
from retinue.definitions.inputs import Input
from retinue.definitions.team import Definition
from retinue.engine.following import follow
from retinue.engine.lineup import Lineup
from retinue.engine.live import Also, LiveSession
from retinue.store.database import Statement

Loader = Callable[[LiveSession], Awaitable[Definition]]


def wiring_of(app: App) -> Wiring:
    return app._tenancy.wiring


def as_tenant(app: App, tenant: str) -> App:
    """The open app, confined to one tenant. Do not close it."""
    view = copy(app)
    view._opened = Tenancy(wiring_of(app), tenant)
    return view


async def current(app: App, session_id: str) -> LiveSession:
    """The session, up to date, for reading its state and following it."""
    return await app._tenancy.current(session_id)


async def live_of(session: Session) -> LiveSession:
    """As `current`, from a handle."""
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
    loaded: WeakKeyDictionary[LiveSession, tuple[int, Lineup]] = WeakKeyDictionary()

    async def source(live: LiveSession) -> Lineup:
        epoch, kept = live.hold.epoch, loaded.get(live)
        if kept is None or kept[0] != epoch:
            kept = loaded[live] = epoch, await wiring.outfitter.lineup(await load(live))
        return kept[1]

    wiring.engine.take_route(STORED, source)


async def prepare_session(
    app: App,
    expert: Definition,
    session_id: str,
    *,
    stored: bool,
    environment: Environment | None = None,
    inputs: Sequence[Input] = (),
    metadata: Mapping[str, Any] | None = None,
    budget: Budget | None = None,
) -> Opening:
    tenancy = app._tenancy
    lineup = await tenancy.wiring.outfitter.lineup(expert)
    opening = await tenancy.prepare(session_id, lineup, environment, inputs, metadata, budget)
    return dataclasses.replace(opening, binding=replace(opening.binding, stored=stored))


async def check_budget(app: App, expert: Definition, budget: Budget | None) -> None:
    """Refuses a cap that could not be kept, which a handle without definitions cannot do."""
    await (await wiring_of(app).outfitter.lineup(expert)).check_budget(budget)


async def create_session(app: App, opening: Opening, also: Sequence[Statement] = ()) -> LiveSession:
    """A session for whichever process holds its route. A conflict in `also` is `SessionExists`."""
    return await app._tenancy.begin(opening, None, also)


async def branch_session(
    session: Session[Any], after_turn: str | None, branch_id: str, also: Sequence[Statement]
) -> None:
    await session._branch(after_turn, branch_id, also)


def inputs_of(app: App) -> Inputs:
    return app._tenancy.inputs


async def manifest_of(app: App, state: State) -> Manifest:
    wiring = wiring_of(app)
    manifests = wiring.outfitter.access.manifests
    return await manifests.get(wiring.store.db, state.session_id, state.revision)


async def commit(
    live: LiveSession, build: Callable[[State], Sequence[Command]], also: Also | None = None
) -> list[Fact]:
    """Commit the commands that `build` makes of the latest state, whole or not at all."""

    async def batch() -> Command:
        built = build(live.state)
        return Batch(
            tuple([await looked_up(live, c) if isinstance(c, Answer) else c for c in built])
        )

    return await live.commit(batch, also=also)
