"""`/v1/agents`: stored, versioned agents, and after them the experts of the operator's file."""

from typing import Annotated

from fastapi import Query

from retinue.catalog.experts import check_latest
from retinue.core.errors import Refused
from retinue.server.agent_lookup import (
    accepted,
    agent_page,
    find_agent,
    find_declared,
    refuse_declared,
    shown_agent,
    shown_declared,
)
from retinue.server.agents.models import (
    Agent,
    AgentChange,
    AgentDefinition,
    merged,
)
from retinue.server.auth import keyed_router
from retinue.server.context import Caller
from retinue.server.notices import announced
from retinue.server.paging import Created, Limit, Page
from retinue.server.wire import given, patched, recast
from retinue.service.commands import new_id

router = keyed_router("/v1/agents", "agents")


@router.post("")
async def create_agent(call: Caller, body: AgentDefinition) -> Agent:
    id = new_id("agent", 24)
    definition = await accepted(call, body, id, 1)
    also = announced(call, "agent.created", shown_agent)
    return shown_agent(await call.catalog.experts.add(id, definition, also=also))


@router.get("")
async def list_agents(
    call: Caller,
    created: Created,
    include_archived: bool = False,
    limit: Limit = 20,
    page: str | None = None,
) -> Page[Agent]:
    return await agent_page(call, created, include_archived, limit, page)


@router.get("/{agent_id}")
async def get_agent(
    call: Caller, agent_id: str, version: Annotated[int | None, Query(ge=1)] = None
) -> Agent:
    return await find_agent(call, agent_id, version)


@router.post("/{agent_id}")
async def update_agent(call: Caller, agent_id: str, body: AgentChange) -> Agent:
    """A change makes a new version. With `version`, it applies only to that one."""
    refuse_declared(call, agent_id, "changed")
    while True:
        latest = await call.catalog.experts.get(agent_id)
        check_latest(latest, body.version or latest.version)
        old = AgentDefinition.model_validate_json(latest.definition)
        changes = given(body, "version") | {"metadata": patched(old.metadata, body.metadata)}
        if body.model and "effort" not in body.model.model_fields_set:
            body.model.effort = old.model.effort
        if body.multiagent and old.multiagent:
            changes["multiagent"] = merged(old.multiagent.model_dump(), body.multiagent)
        new = recast(AgentDefinition, old, **changes)
        if await accepted(call, new, agent_id, latest.version) == latest.definition:
            return shown_agent(latest)
        definition = await accepted(call, new, agent_id, latest.version + 1)
        also = announced(call, "agent.updated", shown_agent)
        try:
            return shown_agent(await call.catalog.experts.revise(latest, definition, also=also))
        except Refused:
            continue  # Another change came between; `check_latest` says whether that matters.


@router.post("/{agent_id}/archive")
async def archive_agent(call: Caller, agent_id: str) -> Agent:
    """Its sessions go on, and no new one can begin."""
    refuse_declared(call, agent_id, "archived")
    also = announced(call, "agent.archived", shown_agent)
    return shown_agent(await call.catalog.experts.records.archive(agent_id, also=also))


@router.get("/{agent_id}/versions")
async def list_agent_versions(
    call: Caller, agent_id: str, limit: Limit = 20, page: str | None = None
) -> Page[Agent]:
    if expert := find_declared(call, agent_id):
        return Page(data=[shown_declared(call, expert)])
    versions, next_page = await call.catalog.experts.history(agent_id, page or None, limit)
    return Page(data=[shown_agent(each) for each in versions], next_page=next_page)
