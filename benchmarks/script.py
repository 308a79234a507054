"""The conversation that every contender holds, and the model that checks and continues it.

A message is reduced to one text: a prompt, a call's argument, a result or an answer. Each begins
with its session, its turn and its kind, so one that is lost, repeated or misplaced shows.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

INSTRUCTIONS = "Look it up, and then answer."
SIZES = {"prompt": 200, "key": 0, "result": 500, "answer": 500}


class Exchange(NamedTuple):
    """The four messages of one turn."""

    prompt: str
    key: str
    result: str
    answer: str

    @property
    def call_id(self) -> str:
        return f"call_{self.key.replace(' ', '_')}"


def exchange(session: str, turn: int | str) -> Exchange:
    return Exchange(*(f"{session} {turn} {kind} ".ljust(n, "x") for kind, n in SIZES.items()))


def exchanges(session: str, turns: int) -> list[Exchange]:
    return [exchange(session, turn) for turn in range(turns)]


def result_of(key: str) -> str:
    return exchange(*key.split()[:2]).result


async def look_up(key: str) -> str:
    """Look something up."""
    return result_of(key)


class Script:
    """Every request must have the right length and ends. `verify` reads the last one in full."""

    def read(self, history: Sequence[Any], text_of: Callable[[Any], str]) -> tuple[Exchange, bool]:
        """The turn that a request is in, and whether it is time to answer, or else to call."""
        self._last = history, len(history), text_of
        session, turn, kind = text_of(history[-1]).split()[:3]
        answering = kind == "result"
        if len(history) != 4 * int(turn) + (3 if answering else 1):
            raise AssertionError(f"The model saw {len(history)} messages in turn {turn}.")
        if not text_of(history[0]).startswith(f"{session} 0 prompt"):
            raise AssertionError("The model did not see the first prompt.")
        return exchange(session, turn), answering

    def verify(self) -> None:
        history, length, text_of = self._last
        seen = [text_of(message) for message in history[:length]]
        whole = [text for turn in exchanges(seen[0].split()[0], length // 4 + 1) for text in turn]
        if seen != whole[:length]:
            raise AssertionError("The model saw another history than the session's.")
