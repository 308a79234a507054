"""A session's threads: the root first, and then one for each spawn."""

import time
from datetime import datetime
from functools import reduce
from typing import Annotated, Literal

from fastapi import Query

from retinue.core import facts as f
from retinue.core.commands import ArchiveThread
from retinue.core.facts import Fact
from retinue.protocols.managed.sessions.models import agent_in
from retinue.protocols.managed.sessions.status import Phase, phase_now
from retinue.protocols.managed.spending import Spent, shown_usage
from retinue.server.agents.models import Advisor, InlineAgent, ThreadAgent, advisor_of
from retinue.server.agents.translation import (
    ADVISOR,
    INLINE,
    inline_agent,
    members_by_expert_id,
    unknown_agent,
)
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.paging import LongLimit, Page, position
from retinue.server.wire import Wire, moment
from retinue.service.session import SessionService
from retinue.views.totals import ThreadTotals

router = keyed_router("/v1/sessions/{session_id}/threads", "sessions")

Agents = dict[str | None, ThreadAgent | InlineAgent | Advisor | None]


class ThreadStats(Wire):
    active_seconds: float
    duration_seconds: float


class SessionThread(Wire):
    type: Literal["session_thread"] = "session_thread"
    id: str
    session_id: str
    parent_thread_id: str | None
    agent: ThreadAgent | InlineAgent | Advisor
    status: Phase
    usage: Spent
    stats: ThreadStats
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None


@router.get("")
async def list_threads(
    call: Caller,
    session_id: str,
    statuses: Annotated[list[Phase] | None, Query()] = None,
    limit: LongLimit = 1000,
    page: str | None = None,
) -> Page[SessionThread]:
    session, now = await call.session(session_id), time.time()
    threads = [thread for thread, _ in await session.threads() if thread.purpose != "grader"]
    wanted = [
        n
        for n in range(position(page) or 0, len(threads))
        if not statuses or _status(session, threads[n], now) in statuses
    ]
    agents = await _agents(call, session)
    data = [
        _show(session, threads[n], agents, await _totals(session, threads[n]))
        for n in wanted[:limit]
    ]
    return Page(data=data, next_page=str(wanted[limit]) if len(wanted) > limit else None)


@router.get("/{thread_id}")
async def get_thread(call: Caller, session_id: str, thread_id: str) -> SessionThread:
    session = await call.session(session_id)
    thread = await session.thread(thread_id)
    return _show(session, thread, await _agents(call, session), await _totals(session, thread))


@router.post("/{thread_id}/archive")
async def archive_thread(call: Caller, session_id: str, thread_id: str) -> SessionThread:
    """An idle member thread takes no more work. Its events stay readable."""
    session = await call.session(session_id)
    thread = await session.thread(thread_id)
    agents, totals = await _agents(call, session), await _totals(session, thread)

    def show(facts: list[Fact]) -> SessionThread:
        own = (fact for fact in facts if fact.thread_id == thread_id)
        return _show(session, thread, agents, reduce(ThreadTotals.add, own, totals))

    return show(await session.submit([ArchiveThread(thread_id)], call.also(show)))


async def _agents(call: Call, session: SessionService) -> Agents:
    """Each member by its expert id, the root's agent under None, and its advisor."""
    agent = agent_in(call.server, session.binding, await call.details(session))
    others: Agents = {ADVISOR: advisor_of(agent.multiagent), INLINE: inline_agent(agent)}
    return dict([(None, agent), *others.items(), *members_by_expert_id(agent).items()])


async def _totals(session: SessionService, thread: f.Thread) -> ThreadTotals:
    totals = ThreadTotals()
    async for fact in session.facts(thread_id=thread.id):
        totals = totals.add(fact)
    return totals


def _status(session: SessionService, thread: f.Thread, now: float) -> Phase:
    turn = session.state.turn
    if thread.purpose and not (turn and turn.lane(thread.id)):  # It has had its one task.
        return "terminated"
    return phase_now(session.state, now, thread.id)


def _show(
    session: SessionService, thread: f.Thread, agents: Agents, totals: ThreadTotals
) -> SessionThread:
    expert_id = ADVISOR if thread.purpose == "advisor" else thread.expert_id
    agent = agents.get(expert_id if thread.owners else None)
    archived, now = totals.archived_at, time.time()
    status = "terminated" if archived else _status(session, thread, now)
    active = totals.active_for(now)
    duration = (totals.updated_at if status == "terminated" else now) - totals.created_at
    return SessionThread(
        id=thread.id,
        session_id=session.id,
        parent_thread_id=thread.owners[-1] if thread.owners else None,
        agent=agent or unknown_agent(thread.expert_id),
        status=status,
        usage=shown_usage(totals.usage, active),
        stats=ThreadStats(active_seconds=active, duration_seconds=duration),
        created_at=moment(totals.created_at),
        updated_at=moment(totals.updated_at),
        archived_at=moment(archived),
    )
