"""Finding and checking agents: the stored ones, and after them the operator's experts."""

from typing import Any

from retinue.catalog.experts import StoredExpert
from retinue.core.errors import InvalidInput, NotFound
from retinue.definitions.expert import Expert
from retinue.definitions.team import Team
from retinue.server.agents.models import (
    Agent,
    AgentDefinition,
    AgentOverrides,
    AgentReference,
    Coordinator,
    RosterEntry,
    SessionAgent,
    ThreadAgent,
    has_inline_agents,
    members_of,
    roster_of,
)
from retinue.server.agents.translation import agent_of, definition_of, skill_of
from retinue.server.context import Call
from retinue.server.paging import Page, Period, position
from retinue.server.supplies import Supplies
from retinue.server.wire import given, moment, recast

_FILE_PAGE = "file-"


async def agent_page(
    call: Call, created: Period, include_archived: bool, limit: int, page: str | None
) -> Page[Agent]:
    stored, start = [], 0
    if page and page.startswith(_FILE_PAGE):
        start = position(page.removeprefix(_FILE_PAGE)) or 0
    else:
        found = await call.catalog.experts.records.page(
            archived=include_archived,
            since=created.start,
            until=created.end,
            cursor=page or None,
            limit=limit,
        )
        stored = [shown_agent(each) for each in found.items]
        if found.next:
            return Page(data=stored, next_page=found.next)
    experts = call.server.declared.experts if 0 in created else ()
    if call.confinement and (allowed := call.confinement.experts) is not None:
        experts = [each for each in experts if each.id in allowed]
    end = start + limit - len(stored)
    data = [*stored, *(shown_declared(call, each) for each in experts[start:end])]
    return Page(data=data, next_page=f"{_FILE_PAGE}{end}" if end < len(experts) else None)


async def find_agent(call: Call, id: str, version: int | None = None) -> Agent:
    if expert := find_declared(call, id, version):
        return shown_declared(call, expert)
    return shown_agent(await call.catalog.experts.get(id, version))


async def chosen_agent(call: Call, choice: AgentOverrides) -> SessionAgent | Expert | Team:
    """What a new session is to run: a snapshot of a stored agent, or the operator's expert."""
    overrides = given(choice, "type", "id", "version")
    if overrides and choice.type == "agent":
        raise InvalidInput("agent: to override fields, use the type agent_with_overrides.")
    if overrides:
        refuse_declared(call, choice.id, "overridden")
    if expert := find_declared(call, choice.id, choice.version):
        return expert
    agent = await _usable(call, choice.id, choice.version)
    definition = recast(AgentDefinition, agent, **overrides)
    return await _snapshot(call, definition, agent.id, agent.version)


async def check_runs(call: Call, agent: SessionAgent) -> None:
    """Has the library check the agent now, so that no session finds out later."""
    definition = definition_of(agent, call.server.settings, {})
    await call.tenancy.wiring.loader.load(definition)


async def accepted(call: Call, definition: AgentDefinition, id: str, version: int) -> bytes:
    """The definition as it is stored, with its roster pinned."""
    agent = await _snapshot(call, definition, id, version)
    await check_runs(call, agent)
    for declared in map(skill_of, agent.skills):
        skill = await Supplies(call, of_file=False).adopt(declared)
        await call.catalog.skills.version(skill.id, skill.version)
    pinned = [AgentReference(id=m.id, version=m.version) for m in members_of(agent.multiagent)]
    stored = recast(AgentDefinition, definition, multiagent=roster_of(agent.multiagent, pinned))
    return stored.model_dump_json().encode()


async def _snapshot(call: Call, definition: AgentDefinition, id: str, version: int) -> SessionAgent:
    itself = recast(ThreadAgent, definition, id=id, version=version)
    members: dict[str, ThreadAgent] = {}
    for entry in members_of(definition.multiagent):
        member = await _member(call, entry, itself)
        if member.id in members:
            raise InvalidInput(f"multiagent: the roster names {member.id} twice.")
        members[member.id] = member
    roster = roster_of(definition.multiagent, list(members.values()))
    return recast(SessionAgent, itself, multiagent=roster)


async def _member(call: Call, entry: RosterEntry, owner: ThreadAgent) -> ThreadAgent:
    if not isinstance(entry, AgentReference) or entry.id == owner.id:
        return owner
    refuse_declared(call, entry.id, "put in a roster")
    member = await _usable(call, entry.id, entry.version)
    if members_of(member.multiagent) or has_inline_agents(member.multiagent):
        raise InvalidInput(f"multiagent: {member.id} has a roster of its own, so cannot be in one.")
    return recast(ThreadAgent, member)


async def _usable(call: Call, id: str, version: int | None) -> Agent:
    stored = await call.catalog.experts.get(id, version)
    if stored.archived_at is not None:
        raise InvalidInput(f"The agent {id} is archived. Use another.", code="archived")
    return shown_agent(stored)


def find_declared(call: Call, id: str, version: int | None = None) -> Expert | Team | None:
    expert = call.server.declared.find(id)
    if expert and version not in (None, 1):
        raise NotFound(f"The agent {id} comes from the server's file, and has only version 1.")
    return expert


def refuse_declared(call: Call, id: str, how: str) -> None:
    if call.server.declared.find(id):
        raise InvalidInput(f"The agent {id} comes from the server's file, and cannot be {how}.")


def shown_agent(stored: StoredExpert) -> Agent:
    return Agent(
        **dict(AgentDefinition.model_validate_json(stored.definition)),
        id=stored.id,
        version=stored.version,
        created_at=moment(stored.created_at),
        updated_at=moment(stored.updated_at),
        archived_at=moment(stored.archived_at),
    )


def shown_declared(call: Call, expert: Expert | Team) -> Agent:
    """It is older than every stored agent, and the same on every server."""
    agent = agent_of(expert, call.server.settings)
    members = [AgentReference(id=each.id, version=1) for each in members_of(agent.multiagent)]
    roster = Coordinator[RosterEntry].model_construct(type="coordinator", agents=members)
    fields: dict[str, Any] = dict(agent) | {"multiagent": roster if members else None}
    return Agent.model_construct(
        **fields, metadata={"source": "file"}, created_at=moment(0), updated_at=moment(0)
    )
