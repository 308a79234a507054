"""Saying where in a history a refusal is, as in `messages[3].content[1]: ...`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from retinue.core.errors import InvalidInput

T = TypeVar("T")


@contextmanager
def at(position: str) -> Iterator[None]:
    """Positions nest: an inner one begins with a dot."""
    try:
        yield
    except InvalidInput as error:
        joint = "" if str(error).startswith(".") else ": "
        raise type(error)(f"{position}{joint}{error}", code=error.code) from None
    except UnicodeEncodeError as error:
        raise InvalidInput(f"{position}: A field is not Unicode: {error.reason}.") from None


def each(name: str, items: object, read: Callable[[Any], T]) -> list[T]:
    """What `read` makes of each item of the list at a position."""
    if not isinstance(items, list | tuple):
        with at(name):
            raise InvalidInput(f"Expected a list, not {type(items).__name__}.")
    found = []
    for index, item in enumerate(items):
        with at(f"{name}[{index}]"):
            found.append(read(item))
    return found
