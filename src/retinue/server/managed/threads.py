"""A session's threads: the root first, and then one for each spawn."""

import time
from datetime import datetime
from functools import reduce
from typing import Annotated, Literal

from fastapi import Query
from msgspec import Struct
from msgspec.structs import replace

from retinue.app.edge import commit
from retinue.core import facts as f
from retinue.core.commands import ArchiveThread
from retinue.core.errors import NotFound
from retinue.core.facts import Fact
from retinue.core.usage import Usage
from retinue.engine.live import LiveSession
from retinue.server.context import Call, Caller
from retinue.server.gate import keyed_router
from retinue.server.managed.agent_models import ThreadAgent
from retinue.server.managed.details import Details
from retinue.server.managed.session_models import agent_in
from retinue.server.managed.spending import Spent, shown_usage
from retinue.server.managed.standing import Phase, phase_now
from retinue.server.managed.translation import seats_of, unknown_agent
from retinue.server.paging import LongLimit, Page, position
from retinue.server.wire import Wire, moment

router = keyed_router("/v1/sessions/{session_id}/threads", "sessions")


class SessionThread(Wire):
    type: Literal["session_thread"] = "session_thread"
    id: str
    session_id: str
    parent_thread_id: str | None
    agent: ThreadAgent
    status: Phase
    usage: Spent
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None


class _Tally(Struct, frozen=True):
    """What a thread's facts add up to."""

    usage: Usage = Usage()
    created_at: float = 0.0
    updated_at: float = 0.0
    archived_at: float | None = None

    def add(self, fact: Fact) -> "_Tally":
        return replace(
            self,
            usage=self.usage + fact.usage if isinstance(fact, f.Spending) else self.usage,
            created_at=self.created_at or fact.at,
            updated_at=fact.at,
            archived_at=fact.at if isinstance(fact, f.ThreadArchived) else self.archived_at,
        )


@router.get("")
async def list_threads(
    call: Caller,
    session_id: str,
    statuses: Annotated[list[Phase] | None, Query()] = None,
    limit: LongLimit = 1000,
    page: str | None = None,
) -> Page[SessionThread]:
    live, now = await call.session(session_id), time.time()
    threads = [thread for thread, _ in await live.store.index.threads(live.id)]
    wanted = [
        n
        for n in range(position(page) or 0, len(threads))
        if not statuses or phase_now(live.state, now, threads[n].id) in statuses
    ]
    agents = await _agents(call, live)
    data = [_show(live, threads[n], agents, await _tally(live, threads[n])) for n in wanted[:limit]]
    return Page(data=data, next_page=str(wanted[limit]) if len(wanted) > limit else None)


@router.get("/{thread_id}")
async def get_thread(call: Caller, session_id: str, thread_id: str) -> SessionThread:
    live = await call.session(session_id)
    thread = await find_thread(live, thread_id)
    return _show(live, thread, await _agents(call, live), await _tally(live, thread))


@router.post("/{thread_id}/archive")
async def archive_thread(call: Caller, session_id: str, thread_id: str) -> SessionThread:
    """An idle member thread takes no more work. Its events stay readable."""
    live = await call.session(session_id)
    thread = await find_thread(live, thread_id)
    agents, tally = await _agents(call, live), await _tally(live, thread)

    def show(facts: list[Fact]) -> SessionThread:
        own = (fact for fact in facts if fact.thread_id == thread_id)
        return _show(live, thread, agents, reduce(_Tally.add, own, tally))

    return show(await commit(live, lambda _: [ArchiveThread(thread_id)], call.also(show)))


async def find_thread(live: LiveSession, id: str) -> f.Thread:
    if (thread := await live.store.index.thread(live.id, id)) is None:
        raise NotFound(f"Session {live.id} has no thread {id!r}. List its threads.")
    return thread


async def _agents(call: Call, live: LiveSession) -> dict[str | None, ThreadAgent]:
    """Each member by its expert id, and the root's agent under None."""
    agent = agent_in(call.server, live.binding, await Details.read(live.store.db, live.id))
    return dict([(None, agent), *seats_of(agent).items()])


async def _tally(live: LiveSession, thread: f.Thread) -> _Tally:
    tally = _Tally()
    async for fact in live.store.facts.scan(live.id, thread_id=thread.id):
        tally = tally.add(fact)
    return tally


def _show(
    live: LiveSession, thread: f.Thread, agents: dict[str | None, ThreadAgent], tally: _Tally
) -> SessionThread:
    agent = agents.get(thread.expert_id if thread.owners else None)
    archived = tally.archived_at
    return SessionThread(
        id=thread.id,
        session_id=live.id,
        parent_thread_id=thread.owners[-1] if thread.owners else None,
        agent=agent or unknown_agent(thread.expert_id),
        status="terminated" if archived else phase_now(live.state, time.time(), thread.id),
        usage=shown_usage(tally.usage),
        created_at=moment(tally.created_at),
        updated_at=moment(tally.updated_at),
        archived_at=moment(archived),
    )
