"""Listing sessions, whoever made them. A page token is a session's key, after `<` or `>`."""

import time
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing, suppress
from dataclasses import dataclass
from math import inf, nextafter
from sys import maxsize

from retinue.core.errors import SessionNotFound
from retinue.core.manifest import PinnedMemory
from retinue.core.status import SessionPhase
from retinue.protocols.managed.events.outcomes import read_outcomes
from retinue.protocols.managed.sessions.models import SessionPage, Snapshot
from retinue.protocols.managed.sessions.status import Phase, phase_now
from retinue.server.context import Call
from retinue.server.details import Details
from retinue.server.paging import Period, bad_page, position
from retinue.service.directory import Listed

_PHASES: dict[Phase, tuple[SessionPhase, ...]] = {
    "idle": ("idle", "awaiting"),
    "running": ("running",),
    "rescheduling": ("running",),
    "terminated": ("closed",),
}


@dataclass(frozen=True)
class Filter:
    created: Period
    agent_id: str | None
    agent_version: int | None
    memory_store_id: str | None
    statuses: Collection[Phase]
    include_archived: bool
    deployment_id: str | None

    def admits_details(self, route: str, details: Details) -> bool:
        """What can be told without reading the session. An expert's route is its id."""
        id, version = (details.agent.id, details.agent.version) if details.agent else (route, 1)
        if self.agent_id and (id != self.agent_id or self.agent_version not in (None, version)):
            return False
        if self.deployment_id and details.deployment_id != self.deployment_id:
            return False
        return self.include_archived or details.archived_at is None

    def admits(self, snapshot: Snapshot) -> bool:
        inputs = snapshot.manifest.inputs
        stores = {each.store_id for each in inputs if isinstance(each, PinnedMemory)}
        phase = phase_now(snapshot.state, time.time())
        return self.memory_store_id in (None, *stores) and phase in (self.statuses or _PHASES)


async def session_page(
    call: Call, wanted: Filter, ascending: bool, limit: int, page: str | None
) -> SessionPage:
    onwards, back = (">", "<") if ascending else ("<", ">")
    way, key = (page[0], position(page[1:])) if page else (onwards, 0 if ascending else maxsize)
    if way not in "<>" or key is None:
        raise bad_page()
    found: list[tuple[int, Snapshot]] = []
    async with aclosing(_scan(call, wanted, way, key)) as matches:
        async for match in matches:
            found.append(match)
            if len(found) > limit:
                break
    more, shown = len(found) > limit, found[:limit]
    has_next, has_previous = more, bool(page)
    if way == back:
        shown, has_next, has_previous = shown[::-1], True, more
    return SessionPage(
        data=[snapshot.show(call.server) for _, snapshot in shown],
        next_page=f"{onwards}{shown[-1][0]}" if shown and has_next else None,
        prev_page=f"{back}{shown[0][0]}" if shown and has_previous else None,
    )


async def read_snapshot(call: Call, listed: Listed) -> Snapshot:
    record, state = listed.record, await call.directory.state(listed)
    details, manifest = Details.decode(listed.details), await call.manifest(state)
    return Snapshot(
        record.binding,
        state,
        details,
        manifest,
        record.updated_at,
        await read_outcomes(call, state),
    )


async def _scan(
    call: Call, wanted: Filter, way: str, key: int
) -> AsyncGenerator[tuple[int, Snapshot]]:
    phases = {phase for status in wanted.statuses or _PHASES for phase in _PHASES[status]}
    period, least, greatest = wanted.created, 0, maxsize - 1
    if period.start > -inf or period.end < nextafter(inf, 0):
        if (keys := await call.directory.keys_created(period.start, period.end)) is None:
            return
        least, greatest = keys
    past = max(key, least - 1) if way == ">" else min(key, greatest + 1)
    async for page in call.directory.scan(phases, past, ascending=way == ">"):
        for listed in page:
            binding = listed.record.binding
            if not least <= listed.record.key <= greatest:
                return
            if binding.created_at in period and wanted.admits_details(
                binding.route, Details.decode(listed.details)
            ):
                with suppress(SessionNotFound):
                    if wanted.admits(snapshot := await read_snapshot(call, listed)):
                        yield listed.record.key, snapshot
