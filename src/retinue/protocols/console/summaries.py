"""Sessions at a glance: what heads a session's page, and the rows of the list."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from msgspec import structs

from retinue.core.budget import reached
from retinue.core.content import text_of
from retinue.core.errors import RetinueError, SessionNotFound
from retinue.core.facts import Failure, Ticket
from retinue.core.rules.scheduling import parked, session_phase
from retinue.core.rules.tickets import overdue
from retinue.core.state import State
from retinue.core.status import Status
from retinue.protocols.console.formats import line
from retinue.protocols.console.layout import overview_of
from retinue.server.context import Call
from retinue.server.details import Details
from retinue.service.directory import Listed
from retinue.service.listing import SessionInfo, session_info
from retinue.service.session import SessionService

LONGEST_REPLAY = 200
"""Facts. The list does not say why a session waits if it would have to read more."""

_BUDGET = "a higher budget"


@dataclass(frozen=True)
class Summary:
    """`title` is the one that it was given, or else how its first prompt begins, or else its id.

    `failure` is its last turn's. `waiting_for` is what it needs before it can go on.
    """

    info: SessionInfo
    title: str
    agent: str
    details: Details
    failure: Failure | None = None
    waiting_for: str | None = None
    waiting_until: float | None = None

    @property
    def status(self) -> str:
        if self.info.status == "idle" and self.failure:
            return "failed"
        return "waiting" if self.info.status == "running" and self.waiting_for else self.info.status

    def name_of(self, expert_id: str) -> str:
        """A stored agent's expert id is its agent id, which tells a reader nothing."""
        return self.agent if expert_id == self.info.expert_id else expert_id

    def at(self, state: State, lacks: str | None = None) -> "Summary":
        """As of a state with its turns. It `lacks` something if no process drives it."""
        info, wait = structs.replace(self.info, status=session_phase(state)), parked(state)
        if any(run.paused for run in state.active()):
            lacks = _BUDGET
        if wait and not lacks:
            return replace(self, info=info, waiting_for=wait.waiting_for, waiting_until=wait.until)
        return replace(self, info=info, waiting_for=lacks, waiting_until=None)


async def lacking(session: SessionService) -> str | None:
    """What a session needs that has work, and that is not just waiting for a time."""
    status = await session.status()
    return status.waiting_for if status.waiting_until is None else None


def answerable(state: State, now: float) -> list[Ticket]:
    return [ticket for ticket in state.tickets() if not overdue(ticket, now)]


async def summary_of(call: Call, session_id: str) -> Summary:
    [summary] = await _summarise(call, [await call.directory.get(session_id)])
    return summary


async def summaries_by_id(call: Call, ids: Iterable[str]) -> dict[str, Summary]:
    """Of those that still exist."""
    found = []
    for id in set(ids):
        with suppress(SessionNotFound):
            found.append(await call.directory.get(id))
    return {each.info.id: each for each in await _summarise(call, found)}


async def rows_of(call: Call, sessions: Sequence[Listed]) -> list[Summary]:
    """With why each waits that has work and no driver."""
    rows = await _summarise(call, sessions)
    for n, listed in enumerate(sessions):
        record = listed.record
        if record.phase == "awaiting" and _is_at_its_budget(record.checkpoint):
            rows[n] = replace(rows[n], waiting_for=_BUDGET)
        elif record.phase == "running" and record.lease.holder is None:
            rows[n] = replace(rows[n], waiting_for="a process, or a time")
            if record.checkpoint.head - record.floor <= LONGEST_REPLAY:
                with suppress(RetinueError):
                    state = await call.directory.state(listed)
                    rows[n] = rows[n].at(state, None if parked(state) else "a process")
    return rows


def _is_at_its_budget(state: State) -> bool:
    return bool(state.budget and reached(state.budget, state.usage.total_tokens, state.spent))


async def _summarise(call: Call, sessions: Sequence[Listed]) -> list[Summary]:
    if not sessions:
        return []
    prompts = await call.directory.first_prompts(sessions)
    endings = await overview_of(call).last_endings(sessions)

    def summary(listed: Listed) -> Summary:
        record, details = listed.record, Details.decode(listed.details)
        binding, state, ending = record.binding, record.checkpoint, endings.get(record.key)
        title = (details.title_at(state) or "").strip()
        metadata = details.metadata_at(binding, state)
        info = structs.replace(session_info(record), metadata=metadata)
        return Summary(
            info,
            title or line(text_of(prompts.get(record.key, ()))) or info.id,
            details.agent_name(binding),
            details,
            ending.error if ending and ending.status is Status.FAILED else None,
        )

    return list(map(summary, sessions))
