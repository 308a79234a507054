"""A session's events as AG-UI's messages."""

from collections.abc import AsyncIterable, Iterator, Mapping

from ag_ui import core as ui

from retinue.core.content import Content, Text, ToolCall, ToolResult
from retinue.core.context.clipping import page
from retinue.protocols.ag_ui.parts import PartWriter
from retinue.views import events as e

PREFIX = "retinue_"


def is_ours(message_id: str) -> bool:
    return message_id.startswith(PREFIX)


def reply_id(event: e.Streamed | e.Replied | e.ReplyDropped | e.CallMade) -> str:
    return f"{PREFIX}{event.run_id}_{event.reply}"


def thought_id(id: str) -> str:
    return f"{id}_thought"


def reply_messages(reply: e.Replied) -> Iterator[ui.Message]:
    id, member = reply_id(reply), reply.member_run_id
    if thought := e.said_in(reply.parts, "thought"):
        yield ui.ReasoningMessage(id=thought_id(id), content=thought, subagent_run_id=member)
    calls = [
        ui.ToolCall(
            id=call.id, function=ui.FunctionCall(name=call.name, arguments=call.arguments_json)
        )
        for call in reply.parts
        if isinstance(call, ToolCall)
    ]
    if (text := e.said_in(reply.parts, "message")) or calls:
        yield ui.AssistantMessage(
            id=id, content=text or None, tool_calls=calls or None, subagent_run_id=member
        )


def result_message(event: e.CallReturned, writer: PartWriter) -> ui.ToolMessage:
    result = event.result
    return ui.ToolMessage(
        id=f"{PREFIX}{result.call_id}",
        tool_call_id=result.call_id,
        content=writer.content(_as_shown(result)),
        subagent_run_id=event.member_run_id,
        metadata={"outcome": result.outcome},
    )


def _as_shown(result: ToolResult) -> Content:
    if result.shown is None:
        return result.content
    media = (part for part in result.content if not isinstance(part, Text))
    return Text(page(result.text, result.call_id, result.shown)), *media


async def conversation(
    events: AsyncIterable[e.Event], names: Mapping[int, str]
) -> list[ui.Message]:
    """Each result is right behind its call. `names` has clients' ids for prompts, by cursor."""
    entries: list[e.Prompted | e.SteerSettled | e.Replied] = []
    results: dict[str, e.CallReturned] = {}
    queued: dict[str, int] = {}  # by turn
    async for event in events:
        queued.setdefault(event.turn_id, event.cursor)
        match event:
            case e.Prompted(member_run_id=None) if event.content:
                entries.append(event)
            case e.SteerSettled(member_run_id=None, delivered=True) | e.Replied():
                entries.append(event)
            case e.CallReturned():
                results[event.result.call_id] = event
            case e.TurnsHidden():
                entries = [x for x in entries if queued[x.turn_id] < queued.get(event.before, 0)]
    writer, groups = PartWriter(), list[list[ui.Message]]()
    for entry in reversed(entries):  # The newest attachments are the ones that get room.
        if isinstance(entry, e.Replied):
            ids = (part.id for part in entry.parts if isinstance(part, ToolCall))
            answers = [result_message(results[id], writer) for id in ids if id in results]
            groups.append([*reply_messages(entry), *answers])
        else:
            content = entry.content if isinstance(entry, e.Prompted) else (Text(entry.text),)
            id = names.get(entry.cursor, f"{PREFIX}evt_{entry.cursor}")
            groups.append([ui.UserMessage(id=id, content=writer.content(content))])
    return [message for group in reversed(groups) for message in group]
