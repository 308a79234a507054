"""Walking the SDK's types: which classes, fields and choices a type has, and which a value uses.

A class is `Name`, a field `Name.field`, and a choice `Name.field=value`.
"""

import typing
from collections.abc import Iterable
from functools import cache
from types import UnionType

import pydantic
from typing_extensions import get_type_hints, is_typeddict

OPAQUE = {"SessionAgent"}  # It is no event's own, and the tests of agents cover it.


def name_of(cls):
    return cls.__name__.removeprefix("BetaManagedAgents").removeprefix("Beta")


@cache
def fields_of(cls):
    if is_typeddict(cls):
        return get_type_hints(cls)
    is_model = isinstance(cls, type) and issubclass(cls, pydantic.BaseModel)
    if not is_model or name_of(cls) in OPAQUE:
        return None
    cls.model_rebuild()
    return {name: field.annotation for name, field in cls.model_fields.items()}


def variants(annotation):
    """What is left of a type without its unions, lists and annotations."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return variants(arguments[0])
    if origin in (typing.Union, UnionType, list, Iterable):
        return [each for argument in arguments for each in variants(argument)]
    return [annotation]


def choices(annotation):
    literals = (each for each in variants(annotation) if typing.get_origin(each) is typing.Literal)
    return [choice for literal in literals for choice in typing.get_args(literal)]


def unused(annotation, used):
    """The outermost names that are not among `used`."""
    for cls in filter(fields_of, variants(annotation)):
        if (name := name_of(cls)) not in used:
            yield name
            continue
        for field, inner in fields_of(cls).items():
            if f"{name}.{field}" not in used:
                yield f"{name}.{field}"
                continue
            yield from (x for c in choices(inner) if (x := f"{name}.{field}={c}") not in used)
            yield from unused(inner, used)


def used_by(annotation, value):
    """A field that is null is not used."""
    if isinstance(value, list):
        for each in value:
            yield from used_by(annotation, each)
    elif isinstance(value, dict):
        for cls in filter(fields_of, variants(annotation)):
            fields, name = fields_of(cls), name_of(cls)
            if "type" not in fields or value.get("type") in choices(fields["type"]):
                yield name
                for field in (field for field in fields if value.get(field) is not None):
                    yield from (f"{name}.{field}", f"{name}.{field}={value[field]!s:.80}")
                    yield from used_by(fields[field], value[field])
