"""Numbers, times and others' text, as people read them."""

import time
from datetime import UTC, datetime
from decimal import Decimal

import msgspec
import regex
from markupsafe import Markup

from retinue.core.facts import Fact

_UNSEEN = regex.compile(r"((?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]+)")
_PLACE = ("type", "cursor", "at", "turn_id", "thread_id", "run_id")
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"))


def dollars(cost: Decimal | float | None) -> str:
    if cost is None:
        return "no price"
    if 0 < cost < 0.0001:
        return "<$0.0001"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def number(count: int, noun: str = "") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}" if noun else f"{count:,}"


def duration(seconds: float) -> str:
    for size, unit in _UNITS:
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f} {unit}"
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


FILTERS = dollars, number, duration, ago, instant, line, json, gist, exact
