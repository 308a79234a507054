"""A thread's facts as a conversation, built one fact at a time."""

from bisect import bisect_left
from collections.abc import Iterable

from retinue.core import facts as f
from retinue.core.content import Content, Message, Text, ToolCall, ToolResult, result_in
from retinue.core.facts import Fact
from retinue.core.outcome import for_expert

STILL_OPEN = (
    "No result yet. The call goes on, and a later message will give its result. Do not repeat it."
)


def message_in(fact: Fact) -> Message | None:
    """The message that a fact holds by itself."""
    match fact:
        case f.ModelReplied() | f.ReplyRejected() | f.MessageInherited():
            return fact.message
        case f.CallFinished():
            return Message("tool", (fact.result,))
        case f.NoteAdded() | f.AnswerRejected():
            return Message("user", (Text(fact.text),))
        case f.FlowAdvanced() if fact.operations:
            return Message("assistant", tuple(fact.calls))
        case f.CallDetached():
            return Message("tool", (ToolResult(fact.call_id, fact.tool, (Text(STILL_OPEN),)),))
        case f.Summarised():
            return Message("summary", (Text(fact.text),))
    return None


def without_rewound(facts: Iterable[Fact]) -> list[Fact]:
    """A thread's facts, less those of the turns that a later one of them has hidden."""
    kept: list[Fact] = []
    for fact in facts:
        if type(fact) is f.Rewound:
            del kept[bisect_left(kept, fact.since, key=lambda each: each.cursor) :]
        kept.append(fact)
    return kept


class History:
    """Messages in the order that a provider needs: each prompt where its run began, and a reply's
    results right behind it, in call order, whatever order they finished in."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.cursors: list[int] = []  # of the fact that completed each message
        self._held: dict[str | int, Content] = {}  # prompts, steers and late results, until read
        self._calls: dict[str, bool] = {}  # the last reply's calls, and which have a result

    def add(self, fact: Fact) -> Message | None:
        """Returns the message that the fact completes, if any."""
        message = self._message_of(fact)
        if message is not None:
            self._insert(message, fact)
        return message

    def _message_of(self, fact: Fact) -> Message | None:
        """What was held is missing only for facts that a summary covers."""
        # A long history is read in one go, so the commonest facts are spared the cases below.
        if type(fact) is f.ModelReplied:
            return fact.message
        if type(fact) is f.CallFinished and fact.result.call_id not in self._held:
            return Message("tool", (fact.result,))
        if type(fact) is f.RunQueued:
            self._held[fact.run_id] = fact.content
        elif type(fact) is f.RunStarted:
            content = self._held.pop(fact.run_id, ())
            return Message("user", content) if content else None  # A retry has none.
        elif type(fact) is f.RunEnded:
            self._held.pop(fact.run_id, None)
        elif type(fact) is not f.CallStarted:
            return self._rarer_message_of(fact)
        return None

    def _rarer_message_of(self, fact: Fact) -> Message | None:
        match fact:
            case f.OutcomeDefined() if self._held.get(fact.run_id):
                self._held[fact.run_id] += (for_expert(fact),)
            case f.SteerAccepted():
                self._held[fact.cursor] = fact.content
            case f.SteerDelivered():
                return Message("user", self._held.pop(fact.steer, ()))
            case f.CallDetached():
                self._held[fact.call_id] = ()
            case f.CallFinished(result=result):
                which = f"your earlier call to {result.name} ({result.outcome})"
                opening = Text(f"This is no message from the user, but the result of {which}:")
                self._held[result.call_id] = (opening, *self._shown(result, fact).content)
                return None
            case f.ResultDelivered():
                return Message("user", self._held.pop(fact.call_id, ()))
            case f.SteerUndelivered():
                self._held.pop(fact.steer, None)
            case f.Rewound():  # No turn's messages mix with another's, so these are sorted enough.
                cut = bisect_left(self.cursors, fact.since)
                del self.messages[cut:], self.cursors[cut:]
        return message_in(fact)

    def _shown(self, result: ToolResult, fact: Fact) -> ToolResult:
        return result

    def _insert(self, message: Message, fact: Fact) -> None:
        position = len(self.messages)
        if (result := result_in(message)) is None:
            self._calls = {part.id: False for part in message.parts if type(part) is ToolCall}
        elif result.call_id in self._calls:  # Unless an open step has spoken again since the call.
            if len(self._calls) > 1:
                finished = list(self._calls.values())
                position -= sum(finished[list(self._calls).index(result.call_id) :])
            self._calls[result.call_id] = True
        self.messages.insert(position, message)
        self.cursors.insert(position, fact.cursor)
