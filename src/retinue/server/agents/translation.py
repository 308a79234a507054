"""Agents as experts, and experts as agents."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from retinue.core.acceptance import is_name
from retinue.core.errors import InvalidInput
from retinue.definitions.expert import Expert
from retinue.definitions.inputs import Skill
from retinue.definitions.mcp import MCPServer
from retinue.definitions.team import Team
from retinue.definitions.team_spec import GRADER, compile_team, default_grader
from retinue.definitions.tools import ExternalTool
from retinue.definitions.workspace_tools import WORKSPACE_TOOLS, WorkspaceTool
from retinue.server.agents.models import (
    Advisor,
    Behaviour,
    Coordinator,
    InlineAgent,
    ModelChoice,
    SessionAgent,
    SkillReference,
    ThreadAgent,
    advisor_of,
    has_inline_agents,
    members_of,
)
from retinue.server.agents.tool_models import (
    BuiltInConfig,
    BuiltInToolset,
    CustomTool,
    MCPToolset,
    ToolConfig,
)
from retinue.server.agents.worker_tools import WORKER_TOOLS, AlwaysAsk
from retinue.server.settings import Settings
from retinue.server.wire import recast

INLINE = "inline"
SUPPLIED = "anthropic:"
"""Before a skill's id, it makes that the name of one that the operator supplies."""

ADVISOR = "anthropic.advisor"


def definition_of(
    agent: SessionAgent,
    settings: Settings,
    credentials: Mapping[str, str],
    *,
    self_hosted: bool = False,
) -> Expert | Team:
    """`credentials` gives the id of a credential for the URL of an MCP server."""
    root = _expert(agent.id, agent, settings, credentials)
    if advisor := advisor_of(agent.multiagent):
        model = ModelChoice(id=advisor.model, inference_geo=agent.model.inference_geo)
        as_agent = ThreadAgent(id=ADVISOR, version=1, name=ADVISOR, model=model)
        root = replace(root, advisor=_expert(ADVISOR, as_agent, settings, {}))
    agents = members_by_expert_id(agent)
    members = [_expert(id, each, settings, credentials) for id, each in agents.items()]
    if inline := inline_agent(agent):
        members.append(_expert(INLINE, inline, settings, credentials))
    if self_hosted:
        grader = _with_workers(replace(default_grader(root).expert, output_schema=None))
        root, *members = map(_with_workers, (replace(root, grader=grader), *members))
    return Team(agent.id, root, members, max_depth=1) if members else root


def inline_agent(agent: SessionAgent) -> InlineAgent | None:
    """A member with the coordinator's model, tools and skills, whose role is given in its task."""
    if not has_inline_agents(agent.multiagent):
        return None
    description = (
        "An agent of your own making, with your tools. Begin its task by saying who it is to be "
        "and how it is to work."
    )
    system = "Take on the role that your task describes, do the task, and report back."
    return recast(
        InlineAgent, agent, type=None, name=INLINE, description=description, system=system
    )


def members_by_expert_id(agent: SessionAgent) -> dict[str, ThreadAgent]:
    """A model reads that id, so it is the member's name if that tells it apart."""
    members = members_of(agent.multiagent)
    taken = [agent.id, INLINE] if has_inline_agents(agent.multiagent) else [agent.id]
    uses = Counter([*taken, ADVISOR, GRADER, *(member.name for member in members)])
    return {
        each.name if uses[each.name] == 1 and is_name(each.name) else f"{each.id}:{n}": each
        for n, each in enumerate(members)
    }


def model_name(id: str, settings: Settings) -> str:
    aliases = {"default": settings.model, **settings.model_aliases}
    name = aliases.get(id) or id
    if ":" in name:
        return name
    if name.startswith("claude"):
        return f"anthropic:{name}"
    known = ", ".join(alias for alias, model in aliases.items() if model) or "it has none"
    raise InvalidInput(
        f"model: {id!r} is not provider:name, a Claude id or an alias of this server ({known})."
    )


def skill_of(reference: SkillReference) -> Skill:
    if reference.type == "anthropic":
        return Skill(f"{SUPPLIED}{reference.skill_id}")
    version = reference.version or "latest"
    if version.isascii() and version.isdigit():
        return Skill(reference.skill_id, version=int(version))
    return Skill(reference.skill_id, version=None if version == "latest" else version)


def _expert(
    id: str, agent: Behaviour, settings: Settings, credentials: Mapping[str, str]
) -> Expert:
    model = model_name(agent.model.id, settings)
    return Expert(
        id,
        model=model,
        model_settings=_model_settings(agent.model, model) or None,
        description=agent.description or "",
        instructions=agent.system or "",
        tools=list(_tools(agent, credentials)),
        skills=[skill_of(reference) for reference in agent.skills],
    )


def _with_workers(expert: Expert) -> Expert:
    """The tools that would act on a workspace are a worker's to run. The web's stay here."""
    moved = [t for t in expert.tools if isinstance(t, WorkspaceTool) and t.name in WORKER_TOOLS]
    tools = [*(WORKER_TOOLS[t.name] for t in moved), *(t for t in expert.tools if t not in moved)]
    asking = [AlwaysAsk(names)] if (names := {t.name for t in moved if t.approval}) else []
    return replace(expert, tools=tools, hooks=[*expert.hooks, *asking])


def _model_settings(choice: ModelChoice, model: str) -> dict[str, str]:
    chosen: dict[str, str] = {"thinking": choice.effort.type} if choice.effort else {}
    if choice.inference_geo is None:
        return chosen
    if not model.startswith("anthropic:"):
        raise InvalidInput(f"model.inference_geo: only Anthropic's API takes it, not {model}.")
    return chosen | {"anthropic_inference_geo": choice.inference_geo}


def _tools(
    agent: Behaviour, credentials: Mapping[str, str]
) -> Iterator[ExternalTool | WorkspaceTool | MCPServer]:
    urls = {endpoint.name: endpoint.url for endpoint in agent.mcp_servers}
    for tool in agent.tools:
        match tool:
            case CustomTool():
                yield ExternalTool(tool.name, tool.description, tool.input_schema)
            case BuiltInToolset():
                configs = {name: tool.config_of(name) for name in WORKSPACE_TOOLS}
                yield from (_built_in(n, c) for n, c in configs.items() if c.enabled)
            case MCPToolset():
                url = urls[tool.mcp_server_name]
                yield _mcp_server(tool, url, credentials.get(url))


def _built_in(name: str, config: ToolConfig) -> WorkspaceTool:
    """One that the agent has only by default may be missing, and the model is then told so."""
    if not isinstance(config, BuiltInConfig):
        return WorkspaceTool(name, config.asks, persistent=True, optional=True)
    return WorkspaceTool(
        name,
        config.asks,
        persistent=True,
        allowed_domains=config.allowed_domains,
        blocked_domains=config.blocked_domains or (),
    )


def _mcp_server(toolset: MCPToolset, url: str, credential: str | None) -> MCPServer:
    defaults, configs = toolset.default_config or ToolConfig(), toolset.configs
    return MCPServer(
        toolset.mcp_server_name,
        url=url,
        credential=credential,
        only=None if defaults.enabled else [each.name for each in configs if each.enabled],
        without=[each.name for each in configs if not each.enabled],
        approval={"*": defaults.asks, **{each.name: each.asks for each in configs}},
        guarded=True,
    )


def agent_of(definition: Expert | Team, settings: Settings) -> SessionAgent:
    """As much of the operator's expert as the API has words for. It is shown, and never run."""
    roster = compile_team(definition)
    listed = {id for each in (roster.root, *roster.members.values()) for id in each.role.directory}
    members: list[Any] = [
        _shown(id, each.expert, settings) for id, each in roster.members.items() if id in listed
    ]
    if advisor := roster.root.expert.advisor:
        model = _shown(advisor.id, advisor, settings).model.id
        members.append(Advisor.model_construct(type="advisor", model=model))
    team = Coordinator[ThreadAgent].model_construct(type="coordinator", agents=members)
    root = _shown(definition.id, roster.root.expert, settings)
    return SessionAgent.model_construct(**dict(root), multiagent=team if members else None)


def unknown_agent(id: str) -> SessionAgent:
    """For a session that the library made, with an expert that this server does not hold."""
    return SessionAgent(id=id, version=1, name=id, model=ModelChoice(id="unknown"))


def _shown(id: str, expert: Expert, settings: Settings) -> ThreadAgent:
    model = expert.runtime.kind if expert.runtime else expert.model or settings.model or "unknown"
    return ThreadAgent.model_construct(
        id=id,
        version=1,
        name=id,
        description=expert.description or None,
        model=ModelChoice.model_construct(id=model if isinstance(model, str) else model.model_id),
        system=expert.instructions or None if isinstance(expert.instructions, str) else None,
        tools=_shown_tools(expert),
    )


def _shown_tools(expert: Expert) -> list[Any]:
    custom = [
        CustomTool.model_construct(
            type="custom", name=t.name, description=t.description, input_schema=dict(t.parameters)
        )
        for t in expert.tools
        if isinstance(t, ExternalTool)
    ]
    configs = [
        {
            "name": tool.name,
            "enabled": True,
            "permission_policy": {"type": "always_ask" if tool.approval else "always_allow"},
        }
        for tool in expert.tools
        if isinstance(tool, WorkspaceTool)
    ]
    toolset = {"type": "agent_toolset_20260401", "default_config": {"enabled": False}}
    built_in = BuiltInToolset.model_validate({**toolset, "configs": configs})
    return [built_in, *custom] if configs else custom
