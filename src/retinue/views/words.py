"""The words that a session is found by."""

import unicodedata
from collections.abc import Iterable, Iterator

import regex

from retinue.core import facts as f
from retinue.core.content import text_of

LONGEST_WORD = 64  # characters; a longer one goes by its beginning
MOST_BYTES = 400_000  # of one session's distinct words. PostgreSQL takes 1 MB.

_DIVIDER = "|"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"  # Each character stands as a word.
_WORD = regex.compile(rf"{_UNSPACED}|[\p{{L}}\p{{N}}\p{{M}}--{_UNSPACED}]+", regex.V1)
_ACCENTS = regex.compile("[\u0300-\u036f]")


def words_of(text: str) -> list[str]:
    """Each once, without case or accents."""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()
    found = _WORD.findall(unicodedata.normalize("NFC", bare))
    return list(dict.fromkeys(word[:LONGEST_WORD] for word in found))


def fold(before: str | None, heading: str, facts: Iterable[f.Fact]) -> str:
    """The words of the heading, which replace the last one's, and those of all the messages."""
    said = dict.fromkeys((before or "").partition(_DIVIDER)[2].split())
    said |= dict.fromkeys(word for text in _messages(facts) for word in words_of(text))
    whole = " ".join([*words_of(heading), _DIVIDER, *said, ""]).encode()
    return whole[:MOST_BYTES].rpartition(b" ")[0].decode()


def _messages(facts: Iterable[f.Fact]) -> Iterator[str]:
    for fact in facts:
        match fact:
            case f.RunQueued():
                yield text_of(fact.content)
            case f.SteerAccepted():
                yield fact.instruction
            case f.ModelReplied():
                yield text_of(fact.parts)
            case f.MessageInherited():
                yield text_of(fact.message.parts)
