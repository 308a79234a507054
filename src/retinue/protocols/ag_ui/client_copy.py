"""The client's copy of the conversation, and the snapshots that put it right."""

from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from ag_ui import core as ui

from retinue.protocols.ag_ui.messages import PREFIX, is_ours
from retinue.protocols.ag_ui.validation import instructions_in


class ClientCopy:
    """What the client holds, as far as its input and our events since then tell."""

    def __init__(self, input: ui.RunAgentInput) -> None:
        self._input = input
        self._roles: dict[str, str] = {message.id: message.role for message in input.messages}
        self.results = {m.tool_call_id for m in input.messages if isinstance(m, ui.ToolMessage)}

    def add(self, id: str, role: str) -> None:
        self._roles[id] = role

    def differs(self, replies: Sequence[ui.Message], run_ids: Collection[str], new: int) -> bool:
        """Whether it came with other replies for these runs. One that sends no history has none."""
        if len(self._input.messages) - len(instructions_in(self._input)) <= new:
            return False
        held = {
            id: text
            for id, text in _texts(self._input.messages).items()
            if id.removeprefix(PREFIX).rpartition("_")[0] in run_ids
        }
        return held != _texts(replies)

    def replace(self, messages: Sequence[ui.Message]) -> Iterator[ui.BaseEvent]:
        """Works with how the official client merges a snapshot into what it holds.

        It appends what it lacks, so what should come after that is first taken away. It keeps its
        reasoning unless the snapshot has some, so void reasoning is sent back empty.
        """
        whole: list[ui.Message] = [*instructions_in(self._input), *messages]
        if all(message.role != "reasoning" for message in whole):
            void = (id for id, role in self._roles.items() if role == "reasoning" and is_ours(id))
            whole += [ui.ReasoningMessage(id=id, content="") for id in void]
        held = list(takewhile(lambda message: message.id in self._roles, whole))
        if any(message.id in self._roles for message in whole[len(held) :]):
            yield ui.MessagesSnapshotEvent(messages=held)
        yield ui.MessagesSnapshotEvent(messages=whole)
        self._roles = {message.id: message.role for message in whole}
        self.results = {m.tool_call_id for m in whole if isinstance(m, ui.ToolMessage)}


def _texts(messages: Sequence[ui.Message]) -> dict[str, str]:
    return {m.id: m.content or "" for m in messages if isinstance(m, ui.AssistantMessage)}
