"""An agent's tools. Validating one fills in its defaults, so a response shows what applies."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from retinue.definitions.workspace_tools import WEB_TOOLS
from retinue.server.wire import Absent, Url, Wire, refuse_option

MOST_TOOLS = 256

BuiltIn = Literal["bash", "edit", "read", "write", "glob", "grep", "web_fetch", "web_search"]
ServerName = Annotated[str, Field(min_length=1, max_length=255)]
Domains = Annotated[
    Annotated[list[str], Field(min_length=1, max_length=64)] | None,
    Field(exclude_if=lambda given: given is None),
]


class Policy(Wire):
    type: Literal["always_allow", "always_ask"]

    @field_validator("type", mode="before")
    @classmethod
    def _no_judge(cls, type: object) -> object:
        if type == "auto":
            refuse_option("the auto permission policy", "Use always_ask.")
        return type


class ToolConfig(Wire):
    enabled: bool | None = None
    permission_policy: Policy | None = None

    @property
    def asks(self) -> bool:
        return self.permission_policy == Policy(type="always_ask")

    def inherit(self, defaults: "ToolConfig") -> None:
        self.enabled = defaults.enabled if self.enabled is None else self.enabled
        self.permission_policy = self.permission_policy or defaults.permission_policy


class BuiltInConfig(ToolConfig):
    name: BuiltIn
    type: BuiltIn | None = None
    allowed_domains: Domains = None
    blocked_domains: Domains = None
    max_content_tokens: Absent = None
    url_sources: Absent = None
    user_location: Absent = None

    @model_validator(mode="after")
    def _check_domains(self) -> Self:
        if self.allowed_domains and self.blocked_domains:
            raise ValueError("Give allowed_domains or blocked_domains, but not both")
        if (self.allowed_domains or self.blocked_domains) and self.name not in WEB_TOOLS:
            raise ValueError(f"Lists of domains are for web_fetch and web_search, not {self.name}")
        return self


class MCPToolConfig(ToolConfig):
    name: Annotated[str, Field(min_length=1, max_length=128)]


class BuiltInToolset(Wire):
    type: Literal["agent_toolset_20260401"]
    default_config: ToolConfig | None = None
    configs: list[BuiltInConfig] = Field(default_factory=list)

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        self.default_config = _resolved(self.default_config, self.configs, "always_allow")
        for config in self.configs:
            if config.type not in (None, config.name):
                raise ValueError(f"The config of {config.name} has the type {config.type}")
            config.type = config.name
        return self

    def config_of(self, name: str) -> ToolConfig:
        own = (config for config in self.configs if config.name == name)
        return next(own, None) or self.default_config or ToolConfig()


class MCPToolset(Wire):
    type: Literal["mcp_toolset"]
    mcp_server_name: ServerName
    default_config: ToolConfig | None = None
    configs: list[MCPToolConfig] = Field(default_factory=list)

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        self.default_config = _resolved(self.default_config, self.configs, "always_ask")
        return self


class CustomTool(Wire):
    type: Literal["custom"]
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
    description: str
    input_schema: dict[str, Any]
    permission_policy: Policy | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        for keyword in ("properties", "required"):  # The SDK's type lets these be null.
            if self.input_schema.get(keyword, ...) is None:
                del self.input_schema[keyword]
        if self.name.startswith("mcp__"):
            raise ValueError("Names that begin with mcp__ are those of MCP servers' tools")
        if self.permission_policy == Policy(type="always_ask"):
            refuse_option("always_ask on a custom tool", "Ask in the client, which runs it.")
        return self


class MCPEndpoint(Wire):
    type: Literal["url"]
    name: ServerName
    url: Url


AnyTool = BuiltInToolset | MCPToolset | CustomTool
Tools = Annotated[
    list[Annotated[AnyTool, Field(discriminator="type")]], Field(max_length=MOST_TOOLS)
]
MCPEndpoints = Annotated[list[MCPEndpoint], Field(max_length=20)]


def check_tools(tools: Sequence[AnyTool], endpoints: Sequence[MCPEndpoint]) -> None:
    toolsets = [tool for tool in tools if isinstance(tool, MCPToolset)]
    used, defined = [t.mcp_server_name for t in toolsets], [each.name for each in endpoints]
    check_distinct(used, "mcp_toolset")
    check_distinct(defined, "MCP server")
    check_distinct((tool.type for tool in tools if isinstance(tool, BuiltInToolset)), "toolset")
    for name in sorted({*used} ^ {*defined}):
        raise ValueError(f"{name!r} needs both an entry in mcp_servers and an mcp_toolset in tools")
    if sum(1 if isinstance(t, CustomTool) else len(t.configs) for t in tools) > MOST_TOOLS:
        raise ValueError(f"An agent may have {MOST_TOOLS} tools, across all toolsets")


def check_distinct(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"The {what} {name!r} is given twice")


def _resolved(
    given: ToolConfig | None,
    configs: Sequence[BuiltInConfig | MCPToolConfig],
    policy: Literal["always_allow", "always_ask"],
) -> ToolConfig:
    check_distinct((config.name for config in configs), "tool")
    defaults = given or ToolConfig()
    defaults.inherit(ToolConfig(enabled=True, permission_policy=Policy(type=policy)))
    for config in configs:
        config.inherit(defaults)
    return defaults
