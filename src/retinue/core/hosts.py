"""Lists of host names, in which `*.example.org` is any name below that one, and `*` is any name."""

import re
from collections.abc import Iterable
from contextlib import suppress

from retinue.core.errors import DefinitionError

_PATTERN = re.compile(r"\*|(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*")


def is_listed(host: str, patterns: Iterable[str]) -> bool:
    host = host.lower().removesuffix(".")
    return any(host.endswith(p[1:]) if p.startswith("*") else host == p for p in patterns)


def accept_hosts(given: object, what: str) -> tuple[str, ...]:
    """In lower case, and in ASCII, as requests name them."""
    if not isinstance(given, list | tuple):
        raise DefinitionError(f"{what} must be a list of host names, not {given!r:.80}.")
    return tuple(dict.fromkeys(_accept(entry, what) for entry in given))


def _accept(entry: object, what: str) -> str:
    if isinstance(entry, str):
        with suppress(UnicodeError):
            name = entry.strip().lower().removesuffix(".").encode("idna").decode()
            if len(name) <= 253 and _PATTERN.fullmatch(name):
                return name
    raise DefinitionError(
        f"{what}: {entry!r:.80} is not a host. Give a name such as api.example.com or "
        "*.example.org, with no scheme, port or path."
    )
