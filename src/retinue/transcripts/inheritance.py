"""What a new session's root thread begins with, be it a branch or an import."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from retinue.core import facts as f
from retinue.core.content import Message
from retinue.core.context.history import History
from retinue.core.facts import Fact
from retinue.core.status import Status
from retinue.core.usage import Usage

_FIRST = 2  # The cursor after that of the fact which opens the thread
_BETWEEN_TURNS = f.MessageInherited | f.Summarised | f.HandedOff | f.Rewound


@dataclass(frozen=True)
class Inheritance(Sequence[Message]):
    """Messages, and what changes how a model reads them.

    `origins` has each message's cursor in its source, or its index in a list. The other fields
    refer to messages by those, and `position` says where one is, for an error.
    """

    messages: Sequence[Message]
    origins: Sequence[int]
    covers: dict[int, int] = field(default_factory=dict)  # for each summary, its last message
    instructions: Sequence[str] = ()
    withheld: Sequence[f.ContentWithheld] = ()
    speaker: str | None = None
    position: Callable[[int], str] = "history[{}]".format

    def __len__(self) -> int:
        return len(self.messages)

    def __getitem__(self, index: Any) -> Any:
        return self.messages[index]

    def first(self, count: int) -> Self:
        return replace(self, messages=self.messages[:count], origins=self.origins[:count])

    def facts(self) -> list[Fact]:
        """They are to follow the fact that opens a new thread."""
        facts: list[Fact] = []
        moved: dict[int, int] = {}
        covered = 0
        for index, (message, origin) in enumerate(zip(self.messages, self.origins, strict=True)):
            moved.setdefault(origin, _FIRST + index)
            if origin in self.covers:  # No cut parts a batch, so the origins are sorted enough.
                covered = _FIRST - 1 + bisect_right(self.origins, self.covers[origin], hi=index)
                facts.append(f.Summarised(message.text, covered, covered, Usage()))
            else:
                facts.append(f.MessageInherited(message))

        def visible(origins: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(moved[origin] for origin in origins if moved.get(origin, 0) > covered)

        facts += map(f.InstructionsAdded, self.instructions)
        for fact in self.withheld:
            facts.append(f.ContentWithheld(visible(fact.messages), visible(fact.attachments)))
        if self.speaker:
            facts.append(f.HandedOff(self.speaker))
        return facts


class Source:
    """A thread's facts as an inheritance, built one fact at a time.

    `whole` counts its messages as of the last turn that ran to an end.
    """

    def __init__(self) -> None:
        self.whole = 0
        self._history = History()
        self._speaker: str | None = None  # as of those messages
        self._handed_to: str | None = None
        self._covers: dict[int, int] = {}
        self._instructions: list[str] = []
        self._withheld: list[f.ContentWithheld] = []

    def add(self, fact: Fact) -> None:
        self._history.add(fact)
        ran_to_an_end = isinstance(fact, f.RunEnded) and fact.status is not Status.CANCELLED
        between_turns = isinstance(fact, _BETWEEN_TURNS) and not fact.run_id
        match fact:
            case f.HandedOff():
                self._handed_to = fact.to
            case f.Rewound():
                self._handed_to = self._handed_to and fact.speaker
                self._withheld = [each for each in self._withheld if each.cursor < fact.since]
            case f.Summarised():
                self._covers[fact.cursor] = fact.covers
            case f.InstructionsAdded():
                self._instructions.append(fact.text)
            case f.ContentWithheld():
                self._withheld.append(fact)
        if ran_to_an_end or between_turns:
            self.whole, self._speaker = len(self._history.messages), self._handed_to

    def inheritance(self) -> Inheritance:
        messages, cursors = self._history.messages, self._history.cursors
        return Inheritance(
            messages, cursors, self._covers, self._instructions, self._withheld, self._speaker
        )
