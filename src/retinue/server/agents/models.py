"""Agents, as they are sent, stored and shown."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, field_validator, model_validator

from retinue.server.agents.tool_models import MCPEndpoints, Tools, check_distinct, check_tools
from retinue.server.wire import Id, Metadata, MetadataPatch, Wire, refuse_option

M = TypeVar("M")

Version = Annotated[int, Field(ge=1, lt=2**31)]
Name = Annotated[str, Field(min_length=1, max_length=256)]
Description = Annotated[str, Field(max_length=2048)]
System = Annotated[str, Field(max_length=100_000)]


def _short_form(field: str, whole: Any, **rest: str) -> BeforeValidator:
    """Lets a string stand for the object that has it as `field`."""
    return BeforeValidator(
        lambda given: {field: given, **rest} if isinstance(given, str) else given,
        json_schema_input_type=str | whole,
    )


class Effort(Wire):
    type: Literal["low", "medium", "high", "xhigh", "max"]


class ModelChoice(Wire):
    id: Id
    effort: Annotated[Effort, _short_form("type", Effort)] | None = None
    speed: Literal["standard"] | None = None
    inference_geo: Id | None = None


Model = Annotated[ModelChoice, _short_form("id", ModelChoice)]


class SkillReference(Wire):
    type: Literal["custom", "anthropic"]
    skill_id: Id
    version: Id | None = "latest"

    @field_validator("version")
    @classmethod
    def _latest(cls, version: str | None) -> str:
        return version or "latest"


Skills = Annotated[list[SkillReference], Field(max_length=500)]


class ServiceAccount(Wire):
    type: Literal["service_account"] = "service_account"


class AgentReference(Wire):
    type: Literal["agent"] = "agent"
    id: Id
    version: Version | None = None


PinnedAgent = Annotated[AgentReference, _short_form("id", AgentReference)]


class SelfReference(Wire):
    type: Literal["self"]


_Entry = Annotated[AgentReference | SelfReference, Field(discriminator="type")]
RosterEntry = Annotated[_Entry, _short_form("id", AgentReference | SelfReference, type="agent")]


class Disabled(Wire):
    type: Literal["disabled"] = "disabled"

    @model_validator(mode="before")
    @classmethod
    def _stays_off(cls, given: object) -> object:
        if isinstance(given, dict) and given.get("type") == "enabled":
            refuse_option("this option", "Leave it out, or disable it.")
        return given or {}


class Advisor(Wire):
    type: Literal["advisor"]
    model: Id


class AdvisorEnabled(Wire):
    type: Literal["enabled"]
    model: Id


class Coordinator(Wire, Generic[M]):
    type: Literal["coordinator"]
    agents: Annotated[list[M | Advisor], Field(min_length=1, max_length=20)]

    @field_validator("agents")
    @classmethod
    def _one_advisor(cls, agents: list[M | Advisor]) -> list[M | Advisor]:
        if sum(isinstance(each, Advisor) for each in agents) > 1:
            raise ValueError("A roster has at most one advisor")
        return agents


class InlineAgents(Wire):
    type: Literal["enabled", "disabled"]


class Subagents(Wire, Generic[M]):
    """Unless it is said, inline agents are on only if there are no predefined ones."""

    type: Literal["enabled"] = "enabled"
    predefined_agents: Annotated[list[M], Field(max_length=20)] | None = None
    inline_agents: InlineAgents | None = None

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        self.predefined_agents = members = self.predefined_agents or []
        usual = InlineAgents(type="disabled" if members else "enabled")
        self.inline_agents = self.inline_agents or usual
        if not members and self.inline_agents.type == "disabled":
            raise ValueError("Name a predefined agent, or enable inline_agents")
        return self


class Multiagent(Wire, Generic[M]):
    """Workflows are off, whatever their default is elsewhere."""

    type: Literal["multiagent_20261001"]
    subagents: Annotated[Subagents[M] | Disabled, Field(discriminator="type")] | None = None
    advisor: AdvisorEnabled | Disabled = Field(default_factory=Disabled)
    workflows: Disabled = Field(default_factory=Disabled)

    @model_validator(mode="before")
    @classmethod
    def _spawns_by_default(cls, given: object) -> object:
        if isinstance(given, dict) and given.get("subagents") is None:
            return given | {"subagents": {"type": "enabled"}}
        return given


Roster = Annotated[Coordinator[RosterEntry] | Multiagent[RosterEntry], Field(discriminator="type")]


RosterChange = Annotated[
    dict[str, Any], BeforeValidator(lambda x: x, json_schema_input_type=Roster)
]
"""It is checked once it has been merged."""


def merged(stored: Any, change: Any) -> Any:
    """Objects of the same type are merged, level by level. Anything else is replaced."""
    if not (isinstance(stored, dict) and isinstance(change, dict)):
        return change
    if stored.get("type") != change.get("type"):
        return change
    return stored | {key: merged(stored.get(key), value) for key, value in change.items()}


def members_of(roster: Coordinator[M] | Multiagent[M] | None) -> list[M]:
    match roster:
        case Coordinator():
            return [each for each in roster.agents if not isinstance(each, Advisor)]
        case Multiagent(subagents=Subagents(predefined_agents=members)):
            return members or []
    return []


def advisor_of(roster: Coordinator[Any] | Multiagent[Any] | None) -> Advisor | None:
    match roster:
        case Coordinator():
            return next((each for each in roster.agents if isinstance(each, Advisor)), None)
        case Multiagent(advisor=AdvisorEnabled(model=model)):
            return Advisor(type="advisor", model=model)
    return None


def has_inline_agents(roster: Coordinator[Any] | Multiagent[Any] | None) -> bool:
    match roster:
        case Multiagent(subagents=Subagents(inline_agents=InlineAgents(type="enabled"))):
            return True
    return False


def roster_of(like: Coordinator[Any] | Multiagent[Any] | None, members: list[Any]) -> Any:
    """The fields of a roster of the same form, with other members."""
    match like:
        case Coordinator():
            return {"type": like.type, "agents": [*members, *filter(None, [advisor_of(like)])]}
        case Multiagent() if members:
            fields = like.model_dump()
            return fields | {"subagents": fields["subagents"] | {"predefined_agents": members}}
    return like and like.model_dump()


class Behaviour(Wire):
    """What an agent is by itself."""

    name: Name
    description: Description | None = None
    model: Model
    system: System | None = None
    tools: Tools = Field(default_factory=list)
    mcp_servers: MCPEndpoints = Field(default_factory=list)
    skills: Skills = Field(default_factory=list)
    execution_identity: ServiceAccount | None = Field(default_factory=ServiceAccount)

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_tools(self.tools, self.mcp_servers)
        check_distinct((skill.skill_id for skill in self.skills), "skill")
        self.description, self.system = self.description or None, self.system or None
        self.execution_identity = ServiceAccount()
        return self


class AgentDefinition(Behaviour):
    """Once it is stored, each entry of its roster is an agent with a version."""

    multiagent: Roster | None = None
    metadata: Metadata = Field(default_factory=dict)


class AgentChange(Wire):
    """What is left out stays as it is. Null clears a field."""

    version: Version | None = None
    name: Name | None = None
    description: Description | None = None
    model: Model | None = None
    system: System | None = None
    tools: Tools | None = None
    mcp_servers: MCPEndpoints | None = None
    skills: Skills | None = None
    execution_identity: ServiceAccount | None = None
    multiagent: RosterChange | None = None
    metadata: MetadataPatch | None = None


class Agent(AgentDefinition):
    type: Literal["agent"] = "agent"
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None = None


class ThreadAgent(Behaviour):
    type: Literal["agent"] = "agent"
    id: str
    version: int


class InlineAgent(Behaviour):
    type: Literal["inline"] = "inline"


class SessionAgent(ThreadAgent):
    """An agent and its members, as they were when a session began."""

    multiagent: Coordinator[ThreadAgent] | Multiagent[ThreadAgent] | None = None


class AgentOverrides(Wire):
    type: Literal["agent", "agent_with_overrides"]
    id: Id
    version: Version | None = None
    model: Model | None = None
    system: System | None = None
    tools: Tools | None = None
    mcp_servers: MCPEndpoints | None = None
    skills: Skills | None = None


AgentChoice = Annotated[AgentOverrides, _short_form("id", AgentOverrides, type="agent")]
