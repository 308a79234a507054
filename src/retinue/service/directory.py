"""A tenant's sessions at a glance. Reading them leaves the engine's warm sessions alone."""

from collections.abc import AsyncGenerator, Collection, Sequence
from typing import NamedTuple

from retinue.core.content import Content
from retinue.core.facts import Fact, RunQueued
from retinue.core.manifest import Manifest
from retinue.core.state import State
from retinue.core.status import SessionPhase
from retinue.service.tenancy import Tenancy
from retinue.store import details, listing
from retinue.store.excerpts import first_facts
from retinue.store.sessions import SessionRecord

_OPENING_FACTS = 5  # The thread's opening, perhaps hooks, a budget and a title, and a prompt.


class Listed(NamedTuple):
    """`details` is what a server has stored beside the session, if anything."""

    record: SessionRecord
    details: bytes | None


class Directory:
    def __init__(self, tenancy: Tenancy) -> None:
        self._store = tenancy.wiring.store
        self._manifests = tenancy.wiring.loader.access.manifests
        self._tenancy = tenancy
        self._tenant = tenancy.owner

    async def get(self, session_id: str) -> Listed:
        return Listed(await self._tenancy.record(session_id), await self.details(session_id))

    async def details(self, session_id: str) -> bytes | None:
        """Of a session that is known to be the tenant's."""
        return await details.read(self._store.db, session_id)

    async def scan(
        self, phases: Collection[SessionPhase], past: int, *, ascending: bool, size: int = 200
    ) -> AsyncGenerator[list[Listed]]:
        """The sessions in those phases whose keys lie past one, `size` at a time."""
        db, tenant, among = self._store.db, self._tenant, self._tenancy.subset
        while page := await listing.sessions(db, tenant, phases, past, ascending, size, among):
            yield [Listed(*each) for each in page]
            past = page[-1][0].key

    async def keys_created(self, since: float, until: float) -> tuple[int, int] | None:
        """Between which keys lie the sessions that were created in a period, if any were."""
        return await listing.keys_created(self._store.db, self._tenant, since, until)

    async def state(self, listed: Listed) -> State:
        """With its turns only if it is running, since they must be read from the log."""
        checkpoint = listed.record.checkpoint
        if listed.record.phase != "running":
            return checkpoint
        return (await self._store.load(checkpoint.session_id))[1]

    async def facts_at(self, session_id: str, cursors: Collection[int]) -> dict[int, Fact]:
        """Of a session that is known to be the tenant's."""
        return {at: fact for at in cursors if (fact := await self._store.facts.at(session_id, at))}

    async def manifest(self, state: State) -> Manifest:
        return await self._manifests.get(self._store.db, state.session_id, state.revision)

    async def first_prompts(self, sessions: Sequence[Listed]) -> dict[int, Content]:
        """By the session's key. A large one is left out, as is one that came late."""
        keys = [each.record.key for each in sessions]
        facts = await first_facts(self._store, keys, _OPENING_FACTS)
        return {key: fact.content for key, fact in reversed(facts) if isinstance(fact, RunQueued)}
