"""Finding the content that a provider refuses, so that no message can end a session.

An error rarely says which content it is about, or whether it is about content at all. So the
request is tried with more and more left out, and only what gets an answer is withheld for good.
"""

from collections.abc import Iterator

from retinue.core.content import Document, Image, Message, ToolResult
from retinue.core.context.transcript import Transcript
from retinue.core.facts import ContentWithheld

_GROWTH = 4


def trials(transcript: Transcript) -> list[ContentWithheld]:
    """What to try leaving out, the least loss first. None leaves out the text of the run's task."""
    found = (trial for trial in _trials(transcript) if trial.messages or trial.attachments)
    return list(dict.fromkeys(found))


def unanswered(transcript: Transcript) -> tuple[int, ...]:
    """The messages that came after the last reply, and so have never been accepted."""
    fresh = []
    for cursor, message in zip(transcript.cursors[::-1], transcript.messages[::-1], strict=True):
        if message.role in ("assistant", "summary"):
            break
        fresh.append(cursor)
    return tuple(cursor for cursor in reversed(fresh) if cursor not in transcript.withheld)


def _trials(transcript: Transcript) -> Iterator[ContentWithheld]:
    placed = list(zip(transcript.cursors, transcript.messages, strict=True))
    files = tuple(cursor for cursor, message in placed if _has_attachment(message))
    removable = [
        cursor
        for cursor, message in placed
        if cursor not in transcript.withheld
        if message.role != "user" or cursor < transcript.run_began
    ]
    fresh = set(unanswered(transcript))
    yield ContentWithheld(attachments=tuple(cursor for cursor in files if cursor in fresh))
    yield ContentWithheld(newest := tuple(cursor for cursor in removable if cursor in fresh))
    yield ContentWithheld(attachments=files)
    count, more = len(newest), 1
    yield ContentWithheld(newest, files)
    while count < len(removable):
        count, more = count + more, more * _GROWTH
        yield ContentWithheld(tuple(removable[-count:]), files)


def _has_attachment(message: Message) -> bool:
    return any(
        isinstance(inner, Image | Document)
        for part in message.parts
        for inner in (part.content if isinstance(part, ToolResult) else (part,))
    )
