"""A session's facts as AG-UI's messages."""

from collections import Counter
from collections.abc import AsyncIterable, Iterator, Mapping

from ag_ui import core as ui

from retinue.core import facts as f
from retinue.core.clipping import page
from retinue.core.content import Content, Text, Thinking, ToolResult
from retinue.core.facts import Fact
from retinue.core.output import Delta
from retinue.server.ag_ui.parts import Writer

PREFIX = "retinue_"

StepEnd = f.ModelReplied | f.ModelFailed | f.RunRecovered | f.RunEnded
"""What was streamed before one of these is either committed by it, or void."""


def is_ours(message_id: str) -> bool:
    return message_id.startswith(PREFIX)


def member_of(source: Fact | Delta) -> str | None:
    """The `subagentRunId`."""
    return None if source.run_id == source.turn_id else source.run_id


def thought_id(reply_id: str) -> str:
    return f"{reply_id}_thought"


class ReplyIds:
    """A reply has its id before its first delta, and the same one in every stream and snapshot."""

    def __init__(self) -> None:
        self._steps: Counter[str] = Counter()

    def next(self, run_id: str) -> str:
        return f"{PREFIX}{run_id}_{self._steps[run_id]}"

    def take(self, fact: StepEnd) -> str:
        """Call it for each of a run's facts of these kinds, from the first."""
        id = self.next(fact.run_id)
        self._steps[fact.run_id] += 1
        return id


def said_in(reply: f.ModelReplied, kind: type[Text | Thinking]) -> str:
    """Joined as its deltas were."""
    return "".join(part.text for part in reply.parts if isinstance(part, kind))


def reply_messages(id: str, reply: f.ModelReplied) -> Iterator[ui.Message]:
    member = member_of(reply)
    if thought := said_in(reply, Thinking):
        yield ui.ReasoningMessage(id=thought_id(id), content=thought, subagent_run_id=member)
    calls = [
        ui.ToolCall(
            id=call.id, function=ui.FunctionCall(name=call.name, arguments=call.arguments_json)
        )
        for call in reply.calls
    ]
    if (text := said_in(reply, Text)) or calls:
        yield ui.AssistantMessage(
            id=id, content=text or None, tool_calls=calls or None, subagent_run_id=member
        )


def result_message(fact: f.CallFinished, writer: Writer) -> ui.ToolMessage:
    result = fact.result
    return ui.ToolMessage(
        id=f"{PREFIX}{result.call_id}",
        tool_call_id=result.call_id,
        content=writer.content(_as_shown(result)),
        subagent_run_id=member_of(fact),
        metadata={"outcome": result.outcome},
    )


def _as_shown(result: ToolResult) -> Content:
    if result.shown is None:
        return result.content
    media = (part for part in result.content if not isinstance(part, Text))
    return Text(page(result.text, result.call_id, result.shown)), *media


async def conversation(facts: AsyncIterable[Fact], names: Mapping[int, str]) -> list[ui.Message]:
    """Each result is right behind its call. `names` has clients' ids for prompts, by cursor."""
    ids, steers = ReplyIds(), dict[int, Content]()
    entries: list[tuple[str, Content | f.ModelReplied]] = []
    results: dict[str, f.CallFinished] = {}
    async for fact in facts:
        match fact:
            case f.RunQueued(parent_id=None):
                entries.append((names.get(fact.cursor, f"{PREFIX}{fact.id}"), fact.content))
            case f.SteerAccepted() if not member_of(fact):
                steers[fact.cursor] = (Text(fact.instruction),)
            case f.SteerDelivered() if not member_of(fact):
                entries.append((f"{PREFIX}{fact.id}", steers.pop(fact.steer)))
            case f.CallFinished():
                results[fact.result.call_id] = fact
            case f.ModelReplied():
                entries.append((ids.take(fact), fact))
            case f.ModelFailed() | f.RunRecovered() | f.RunEnded():
                ids.take(fact)
    writer, groups = Writer(), list[list[ui.Message]]()
    for id, entry in reversed(entries):  # The newest attachments are the ones that get room.
        if isinstance(entry, f.ModelReplied):
            answers = [
                result_message(results[c.id], writer) for c in entry.calls if c.id in results
            ]
            groups.append([*reply_messages(id, entry), *answers])
        else:
            groups.append([ui.UserMessage(id=id, content=writer.content(entry))])
    return [message for group in reversed(groups) for message in group]
