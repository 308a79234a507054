"""Numbers, times and others' text, as people read them."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from hashlib import sha256
from math import floor, log10

import msgspec
import regex
from markupsafe import Markup

from retinue.core.facts import Fact

_UNSEEN = regex.compile(r"((?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]+)")
_PLACE = ("type", "cursor", "at", "turn_id", "thread_id", "run_id")
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"))


def dollars(cost: Decimal | float | None, places: int | None = None) -> str:
    """By default, a cost under a dollar has four places. One too small for those has two digits."""
    if cost is None:
        return "no price"
    if places is None:
        places = 2 if not 0 < cost < 1 else 4 if cost >= 0.0001 else 1 - floor(log10(cost))
    return f"${cost:,.{places}f}"


def places(costs: Iterable[Decimal | float]) -> int:
    """How many it takes to show each of a column's costs unrounded, so that they add up."""
    return max([2, *(len(f"{cost:.10f}".rstrip("0").partition(".")[2]) for cost in costs)])


def number(count: int, noun: str = "") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}" if noun else f"{count:,}"


def duration(seconds: float) -> str:
    for size, unit in _UNITS:
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f} {unit}"
    if 0 < seconds < 0.1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def ago(at: float) -> str:
    passed = time.time() - at
    return next((f"{passed // n:,.0f} {unit} ago" for n, unit in _UNITS if passed >= n), "just now")


def instant(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")


def line(text: str, width: int = 120) -> str:
    """How a text begins, on one line."""
    words = " ".join(text[: 4 * width].split())
    return words if len(words) <= width else f"{words[: width - 1]}…"


def json(value: object, indent: int = 2) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()


def gist(event: Fact) -> str:
    """An event's own fields, without its type and its place in the log."""
    fields = msgspec.to_builtins(event).items()
    return json({name: value for name, value in fields if name not in _PLACE}, 0)[1:-1]


def exact(text: str) -> Markup:
    """Characters that are invisible, or that reorder others, are spelled out."""
    pieces = _UNSEEN.split(text)
    for n in range(1, len(pieces), 2):
        codes = " ".join(f"U+{ord(character):04X}" for character in pieces[n])
        pieces[n] = Markup("<mark>{}</mark>").format(codes)
    return Markup().join(pieces)


def digest(value: object) -> str:
    """For an element's id, of what may hold any character."""
    return sha256(repr(value).encode(errors="backslashreplace")).hexdigest()[:20]


FILTERS = dollars, places, digest, number, duration, ago, instant, line, json, gist, exact
