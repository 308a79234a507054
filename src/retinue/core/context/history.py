"""A thread's facts as a conversation, built one fact at a time."""

from retinue.core import facts as f
from retinue.core.content import Content, Message, Text, ToolCall, ToolResult
from retinue.core.facts import Fact


def message_in(fact: Fact) -> Message | None:
    """The message that a fact holds by itself."""
    match fact:
        case f.NoteAdded() | f.AnswerRejected():
            return Message("user", (Text(fact.text),))
        case f.ModelReplied() | f.MessageInherited():
            return fact.message
        case f.CallFinished():
            return Message("tool", (fact.result,))
        case f.Summarised():
            return Message("summary", (Text(fact.text),))
    return None


class History:
    """Messages in the order that a provider needs: each prompt where its run began, and a reply's
    results right behind it, in call order, whatever order they finished in."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.cursors: list[int] = []  # of the fact that completed each message
        self._held: dict[str | int, Content] = {}  # prompts and steers, until they take effect
        self._calls: dict[str, bool] = {}  # the last reply's calls, and which have a result

    def add(self, fact: Fact) -> Message | None:
        """Returns the message that the fact completes, if any."""
        message = self._message_of(fact)
        if message is not None:
            self._insert(message, fact)
        return message

    def _message_of(self, fact: Fact) -> Message | None:
        """What was held is missing only for facts that a summary covers."""
        match fact:
            case f.RunQueued():
                self._held[fact.run_id] = fact.content
            case f.SteerAccepted():
                self._held[fact.cursor] = (Text(fact.instruction),)
            case f.RunStarted():
                return Message("user", self._held.pop(fact.run_id, ()))
            case f.SteerDelivered():
                return Message("user", self._held.pop(fact.steer, ()))
            case f.RunEnded():
                self._held.pop(fact.run_id, None)
            case f.SteerUndelivered():
                self._held.pop(fact.steer, None)
        return message_in(fact)

    def _insert(self, message: Message, fact: Fact) -> None:
        position = len(self.messages)
        match message.parts:
            case (ToolResult(call_id=call_id),) if call_id not in self._calls:
                pass  # An open step has spoken again since it made this call.
            case (ToolResult(call_id=call_id),):
                finished = list(self._calls.values())
                position -= sum(finished[list(self._calls).index(call_id) :])
                self._calls[call_id] = True
            case parts:
                self._calls = {part.id: False for part in parts if isinstance(part, ToolCall)}
        self.messages.insert(position, message)
        self.cursors.insert(position, fact.cursor)
