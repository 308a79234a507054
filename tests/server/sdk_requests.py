"""What the SDK's request types allow, and the server's OpenAPI document does not."""

import re
import types
import typing
from collections.abc import Iterable
from functools import reduce

import anthropic
from typing_extensions import get_type_hints, is_typeddict

from tests.server.sdk_routes import sdk_routes

_NO_VALUE = anthropic.Omit, anthropic.NotGiven


def unserved(openapi):
    """Each as `field`, `field=value` or `field=null`, with one place where the SDK allows it."""
    walk = _Walk(openapi["components"]["schemas"])
    with anthropic.Anthropic(api_key="unused") as client:
        for route in sdk_routes():
            if operation := openapi["paths"].get(route.path, {}).get(route.method.lower()):
                hints = get_type_hints(reduce(getattr, route.call.split("."), client.beta))
                taken = walk.arguments(operation)
                for name in route.parameters:
                    walk.field(name, hints[name], taken.get(name, []), route.call)
    return walk.found


class _Walk:
    def __init__(self, schemas):
        self._schemas, self.found = schemas, {}

    def arguments(self, operation):
        """A query parameter that is None is left out, as is such a field of a form."""
        null = {"type": "null"}
        taken = {each["name"]: [each["schema"], null] for each in operation.get("parameters", ())}
        for media, body in operation.get("requestBody", {}).get("content", {}).items():
            for shape in self._choices([body["schema"]]):
                for name, schema in shape.get("properties", {}).items():
                    taken[name] = [schema] if media == "application/json" else [schema, null]
        return {"_".join(re.findall(r"\w+", name)): each for name, each in taken.items()}

    def field(self, name, hint, schemas, place):
        choices = self._choices(schemas)
        if all(each.get("type") == "null" for each in choices):
            self.found.setdefault(name, place)
        else:
            self._value(name, hint, choices, f"{place}.{name}")

    def _value(self, name, hint, choices, place):
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if hint in _NO_VALUE or any(map(_takes_anything, choices)):
            return
        if origin in (typing.Union, types.UnionType):
            for each in arguments:
                self._value(name, each, choices, place)
        elif origin is typing.Literal:
            for value in arguments:
                if not any(_allows(each, value) for each in choices):
                    self.found.setdefault(f"{name}={value}", place)
        elif hint is types.NoneType:
            if all(each.get("type") != "null" for each in choices):
                self.found.setdefault(f"{name}=null", place)
        elif is_typeddict(hint):
            self._object(name, get_type_hints(hint), choices, place)
        elif origin and origin is not dict and (arguments and _is_list(origin)):
            items = [each["items"] for each in choices if "items" in each]
            self._value(name, arguments[0], self._choices(items), place)

    def _object(self, name, fields, choices, place):
        objects = [each["properties"] for each in choices if "properties" in each]
        if typing.get_origin(fields.get("type")) is typing.Literal:
            type = typing.get_args(fields["type"])[0]
            objects = [
                each
                for each in objects
                if any(_allows(x, type) for x in self._choices([each.get("type", {})]))
            ]
            if not objects:
                self.found.setdefault(f"{name}={type}", place)
                return
        for field, hint in fields.items():
            self.field(field, hint, [each[field] for each in objects if field in each], place)

    def _choices(self, schemas):
        found = []
        for schema in schemas:
            if "$ref" in schema:
                found += self._choices([self._schemas[schema["$ref"].rpartition("/")[2]]])
            elif some := schema.get("anyOf") or schema.get("oneOf"):
                found += self._choices(some)
            else:
                found.append(schema)
        return found


def _is_list(origin):
    return origin is not tuple and ("Sequence" in origin.__name__ or issubclass(origin, Iterable))


def _takes_anything(schema):
    return schema.get("type") == "object" and "properties" not in schema


def _allows(schema, value):
    if "const" in schema or "enum" in schema:
        return value in schema.get("enum", [schema.get("const")])
    return schema.get("type") == "string"
