"""Declaring who is told of events: a function, or a URL."""

import binascii
from base64 import b64decode
from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import get_args
from urllib.parse import urlsplit

from retinue.core.acceptance import is_name
from retinue.core.errors import DefinitionError
from retinue.core.facts import Fact
from retinue.definitions.suggestions import suggest

EVENT_TYPES = sorted(each.__struct_config__.tag for each in get_args(Fact))


@dataclass(frozen=True)
class Listener:
    """Calls `notify(session_id, event)`, sync or async, for the events of every session.

    Each event since its `name` was first given to an app is delivered at least once, and in order
    within its session. If `notify` raises, the event is retried for three days. Without `types`, it
    gets every event.
    """

    name: str
    notify: Callable[[str, Fact], object]
    _: KW_ONLY
    types: Collection[str] | None = None

    def __post_init__(self) -> None:
        _check(self.name, self.types)
        if not callable(self.notify):
            raise DefinitionError(f"Listener {self.name} needs a function to call.")


@dataclass(frozen=True)
class Webhook:
    """A listener that posts to `url`, signed by the Standard Webhooks rules.

    `secret` is 24 to 64 random bytes in base64, with or without `whsec_` in front. A post has the
    event's type and ids and, only with `content`, the event.
    """

    name: str
    url: str = field(repr=False)
    _: KW_ONLY
    secret: str = field(repr=False)
    types: Collection[str] | None = None
    content: bool = False

    def __post_init__(self) -> None:
        _check(self.name, self.types)
        if not _is_http(self.url):
            raise DefinitionError(f"Webhook {self.name} needs an http:// or https:// URL.")
        if not 24 <= len(self.key) <= 64:
            raise DefinitionError(
                f"Webhook {self.name}: the secret must be 24 to 64 random bytes in base64. "
                "Make one with `openssl rand -base64 32`."
            )

    @property
    def key(self) -> bytes:
        """The secret's bytes."""
        try:
            return b64decode(self.secret.strip().removeprefix("whsec_") + "==")
        except (binascii.Error, ValueError, AttributeError, TypeError):
            return b""


def check_listeners(given: Sequence[Listener | Webhook]) -> None:
    if not isinstance(given, list | tuple) or not all(
        isinstance(each, Listener | Webhook) for each in given
    ):
        raise DefinitionError("listeners must be a list of Listener(...) and Webhook(...).")
    names = [each.name for each in given]
    if twice := [name for name in names if names.count(name) > 1]:
        raise DefinitionError(f"Two of the app's listeners have the name {twice[0]!r}.")


def _check(name: str, types: Collection[str] | None) -> None:
    if not is_name(name):
        raise DefinitionError(f"A listener's name is 1 to 200 characters, not {name!r:.80}.")
    if types is not None and not (isinstance(types, list | tuple | set | frozenset) and types):
        raise DefinitionError(f'Listener {name}: types is a list such as ["run.ended"], or None.')
    for type in types or ():
        if type not in EVENT_TYPES:
            why = f"there is no event {type!r:.80}. {suggest(type, EVENT_TYPES)}"
            raise DefinitionError(f"Listener {name}: {why}")


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except (ValueError, AttributeError, TypeError):
        return False
