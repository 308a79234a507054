"""An open app as a server sees it: what all tenants share, and the way to each one's own."""

from collections.abc import Awaitable, Callable
from weakref import WeakKeyDictionary

from retinue.catalog.keys import Keys
from retinue.core.binding import STORED
from retinue.core.errors import StorageError
from retinue.core.status import SessionPhase
from retinue.definitions.team import Definition
from retinue.engine.experts.loaded import LoadedTeam, missing
from retinue.engine.live import LiveSession
from retinue.service.indexing import indexers
from retinue.service.reading import SessionReader
from retinue.service.receipts import Receipts
from retinue.service.sealed_keys import SealedKeys
from retinue.service.tenancy import Tenancy
from retinue.service.wiring import Wiring
from retinue.store.sessions import DEFAULT_TENANT as DEFAULT_TENANT
from retinue.store.sqlite_file import explain

FindDefinition = Callable[[Tenancy, SessionReader], Awaitable[Definition | None]]


class Host:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._store = store = wiring.store
        self.options = wiring.options
        self.folder = store.folder
        self.keys = Keys(store.db)
        self.sealed_keys = SealedKeys(store.db)
        self.receipts = Receipts(store.db)
        self.indexers = indexers(wiring)

    def tenancy(self, tenant: str) -> Tenancy:
        return Tenancy(self._wiring, tenant)

    def drive_stored(self, find: FindDefinition) -> None:
        """Drive every stored agent's sessions. `find` is asked each time that one is taken."""
        loaded: WeakKeyDictionary[LiveSession, tuple[int, LoadedTeam]] = WeakKeyDictionary()

        async def source(live: LiveSession) -> LoadedTeam:
            epoch, kept = live.lease.epoch, loaded.get(live)
            if kept is None or kept[0] != epoch:
                definition = await find(self.tenancy(live.tenant), SessionReader(live))
                if definition is None:
                    raise missing(live.binding.expert_id)
                kept = loaded[live] = epoch, await self._wiring.loader.load(definition)
            return kept[1]

        self._wiring.engine.take_route(STORED, source)

    def post_webhooks(self) -> None:
        """Post to the webhooks that tenants have registered."""
        self._wiring.notifier.serve_stored(lambda: self.options.guard)

    async def check_writable(self) -> None:
        """Raises `StorageError` unless the database takes writes, and the folder has room."""
        await self._store.check_writable()

    async def count_sessions(self, *phases: SessionPhase) -> dict[SessionPhase, int]:
        """Of every tenant."""
        return await self._store.sessions.count(phases)

    def explain(self, error: OSError) -> StorageError:
        """What it means that a file in `folder` could not be written."""
        return explain(self.folder, error)
