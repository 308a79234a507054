"""An open app as a server sees it: what all tenants share, and the way to each one's own."""

from collections.abc import Awaitable, Callable, Collection
from functools import partial
from weakref import WeakKeyDictionary

from retinue.catalog import callbacks
from retinue.catalog.keys import Keys
from retinue.catalog.mounted_files import MountedFiles, unused
from retinue.catalog.work import WorkItem, item_of
from retinue.core.binding import STORED
from retinue.core.errors import InvalidInput, StorageError
from retinue.core.facts import Fact
from retinue.core.status import SessionPhase
from retinue.definitions.listeners import Listener
from retinue.definitions.mcp import MCPServer
from retinue.definitions.team import Definition
from retinue.definitions.team_spec import compile_team
from retinue.engine.experts.loaded import LoadedTeam, missing
from retinue.engine.live import LiveSession
from retinue.engine.notifications.notices import Translate
from retinue.engine.reconciler import INTERVAL, Reconciler
from retinue.service.deployments import Start, fire
from retinue.service.indexing import indexers
from retinue.service.reading import SessionReader
from retinue.service.receipts import Receipts
from retinue.service.sealed_keys import SealedKeys
from retinue.service.tenancy import Tenancy
from retinue.service.wiring import Wiring
from retinue.store.garbage import Collected, Collector
from retinue.store.rates import LocalRates
from retinue.store.sessions import DEFAULT_TENANT as DEFAULT_TENANT
from retinue.store.sqlite_file import explain

IDLE_INTERVAL = 60  # seconds

FindDefinition = Callable[[Tenancy, SessionReader], Awaitable[Definition | None]]


class Host:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._store = store = wiring.store
        self.options = wiring.options
        self.folder = store.folder
        self._own_rates = LocalRates()
        self._reconcilers: list[Reconciler] = []
        self.keys = Keys(store.db)
        self.sealed_keys = SealedKeys(store.db)
        self.receipts = Receipts(store.db)
        self.indexers = indexers(wiring)

    def tenancy(self, tenant: str, max_budget: float | None = None) -> Tenancy:
        return Tenancy(self._wiring, tenant, max_budget=max_budget)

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

    def serve_callbacks(
        self, notify: Callable[[Tenancy, str, Fact], Awaitable[None]], types: Collection[str]
    ) -> None:
        """`notify` is a listener to the sessions of each tenant that has set a callback."""

        def listener(tenant: str) -> Listener:
            return Listener(callbacks.LISTENER, partial(notify, self.tenancy(tenant)), types=types)

        self._wiring.notifier.serve_shared(callbacks.LISTENER, listener)

    def keep_running(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        """A protocol's background task, which stops when the app closes."""
        self._wiring.engine.keep_running(name, run)

    def post_managed_webhooks(self, translator: Callable[[Tenancy], Translate]) -> None:
        """Post to those in the Managed Agents format too. Each gets a translator of its own."""
        self._wiring.notifier.translator = lambda tenant: translator(self.tenancy(tenant))

    def fire_deployments(self, start: Start) -> None:
        """From now on. It only stores their sessions, so it need not be one that drives."""

        async def fire_due() -> float | None:
            due_at = await fire(self._wiring, start)  # If one is to come, a server may die over it.
            return None if due_at is None else min(due_at, self.options.clock.now() + INTERVAL)

        self._repeat("fire deployments", fire_due)

    def erase_unused_files(self) -> None:
        """From now on: those that were deleted while they were mounted, and no longer are."""

        async def erase() -> None:
            for tenant, id in await unused(self._store.db):
                await MountedFiles(self.tenancy(tenant).inputs.catalog).erase_if_unused(id)

        self._repeat("erase deleted files", erase)

    def nudge(self) -> None:
        """A deployment has changed, or a session has gone. Other servers notice within a minute."""
        for reconciler in self._reconcilers:
            reconciler.nudge()

    def _repeat(self, purpose: str, run: Callable[[], Awaitable[float | None]]) -> None:
        self._reconcilers.append(Reconciler(self.options.clock, run, purpose, IDLE_INTERVAL))
        self._wiring.engine.keep_running(purpose, self._reconcilers[-1].run)

    def share_credentials(self) -> None:
        """Let the app's own experts use their MCP servers' credentials in any tenant's session."""
        for definition in self.options.experts:
            team = compile_team(definition)
            for seat in (team.root, *team.members.values(), *team.speakers.values()):
                servers = (tool for tool in seat.expert.tools if isinstance(tool, MCPServer))
                self._wiring.loader.mcp.shared |= {x.credential for x in servers if x.credential}

    async def work_item_of(self, token: str) -> WorkItem | None:
        return await item_of(self._store.db, token)

    async def check_writable(self) -> None:
        """Raises `StorageError` unless the database takes writes, and the folder has room."""
        await self._store.check_writable()

    async def book_request(self, key_id: str, seconds: float, ahead: float) -> float | None:
        """How long to wait, if the key cannot book so many more seconds. While a database takes
        no writes, each server counts alone."""
        try:
            return await self._store.db.rates.book(key_id, seconds, ahead)
        except StorageError:
            return await self._own_rates.book(key_id, seconds, ahead)

    async def collect_garbage(self) -> Collected:
        if self._store.storage is None:
            raise InvalidInput("This database has no storage, and so no garbage there to collect.")
        return await Collector(self._store).run()

    async def count_sessions(self, *phases: SessionPhase) -> dict[SessionPhase, int]:
        """Of every tenant."""
        return await self._store.sessions.count(phases)

    def explain(self, error: OSError) -> StorageError:
        """What it means that a file in `folder` could not be written."""
        return explain(self.folder, error)
