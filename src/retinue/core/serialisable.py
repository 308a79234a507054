"""Lets a web framework send what the API returns as it is, without our importing one."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct


class Serialisable:
    """`dict(value)` is its JSON form, with every field, and pydantic takes it as a type."""

    __slots__ = ()

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        assert isinstance(self, Struct), "Any other class says for itself what it holds."
        return _fields(self)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> Any:
        from pydantic_core import core_schema

        def serialise(value: object) -> dict[str, Any]:
            if not isinstance(value, cls):  # A union offers its value to each of its members.
                raise TypeError(f"Expected {cls.__name__}")
            return dict(value)

        serialiser = core_schema.plain_serializer_function_ser_schema(serialise)
        return core_schema.is_instance_schema(cls, serialization=serialiser)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: object, handler: object) -> dict[str, Any]:
        if not issubclass(cls, Struct):
            return {"type": "object", "title": cls.__name__}
        (reference,), named = msgspec.json.schema_components([cls], ref_template="{name}")
        inlined: dict[str, Any] = _inline(reference, named)
        return inlined


def _fields(value: Struct) -> Iterator[tuple[str, Any]]:
    if (tag := value.__struct_config__.tag) is not None:
        yield "type", tag
    for name in value.__struct_fields__:
        yield name, _plain(getattr(value, name))


def _plain(value: object) -> Any:
    match value:
        case Struct():
            return dict(_fields(value))
        case list() | tuple():
            return [_plain(item) for item in value]
    return msgspec.to_builtins(value)


def _inline(schema: Any, named: dict[str, Any]) -> Any:
    """pydantic keeps its own definitions. Where a type holds itself, any object will do."""
    match schema:
        case {"$ref": str(name)}:
            others = {other: named[other] for other in named if other != name}
            return _inline(named.get(name, {"type": "object"}), others)
        case dict():
            return {k: _inline(v, named) for k, v in schema.items() if k != "discriminator"}
        case list():
            return [_inline(item, named) for item in schema]
    return schema
