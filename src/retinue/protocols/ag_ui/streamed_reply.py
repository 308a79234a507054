"""A reply while it is streamed."""

from collections.abc import Iterator
from typing import Any

from ag_ui import core as ui

from retinue.protocols.ag_ui.messages import thought_id
from retinue.views.events import Channel


class StreamedReply:
    """Its reasoning and its text are a message each, of which one at a time is open."""

    def __init__(self, id: str, member: str | None) -> None:
        self._ids: dict[Channel, str] = {"thought": thought_id(id), "message": id}
        self._member = member
        self._sent: dict[Channel, list[str]] = {"thought": [], "message": []}
        self._open: Channel | None = None

    def sent(self, channel: Channel) -> str:
        return "".join(self._sent[channel])

    def add(self, channel: Channel, text: str) -> Iterator[ui.BaseEvent]:
        where = self._where(channel)
        if channel != self._open:
            yield from self.close()
            self._open = channel
            if channel == "message":
                yield ui.TextMessageStartEvent(role="assistant", **where)
            else:
                yield ui.ReasoningStartEvent(**where)
                yield ui.ReasoningMessageStartEvent(**where)
        self._sent[channel].append(text)
        if channel == "message":
            yield ui.TextMessageContentEvent(delta=text, **where)
        else:
            yield ui.ReasoningMessageContentEvent(delta=text, **where)

    def close(self) -> Iterator[ui.BaseEvent]:
        channel, self._open = self._open, None
        if channel == "message":
            yield ui.TextMessageEndEvent(**self._where(channel))
        elif channel == "thought":
            yield ui.ReasoningMessageEndEvent(**self._where(channel))
            yield ui.ReasoningEndEvent(**self._where(channel))

    def messages(self) -> Iterator[ui.Message]:
        """So far."""
        ids, member = self._ids, self._member
        if text := self.sent("thought"):
            yield ui.ReasoningMessage(id=ids["thought"], content=text, subagent_run_id=member)
        if text := self.sent("message"):
            yield ui.AssistantMessage(id=ids["message"], content=text, subagent_run_id=member)

    def _where(self, channel: Channel) -> dict[str, Any]:
        return {"message_id": self._ids[channel], "subagent_run_id": self._member}
