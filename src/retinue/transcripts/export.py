"""The JSON Lines that `retinue sessions export` writes: a session's events, all and in order."""

import io
from dataclasses import dataclass, replace

import msgspec

from retinue.core import facts as f
from retinue.core.content import Document
from retinue.core.context.history import message_in
from retinue.core.documents import text_in
from retinue.core.errors import InvalidInput
from retinue.core.facts import Fact
from retinue.transcripts.inheritance import Inheritance, Source
from retinue.transcripts.positions import at

_decode = msgspec.json.Decoder(Fact).decode
_HOW = "Write one with `retinue sessions export SESSION --format jsonl`."


@dataclass(frozen=True)
class Export:
    """A session's root thread, with every message that it had, an unfinished turn's too.

    `facts` are those of every thread.
    """

    root: f.Thread
    history: Inheritance
    facts: list[Fact]


def read_export(data: bytes, name: str) -> Export:
    text = text_in(Document(data, "application/jsonl", name))
    source, lines = Source(), [0]  # the line of each cursor
    threads: dict[str, f.Thread] = {}
    root, facts = None, []
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if line.strip():
            with at(f"{name}, line {number}"):
                fact = _event(line, len(lines))
                if isinstance(fact, f.ThreadOpened):
                    threads[fact.thread.id] = fact.thread
                    root = root or fact.thread
                if fact.thread_id not in threads and (
                    fact.cursor == 1 or fact.run_id or message_in(fact)
                ):
                    raise InvalidInput(f"No earlier line opens its thread, {fact.thread_id!r:.80}.")
            lines.append(number)
            facts.append(fact)
            if root and fact.thread_id == root.id:
                source.add(fact)
    if root is None:
        raise InvalidInput(f"{name} is empty, so it is not an export. {_HOW}")
    history = source.inheritance()
    history = replace(history, position=lambda cursor: f"{name}, line {lines[cursor]}")
    return Export(root, history, facts)


def _event(line: str, cursor: int) -> Fact:
    try:
        fact: Fact = _decode(line)
    except (msgspec.DecodeError, RecursionError) as error:
        if cursor == 1:
            raise InvalidInput(f"This is not an export in JSON Lines ({error}). {_HOW}") from None
        raise InvalidInput(f"The event cannot be read: {error}.") from None
    if fact.cursor != cursor:
        raise InvalidInput(
            f"Expected event {cursor}, not {fact.cursor}. A line is missing, repeated or moved."
        )
    return fact
