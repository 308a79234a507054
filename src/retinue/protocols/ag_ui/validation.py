"""The checks of a run's input that need no session, and the brief that it holds."""

import json

from ag_ui import core as ui

from retinue.core.acceptance import accept_name
from retinue.core.errors import InvalidInput, LimitExceeded
from retinue.core.facts import Brief, ClientTool
from retinue.core.limits import Limits
from retinue.protocols.ag_ui.parts import refuse_unknown_fields
from retinue.server.errors import unsupported
from retinue.threads import to_thread
from retinue.tools.external import bind_brief_tool

MOST_TOOLS = 128
TOOLS_BYTES = 256 * 2**10

_NOTHING: tuple[object, ...] = None, {}, []
_AS_CONTEXT = "Send what the agent should know as context."


def check_input(input: ui.RunAgentInput) -> None:
    refuse_unknown_fields(input, "a run")
    for field in ("tools", "context", "resume"):
        for n, entry in enumerate(getattr(input, field) or ()):
            refuse_unknown_fields(entry, f"{field}.{n}")
    accept_name(input.thread_id, "threadId")
    accept_name(input.run_id, "runId")
    version = input.protocol_version or ui.PROTOCOL_VERSION
    if version.partition(".")[0] != ui.PROTOCOL_VERSION.partition(".")[0]:
        raise unsupported(f"protocolVersion {version!r:.80}", f"Use {ui.PROTOCOL_VERSION}.")
    if input.state not in _NOTHING:
        raise unsupported("shared state (state)", _AS_CONTEXT)
    if input.forwarded_props not in _NOTHING:
        raise unsupported("forwardedProps", _AS_CONTEXT)
    if input.parent_run_id is not None:
        raise unsupported("parentRunId", "A thread has one history. Start another thread.")


def instructions_in(input: ui.RunAgentInput) -> list[ui.SystemMessage | ui.DeveloperMessage]:
    return [m for m in input.messages if isinstance(m, ui.SystemMessage | ui.DeveloperMessage)]


async def brief_in(input: ui.RunAgentInput, limits: Limits) -> Brief:
    tools = tuple(map(_client_tool, input.tools or ()))
    size = sum(len(f"{t.name}{t.description}{t.parameters_json}".encode()) for t in tools)
    if len(tools) > MOST_TOOLS or size > TOOLS_BYTES:
        raise LimitExceeded(
            f"tools: a run may bring {MOST_TOOLS} tools, of {TOOLS_BYTES:,} bytes in all. "
            "Send fewer."
        )
    if tools:
        await to_thread(_check_tools, tools)
    return Brief(tools, _instructions(input, limits))


def _client_tool(tool: ui.Tool) -> ClientTool:
    """To AG-UI, an absent schema and an empty one both mean that there are no arguments."""
    none = {"type": "object", "properties": {}}
    schema = none if tool.parameters in (None, {}) else tool.parameters
    return ClientTool(tool.name, tool.description, json.dumps(schema, ensure_ascii=False))


def _check_tools(tools: tuple[ClientTool, ...]) -> None:
    names: set[str] = set()
    for tool in tools:
        bind_brief_tool(tool)
        if tool.name in names:
            raise InvalidInput(f"tools: two are named {tool.name}. Rename one.")
        names.add(tool.name)


def _instructions(input: ui.RunAgentInput, limits: Limits) -> str:
    paragraphs = [message.content for message in instructions_in(input)]
    if input.context:
        paragraphs.append("The user's application gives this context.")
        paragraphs += [f"{each.description}:\n{each.value}" for each in input.context]
    text, most = "\n\n".join(paragraphs), limits.added_instructions_bytes
    if len(text.encode()) > most:
        raise LimitExceeded(
            f"A run's context, system and developer messages may come to {most:,} bytes "
            "(Limits.added_instructions_bytes). Put the rest in a user message."
        )
    return text
