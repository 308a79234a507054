"""The built-in tools of a self-hosted session. Each call is a ticket, which a worker answers."""

from collections.abc import Collection
from typing import Any

from retinue.definitions.hooks import Ask, Call, Hook
from retinue.definitions.tools import ExternalTool, ToolContext
from retinue.server.agents.models import SessionAgent, members_of
from retinue.server.agents.tool_models import CustomTool


def _tool(name: str, description: str, required: int, **properties: Any) -> ExternalTool:
    """The first `required` properties must be given."""
    schema = {
        "type": "object",
        "properties": {
            key: {"type": x} if isinstance(x, str) else x for key, x in properties.items()
        },
        "required": list(properties)[:required],
        "additionalProperties": False,
    }
    return ExternalTool(name, description, schema)


_LINES = {"type": "array", "items": {"type": "integer"}, "minItems": 2, "maxItems": 2}

WORKER_TOOLS = {
    tool.name: tool
    for tool in (
        _tool(
            "bash",
            "Run a command in a shell that keeps its directory and variables between calls. "
            "Give `restart` in place of a command to get a new shell.",
            0,
            command="string",
            restart="boolean",
            timeout_ms="integer",
        ),
        _tool(
            "read",
            "Read a file or, with `view_range`, its lines from one number to another. Relative "
            "paths start at the working directory.",
            1,
            file_path="string",
            view_range=_LINES,
        ),
        _tool("write", "Create or replace a file.", 2, file_path="string", content="string"),
        _tool(
            "edit",
            "Replace text in a file. It must occur exactly once, unless `replace_all` is set.",
            3,
            file_path="string",
            old_string="string",
            new_string="string",
            replace_all="boolean",
        ),
        _tool(
            "glob",
            "List the files that match a relative pattern such as **/*.py.",
            1,
            pattern="string",
            path="string",
        ),
        _tool("grep", "Search files for a regular expression.", 1, pattern="string", path="string"),
    )
}


class AlwaysAsk(Hook[Any]):
    """Has calls approved before their results are asked for."""

    def __init__(self, tools: Collection[str]) -> None:
        self._tools = tools

    async def before_tool(self, context: ToolContext[Any], call: Call) -> Ask | None:
        return Ask() if call.name in self._tools else None


def worker_tools(agent: SessionAgent) -> frozenset[str]:
    """A custom tool may have one of their names."""
    agents = agent, *members_of(agent.multiagent)
    custom = {tool.name for each in agents for tool in each.tools if isinstance(tool, CustomTool)}
    return frozenset(WORKER_TOOLS.keys() - custom)
