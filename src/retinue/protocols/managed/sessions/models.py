"""Sessions, as they are sent and shown."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from retinue.core.binding import Binding
from retinue.core.facts import Fact
from retinue.core.manifest import Manifest
from retinue.core.state import State
from retinue.protocols.managed.events.decode import InitialEvents
from retinue.protocols.managed.events.outcomes import OutcomeEvaluation, shown_outcomes
from retinue.protocols.managed.sessions.resource_models import NewResource, Resource, shown_resource
from retinue.protocols.managed.sessions.status import Phase, phase_now
from retinue.protocols.managed.spending import BudgetLimit, Spent, shown_budget, shown_usage
from retinue.server.agents.models import AgentChoice, SessionAgent
from retinue.server.agents.tool_models import MCPEndpoints, Tools
from retinue.server.agents.translation import agent_of, unknown_agent
from retinue.server.context import Server
from retinue.server.details import Details
from retinue.server.wire import Absent, Id, Metadata, MetadataPatch, Title, Wire, as_text, moment


class AsyncTools(Wire):
    type: Literal["enabled", "disabled"] = "disabled"


class SessionSetup(Wire):
    """What a session is given, and what a deployment gives each of its own."""

    environment_id: Id = "default"
    resources: Annotated[list[NewResource], Field(max_length=1000)] = Field(default_factory=list)
    vault_ids: Annotated[list[Id], Field(max_length=100)] = Field(default_factory=list)
    budget: BudgetLimit | None = None
    async_tools: AsyncTools | None = None


class NewSession(SessionSetup):
    agent: AgentChoice
    title: Title | None = None
    metadata: Metadata = Field(default_factory=dict)
    initial_events: InitialEvents = Field(default_factory=list)


class ToolChange(Wire):
    tools: Tools | None = None
    mcp_servers: MCPEndpoints | None = None


class SessionChange(Wire):
    """What is left out stays as it is."""

    title: Title | None = None
    metadata: MetadataPatch | None = None
    budget: BudgetLimit | None = None
    agent: ToolChange | None = None
    vault_ids: Absent = None


class Stats(Wire):
    duration_seconds: float
    active_seconds: float


class Session(Wire):
    type: Literal["session"] = "session"
    id: str
    status: Phase
    agent: SessionAgent
    environment_id: str
    deployment_id: str | None
    title: str | None
    metadata: dict[str, str]
    resources: list[Resource]
    vault_ids: list[str]
    budget: BudgetLimit | None
    usage: Spent
    stats: Stats
    async_tools: AsyncTools
    outcome_evaluations: list[OutcomeEvaluation]
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None


class SessionPage(Wire):
    data: list[Session]
    next_page: str | None
    prev_page: str | None


class DeletedSession(Wire):
    type: Literal["session_deleted"] = "session_deleted"
    id: str


@dataclass(frozen=True)
class Snapshot:
    """All that a session is shown from."""

    binding: Binding
    state: State
    details: Details
    manifest: Manifest
    updated_at: float
    outcomes: Mapping[int, Fact] = field(default_factory=dict)

    def show(self, server: Server) -> Session:
        state, details, now = self.state, self.details, time.time()
        began, active = self.binding.created_at, state.active_for(now)
        return Session(
            id=state.session_id,
            status=phase_now(state, now),
            agent=agent_in(server, self.binding, details),
            environment_id=details.environment_id,
            deployment_id=details.deployment_id,
            title=details.title_at(state),
            metadata=as_text(details.metadata_at(self.binding, state)),
            resources=[shown_resource(each) for each in self.manifest.inputs],
            vault_ids=list(details.vault_ids),
            budget=shown_budget(state.budget),
            usage=shown_usage(state.usage, active),
            stats=Stats(
                duration_seconds=(self.updated_at if state.closed else now) - began,
                active_seconds=active,
            ),
            async_tools=AsyncTools(type="enabled" if state.async_tools else "disabled"),
            outcome_evaluations=shown_outcomes(state, self.outcomes),
            created_at=moment(began),
            updated_at=moment(self.updated_at),
            archived_at=moment(details.archived_at),
        )


def agent_in(server: Server, binding: Binding, details: Details) -> SessionAgent:
    if details.agent is not None:
        return details.agent
    expert = server.declared.find(binding.expert_id)
    return agent_of(expert, server.settings) if expert else unknown_agent(binding.expert_id)
