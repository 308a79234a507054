"""What our own edges, such as the server, may do with an app beyond its public API."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from typing import Any
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from retinue.app.app import App
from retinue.app.requests import looked_up
from retinue.app.session import Session
from retinue.app.tenancy import Tenancy
from retinue.app.wiring import Wiring
from retinue.core.binding import STORED
from retinue.core.commands import Answer, Batch, Command
from retinue.core.facts import Fact
from retinue.core.state import State
from retinue.definitions.expert import Expert
from retinue.definitions.team import Team
from retinue.engine.lineup import Lineup
from retinue.engine.live import Also, LiveSession
from retinue.store.database import Statement

Loader = Callable[[LiveSession], Awaitable[Expert | Team]]


def wiring_of(app: App) -> Wiring:
    return app._tenancy.wiring


def as_tenant(app: App, tenant: str) -> App:
    """The open app, confined to one tenant. Do not close it."""
    view = copy(app)
    view._opened = Tenancy(wiring_of(app), tenant)
    return view


async def live_of(session: Session) -> LiveSession:
    """The session, up to date, for reading its state and following it."""
    return await session._current()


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


async def create_session(
    app: App,
    expert: Expert | Team,
    session_id: str,
    *,
    stored: bool,
    metadata: Mapping[str, Any] | None = None,
    also: Sequence[Statement] = (),
) -> Session:
    """A session for whichever process holds its route. A conflict in `also` is `SessionExists`."""
    tenancy = app._tenancy
    lineup = await tenancy.wiring.outfitter.lineup(expert)
    binding = replace(tenancy.binding(lineup, metadata), stored=stored)
    live = await tenancy.create(session_id, binding, lineup.root_thread(), None, also=also)
    return Session(tenancy, live, None)


async def delete_session(app: App, session_id: str, also: Sequence[Statement]) -> None:
    await app._tenancy.delete(session_id, also)


async def commit(
    session: Session, build: Callable[[State], Sequence[Command]], also: Also | None = None
) -> list[Fact]:
    """Commit the commands that `build` makes of the latest state, whole or not at all."""
    live = await session._open()

    async def batch() -> Command:
        built = build(live.state)
        return Batch(
            tuple([await looked_up(live, c) if isinstance(c, Answer) else c for c in built])
        )

    return await live.commit(batch, also=also)
