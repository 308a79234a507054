"""The entries of an expert's `tools`, and its `runtime`."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from retinue.definitions.team_file.format.section import Seconds, Section, Variable, told_by

Command = Annotated[
    Annotated[str, Tag("<line>")] | Annotated[list[str], Tag("<words>")],
    Discriminator(lambda given: "<words>" if isinstance(given, list) else "<line>"),
]
Verdicts = Annotated[
    Annotated[bool, Tag("<all>")] | Annotated[dict[str, bool], Tag("<each>")],
    Discriminator(lambda given: "<each>" if isinstance(given, dict) else "<all>"),
]


class UsedTool(Section):
    """A tool with a policy. A key that is left out keeps what the tool itself declares."""

    use: str
    """A workspace tool's name, or a Python function as `module:function`."""
    name: str | None = None
    """What the model calls it."""
    description: str | None = None
    """What the model reads about it."""
    approval: bool | None = None
    """Whether a person must approve each call."""
    approval_timeout: Seconds | None = None
    """Seconds after which an unanswered approval is denied."""
    idempotent: bool | None = None
    """Whether a call that a crash cut short may be run again."""
    timeout: Seconds | None = None
    """Seconds after which a running call is given up."""
    persistent: bool | None = None
    """For a workspace tool: whether the shell, `/tmp` and the home folder last between calls."""
    allowed_domains: list[str] | None = None
    """For `web_fetch` and `web_search`: the only domains that they may show."""
    blocked_domains: list[str] = Field(default=[])
    """Domains that they may not."""


class ExternalToolSection(Section):
    """A tool with no body: a call opens a ticket for its result."""

    external: str
    """The tool's name."""
    description: str = ""
    """What the model reads about it."""
    parameters: dict[str, Any] = Field(default={"type": "object"})
    """A JSON Schema for its arguments."""


class ProgramSection(Section):
    env: dict[str, str] = Field(default={})
    """Variables for the program, which inherits only a few, such as `PATH`. A value may hold
    `${VARIABLE}`."""
    pass_env: list[Variable] = Field(default=[])
    """Variables of this process to hand on to it, such as a key."""


class MCPSection(ProgramSection):
    """An MCP server, with either a `command` or a `url`."""

    mcp: str
    """Its name. Its tools appear as `mcp__<name>__<tool>`."""
    command: Command | None = None
    """A program that speaks MCP on stdio. It runs on the host, and no shell reads this."""
    args: list[str] = Field(default=[])
    """More arguments for the command."""
    cwd: str | None = None
    """The command's working directory. By default, the team file's folder."""
    url: str | None = None
    """An HTTP endpoint."""
    headers: dict[str, str] = Field(default={})
    """Headers for every request to the URL. Write a secret as `${VARIABLE}`."""
    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    """Not needed. It is taken so that an entry of a `.mcp.json` can be pasted."""
    disabled: bool = False
    """Whether to leave the server out."""
    token_env: Variable | None = None
    """The variable that holds the URL's bearer token, or a secret for the command."""
    only: list[str] | None = None
    """The tools to offer, by the server's names for them. By default, all."""
    without: list[str] = Field(default=[])
    """Tools to leave out."""
    approval: Verdicts = False
    """Whether calls need approval: for all tools, or by name, with "*" for the rest."""
    idempotent: list[str] = Field(default=[])
    """The tools whose calls may be sent again after a crash or a lost connection."""
    timeout: Seconds = 600
    """Seconds after which a running call is given up."""


class MCPFileSection(Section):
    """The MCP servers of a file that Claude Code, Cursor or VS Code would read."""

    mcp_file: str
    """Its path, such as `.mcp.json`."""
    servers: list[str] = Field(default=[], min_length=1)
    """The servers to take. By default, all that are not disabled."""
    approval: Verdicts = False
    """Whether calls need approval: for all tools, or by name, with "*" for the rest."""


class RuntimeSection(ProgramSection):
    """A coding harness that answers in place of a model."""

    acp: Command
    """A program that speaks the Agent Client Protocol on stdio, such as `opencode acp`."""
    sandboxed: bool = True
    """Whether it runs in the session's sandbox, if there is one. Even there it has the network."""
    readable: list[str] = Field(default=[])
    """More of the host's paths that it may read in the sandbox."""


class RemoteAgentSection(Section):
    """A remote agent that answers in place of a model."""

    a2a: str
    """The URL of an agent that speaks A2A."""
    headers: dict[str, str] = Field(default={})
    """Headers for every request to it. Write a secret as `${VARIABLE}`."""


RuntimeEntry = Annotated[
    Annotated[RuntimeSection, Tag("<acp>")] | Annotated[RemoteAgentSection, Tag("<a2a>")],
    told_by("acp", "a2a"),
]
ToolEntry = Annotated[
    Annotated[str, Tag("<name>")]
    | Annotated[UsedTool, Tag("<use>")]
    | Annotated[ExternalToolSection, Tag("<external>")]
    | Annotated[MCPSection, Tag("<mcp>")]
    | Annotated[MCPFileSection, Tag("<mcp_file>")],
    told_by("use", "external", "mcp", "mcp_file", text="name"),
]
