"""`/v1/sessions`."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Annotated, Any, Literal

from fastapi import Query

from retinue.core.acceptance import accept_metadata
from retinue.core.apply import apply
from retinue.core.commands import Close, Command, Observe, SetBudget, UpdateSession
from retinue.core.errors import InvalidInput, Refused, SessionClosed
from retinue.core.facts import Fact, SessionRedefined
from retinue.core.rules.scheduling import has_work
from retinue.protocols.managed.sessions.listing import Filter, read_snapshot, session_page
from retinue.protocols.managed.sessions.models import (
    DeletedSession,
    NewSession,
    Session,
    SessionChange,
    SessionPage,
    Snapshot,
)
from retinue.protocols.managed.sessions.start import start_session
from retinue.protocols.managed.sessions.status import Phase
from retinue.protocols.managed.spending import budget_of, check_raised
from retinue.server.agent_lookup import check_runs
from retinue.server.agents.models import SessionAgent
from retinue.server.agents.translation import definition_of
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.new_sessions import check_details, check_max_budget
from retinue.server.paging import Created, LongLimit
from retinue.server.wire import given, patched, recast
from retinue.service.session import Build, SessionService, Writes

router = keyed_router("/v1/sessions", "sessions")


@router.post("")
async def create_session(call: Caller, body: NewSession) -> Session:
    return await start_session(call, body, lambda shown: call.receipt(shown, shown.id))


@router.get("")
async def list_sessions(
    call: Caller,
    created: Created,
    agent_id: str | None = None,
    agent_version: int | None = None,
    memory_store_id: str | None = None,
    deployment_id: str | None = None,
    statuses: Annotated[list[Phase] | None, Query()] = None,
    include_archived: bool = False,
    order: Literal["asc", "desc"] = "desc",
    limit: LongLimit = 20,
    page: str | None = None,
) -> SessionPage:
    store, statuses = memory_store_id or None, statuses or []
    wanted = Filter(
        created, agent_id, agent_version, store, statuses, include_archived, deployment_id
    )
    return await session_page(call, wanted, order == "asc", limit, page)


@router.get("/{session_id}")
async def get_session(call: Caller, session_id: str) -> Session:
    return (await _read(call, session_id))[1].show(call.server)


@router.post("/{session_id}")
async def update_session(call: Caller, session_id: str, body: SessionChange) -> Session:
    session, snapshot = await _read(call, session_id)
    named, old = body.model_fields_set, snapshot.details
    relabels = bool(named & {"title", "metadata"})
    changes: dict[str, Any] = {"title": None, "metadata": None} if relabels else {}
    if body.agent is not None:
        changes["agent"] = await _with_tools(call, old.agent, given(body.agent))
    details = old.model_copy(update=changes)
    check_details(details)
    if body.budget is not None:
        await _check_priced(call, snapshot, body)

    async def build() -> list[Command]:
        state, commands = session.state, list[Command]()
        if state.closed:
            raise SessionClosed(f"Session {session_id} is archived, and cannot be changed.")
        if body.agent is not None and has_work(state):
            message = "A running session's tools cannot be changed. Wait for it, or interrupt it."
            raise Refused(message, code="session_running")
        budget = budget_of(body.budget, state.budget)
        check_raised(body.budget, state.spent)
        if "budget" in named and budget != state.budget:
            check_max_budget(call, budget)
            commands.append(SetBudget(budget))
        if relabels:
            title = body.title if "title" in named else old.title_at(state)
            metadata = was = old.metadata_at(session.binding, state)
            if "metadata" in named:
                metadata = patched(metadata, body.metadata)
            same = {"title": title == old.title_at(state), "metadata": metadata == was}
            accepted = accept_metadata(metadata, call.server.limits)
            commands.append(UpdateSession(title, accepted, tuple(k for k in same if same[k])))
        if details.agent and details.agent != old.agent:
            redefined = SessionRedefined(details.agent.model_dump_json())
            commands.append(Observe("", state.root.id, "", redefined))
        return commands

    return await _change(call, session, replace(snapshot, details=details), build)


@router.post("/{session_id}/archive")
async def archive_session(call: Caller, session_id: str) -> Session:
    """Stops its work, for good. Its events stay readable."""
    session, snapshot = await _read(call, session_id)
    if snapshot.details.archived_at is not None:
        return snapshot.show(call.server)
    details = snapshot.details.model_copy(update={"archived_at": time.time()})
    return await _change(call, session, replace(snapshot, details=details), [Close()])


@router.delete("/{session_id}")
async def delete_session(call: Caller, session_id: str) -> DeletedSession:
    """Stops its work, and removes its events, its workspace and its outputs."""
    await call.tenancy.delete(session_id)
    call.server.host.nudge()
    await call.owners_catalog.listeners.announce("session.deleted", session_id=session_id)
    return DeletedSession(id=session_id)


async def _read(call: Call, session_id: str) -> tuple[SessionService, Snapshot]:
    session = await call.session(session_id)
    return session, await read_snapshot(call, await call.directory.get(session_id))


async def _change(
    call: Call, session: SessionService, new: Snapshot, commands: Sequence[Command] | Build
) -> Session:
    """Stores the snapshot's details, in one commit with the commands."""
    shown: list[Session] = []

    def statements(facts: list[Fact]) -> Writes:
        state = reduce(apply, facts, session.state)
        shown.append(replace(new, state=state, updated_at=time.time()).show(call.server))
        return [new.details.saving(session.id), *call.receipt(shown[-1])]

    await session.submit(commands, statements)
    return shown[-1]


async def _with_tools(call: Call, old: SessionAgent | None, fields: dict[str, Any]) -> SessionAgent:
    if old is None:
        raise InvalidInput("agent: only a stored agent's tools can be changed.")
    new = recast(SessionAgent, old, **fields)
    await check_runs(call, new)
    return new


async def _check_priced(call: Call, snapshot: Snapshot, body: SessionChange) -> None:
    """If this server does not hold the expert, its driver checks before the next model call."""
    server, agent = call.server, snapshot.details.agent
    declared = server.declared.find(snapshot.binding.expert_id)
    if definition := definition_of(agent, server.settings, {}) if agent else declared:
        team = await call.tenancy.wiring.loader.load(definition)
        await team.check_budget(budget_of(body.budget, None))
