"""Agents as tools: their names, and what a call gives them."""

import re
from hashlib import sha256

from mcp import MCPError, types
from pydantic import Field

from retinue.core.errors import NotFound
from retinue.server.agent_lookup import agent_page
from retinue.server.context import Call
from retinue.server.paging import Period
from retinue.server.wire import Wire

PAGE = 100


class Arguments(Wire):
    prompt: str = Field(description="The task or the question, with all that it takes to do it.")
    session_id: str | None = Field(
        None,
        description="To go on with a conversation, the session_id from an earlier result. "
        "With an empty prompt, this waits for that session's last answer.",
    )


_SCHEMA = {
    "type": "object",
    "properties": {
        name: {"type": "string", "description": field.description}
        for name, field in Arguments.model_fields.items()
    },
    "required": ["prompt"],
    "additionalProperties": False,
}


async def tool_page(call: Call, cursor: str | None) -> types.ListToolsResult:
    page = await agent_page(call, Period(), False, PAGE, cursor)
    tools = [
        types.Tool(
            name=tool_name(agent.id),
            title=agent.name,
            description=agent.description or f"Ask {agent.name}.",
            input_schema=_SCHEMA,
        )
        for agent in page.data
    ]
    return types.ListToolsResult(tools=tools, next_cursor=page.next_page)


def tool_name(agent_id: str) -> str:
    """Clients hand it on to models, whose providers take only these names."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", agent_id)[:64]
    if plain == agent_id:
        return plain
    return f"{plain[:55]}_{sha256(agent_id.encode()).hexdigest()[:8]}"


async def agent_named(call: Call, name: str) -> str:
    for expert in call.server.declared.experts:
        if tool_name(expert.id) == name:
            return expert.id
    try:
        return (await call.catalog.experts.get(name, None)).id
    except NotFound:
        message = f"There is no tool {name!r:.80}. List the tools."
        raise MCPError(types.INVALID_PARAMS, message) from None
