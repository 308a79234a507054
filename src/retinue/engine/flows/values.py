"""Python values as the JSON that a flow stores, and back as their annotated types."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json, to_jsonable_python

from retinue.core.content import storable
from retinue.core.facts import Failure
from retinue.tools.bound import problems_in
from retinue.tools.shown import shown
from retinue.tools.user_code import describe

_encode = msgspec.json.Encoder(order="sorted").encode
_encode_text = json.JSONEncoder(ensure_ascii=False).encode


class Mistake(Exception):
    """It fails the run, and the flow's function never sees it."""

    def __init__(self, message: str, code: str = "flow_invalid") -> None:
        super().__init__(message)
        self.failure = Failure(code, storable(message))


def changed(key: str, how: str) -> Mistake:
    return Mistake(
        f"The flow has changed under this run: {key!r} {how}. Give the new operation a new key, "
        "or restore the old code until such runs have ended.",
        "flow_changed",
    )


def plain(value: object) -> Any:
    """As JSON values, the same in every process. Raises `ValueError` if it has no such form."""
    if type(value) is str:
        return storable(value)
    if value is None or type(value) in (int, bool):
        return value
    if isinstance(value, Iterator):
        raise ValueError("an iterator can be read only once")
    return shown(value, to_jsonable_python(value, fallback=_refuse))


def as_arguments(plain_values: dict[str, Any]) -> str:
    """Equal arguments give equal text."""
    return _encode(plain_values).decode()


def dump(value: object) -> str:
    """Raises `ValueError` if the value has no JSON form."""
    if isinstance(value, str):
        return _encode_text(storable(value))
    return to_json(value, by_alias=True, round_trip=True, fallback=_refuse).decode()


def load(text: str, annotation: Any) -> Any:
    """Text that is not JSON is read as a string. Raises `ValueError`, with what is wrong."""
    try:
        adapter = adapter_of(annotation)
        try:
            return adapter.validate_json(text)
        except ValidationError as error:
            if error.errors()[0]["type"] != "json_invalid":
                raise
            return adapter.validate_json(json.dumps(text))
    except ValidationError as error:
        raise ValueError(problems_in(error, "value")) from None
    except Exception as error:  # A type that pydantic does not know, or the user's own validators
        raise ValueError(describe(error)) from None


def is_prose(text: str) -> bool:
    """Whether it would be read back as itself by a reader that knows no type."""
    with suppress(ValueError):
        return bool(load(text, Any) == text)
    return False


def check_kept(value: object, text: str, loaded: object) -> None:
    """pydantic writes a secret as asterisks, which it then reads as the secret."""
    if '"**********"' in text and loaded != value:
        raise ValueError("a secret in it would be stored as asterisks")


def check_against(schema: dict[str, Any], text: str) -> None:
    """As `load`, for a process that has only the type's JSON Schema."""
    from retinue.tools.schema import Schema

    value = text if schema == {"type": "string"} else load(text, Any)
    if problem := Schema(schema, "The question's type").problem_with(value):
        raise ValueError(problem)


def adapter_of(annotation: Any) -> TypeAdapter[Any]:
    return _cached(annotation) if _is_hashable(annotation) else TypeAdapter(annotation)


@lru_cache(512)
def _cached(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _is_hashable(annotation: object) -> bool:
    try:
        hash(annotation)
    except TypeError:
        return False
    return True


def _refuse(value: object) -> object:
    raise ValueError(f"a {type(value).__name__} is not data")
