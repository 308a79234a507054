"""Messages from elsewhere, in the order that a provider needs: a result behind each call."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from retinue.core.acceptance import is_name
from retinue.core.content import Message, Part, Text, ToolCall, ToolResult
from retinue.core.errors import InvalidInput

NO_RESULT = (
    "This call was imported without a result, so it may or may not have taken effect. "
    "Find out which before you repeat it."
)
SYSTEM = "[System message]\n"


@dataclass
class _Place:
    message: Message
    origin: int


@dataclass
class Conversation:
    """A reply reserves a place for each call's result, which holds `NO_RESULT` until it comes.

    Some servers give many calls one id. A result then answers the first that has none, in the last
    reply to use that id, and the calls get distinct ids.
    """

    _places: list[_Place] = field(default_factory=list)
    _unanswered: dict[str, deque[tuple[ToolCall, _Place]]] = field(default_factory=dict)
    _ids: set[str] = field(default_factory=set)

    @property
    def messages(self) -> list[Message]:
        return [place.message for place in self._places]

    @property
    def origins(self) -> list[int]:
        """What was given with each message. A missing result has its reply's."""
        return [place.origin for place in self._places]

    def add(self, message: Message, origin: int = 0) -> None:
        """Blank text is left out, and so is a message that has nothing else."""
        parts = [p for p in message.parts if not isinstance(p, Text) or p.text.strip()]
        match parts:
            case [ToolResult() as result]:
                self._answer(message, result, origin)
            case [_, *_]:
                self._say(message, parts, origin)

    def add_system(self, texts: Iterable[str]) -> None:
        if self._places and (text := "\n\n".join(texts)).strip():
            self.add(Message("user", (Text(SYSTEM + text),)))

    def _say(self, message: Message, parts: list[Part], origin: int) -> None:
        self._places.append(said := _Place(message, origin))
        calls: dict[str, deque[tuple[ToolCall, _Place]]] = {}
        for index, given in enumerate(parts):
            if isinstance(given, ToolCall):
                call = parts[index] = replace(given, id=self._distinct(given.id))
                missing = ToolResult(call.id, call.name, (Text(NO_RESULT),), "indeterminate")
                self._places.append(place := _Place(Message("tool", (missing,)), origin))
                calls.setdefault(given.id, deque()).append((call, place))
        said.message = replace(message, parts=tuple(parts))
        self._unanswered |= calls

    def _answer(self, message: Message, result: ToolResult, origin: int) -> None:
        if not (waiting := self._unanswered.get(result.call_id)):
            why = "comes before it" if waiting is None else "is still without one"
            raise InvalidInput(
                f"This is a result for {result.call_id!r:.80}, but no call with that id {why}. "
                "Include the call, or leave the result out."
            )
        call, place = waiting.popleft()
        result = replace(result, call_id=call.id, name=call.name)
        place.message, place.origin = replace(message, parts=(result,)), origin

    def _distinct(self, id: str) -> str:
        number = len(self._places)
        while id in self._ids or not is_name(id):
            id, number = f"call_imported_{number}", 2 * number + 1
        self._ids.add(id)
        return id
