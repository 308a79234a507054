"""The events that a client sends, as commands that commit whole or not at all."""

import time
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from msgspec.structs import replace
from pydantic import AfterValidator, Field

from retinue.core import commands as c
from retinue.core.acceptance import accept_prompt
from retinue.core.errors import InvalidInput, SessionClosed
from retinue.core.state import State
from retinue.protocols.managed.events.content import Block, BlockReader, Json, TextBlock
from retinue.protocols.managed.events.outcomes import DefineOutcome
from retinue.server.context import Call
from retinue.server.wire import Id, Wire, moment, released_in
from retinue.service import commands

MOST_EVENTS = 1000


class UserMessage(Wire):
    __module__ = released_in("managed.sending")

    type: Literal["user.message"]
    content: list[Block]


class UserInterrupt(Wire):
    type: Literal["user.interrupt"]
    session_thread_id: Id | None = None


class ToolConfirmation(Wire):
    type: Literal["user.tool_confirmation"]
    tool_use_id: Id
    result: Literal["allow", "deny"]
    deny_message: str | None = None


class CustomToolResult(Wire):
    type: Literal["user.custom_tool_result"]
    custom_tool_use_id: Id
    content: list[Block] | None = None
    is_error: bool | None = None


class WorkerResult(Wire):
    """Of a built-in tool, in a self-hosted environment."""

    type: Literal["user.tool_result"]
    tool_use_id: Id
    content: list[Block] | None = None
    is_error: bool | None = None


class SystemMessage(Wire):
    __module__ = released_in("managed.sending")

    type: Literal["system.message"]
    content: Annotated[list[TextBlock], Field(min_length=1)]


Result = CustomToolResult | WorkerResult
Sent = UserMessage | UserInterrupt | ToolConfirmation | Result | SystemMessage | DefineOutcome


def in_order(events: list[Sent]) -> list[Sent]:
    for n, event in enumerate(events):
        accompanies = n > 0 and isinstance(events[n - 1], UserMessage | Result)
        if isinstance(event, SystemMessage) and not (accompanies and n == len(events) - 1):
            raise ValueError("A system.message comes last, right after a message or a result")
    return events


class Batch(Wire):
    events: Annotated[
        list[Annotated[Sent, Field(discriminator="type")]],
        Field(min_length=1, max_length=MOST_EVENTS),
        AfterValidator(in_order),
    ]


InitialEvents = Annotated[
    list[Annotated[UserMessage | DefineOutcome, Field(discriminator="type")]],
    Field(max_length=50),
]

Intent = c.Prompt | c.Answer | c.Instruct | UserInterrupt
"""A command, or an interrupt, which becomes one only when the session's state is known."""


async def read_intents(call: Call, events: Sequence[Sent]) -> list[Intent]:
    reader = BlockReader(call)
    return [await _intent(call, reader, event) for event in events]


async def _intent(call: Call, reader: BlockReader, event: Sent) -> Intent:
    limits, by = call.server.limits, call.key.id
    match event:
        case UserMessage():
            content = accept_prompt(await reader.parts(event.content), limits, "message")
            return replace(commands.prompt(content), metered=True)
        case DefineOutcome():
            task = commands.prompt(accept_prompt(event.description, limits, "description"))
            prompt = commands.with_outcome(task, await event.outcome(reader), limits)
            return replace(prompt, metered=True)
        case ToolConfirmation(result="deny"):
            reason = event.deny_message or ""
            return commands.verdict(event.tool_use_id, False, reason, by, limits)
        case ToolConfirmation(deny_message=str()):
            raise InvalidInput("deny_message goes only with the result deny.")
        case ToolConfirmation():
            return commands.verdict(event.tool_use_id, True, None, by, limits)
        case CustomToolResult(custom_tool_use_id=id) | WorkerResult(tool_use_id=id):
            parts = await reader.parts(event.content or [])
            return commands.result(id, parts, bool(event.is_error), by, limits)
        case SystemMessage():
            return c.Instruct("\n\n".join(block.text for block in event.content))
    return event


def commands_for(state: State, intents: Sequence[Intent]) -> Iterator[c.Command]:
    """An interrupt stops the oldest turn, which may be one that the same batch began."""
    if state.closed:
        raise SessionClosed(f"Session {state.session_id} is archived. Start another.")
    turns = list(state.turns)
    for intent in intents:
        if isinstance(intent, c.Prompt) and _steers(state, turns, intent):
            yield replace(intent, on_busy="steer")
        elif not isinstance(intent, UserInterrupt):
            turns += [intent.run_id] if isinstance(intent, c.Prompt) else []
            yield intent
        elif intent.session_thread_id and intent.session_thread_id != state.root.id:
            yield c.InterruptThread(intent.session_thread_id)
        elif turns:
            yield c.Interrupt(turns.pop(0))


def _steers(state: State, turns: list[str], message: c.Prompt) -> bool:
    """A message joins a turn that works to an outcome, or has async tools. Otherwise it queues."""
    turn = state.turn
    if message.outcome or turn is None or not turn.active or turns != [turn.id]:
        return False
    return state.async_tools or turn.open_outcome is not None


def echoes(sent: Sequence[Sent], committed: Sequence[Json]) -> list[Json]:
    """Each event as it was stored. One that changed nothing, such as a repeat, is not stored."""
    left: dict[tuple[object, ...], list[Json]] = {}
    for event in reversed(committed):
        left.setdefault(_subject(event), []).append(event)
    shown = []
    for each in sent:
        subject = _subject(vars(each))
        unstored = {"id": commands.new_id("sevt"), "processed_at": moment(time.time())}
        shown.append(left[subject].pop() if left.get(subject) else each.model_dump() | unstored)
    return shown


def _subject(event: Json) -> tuple[object, ...]:
    return event["type"], event.get("tool_use_id"), event.get("custom_tool_use_id")
