"""Reading a call's arguments as the model meant them, whatever kind of tool it calls."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from retinue.core.acceptance import nests_deeper
from retinue.core.content import ToolCall
from retinue.core.content import with_arguments as with_arguments

_Schema = Mapping[str, Any]

_ENCODED = re.compile(r'"\s*[{\[\\]')  # Without this, no string can hold an object or a list.
_object_or_text = msgspec.json.Decoder(dict | str).decode


class Malformed(ValueError):
    """The arguments are no JSON object, or nest too deep. The message is for the model."""


def decoded(call: ToolCall, parameters: _Schema, nesting: int) -> ToolCall:
    """The call, with JSON in a string decoded wherever the schema wants an object or a list."""
    too_deep = f"The arguments nest deeper than {nesting} levels. Flatten them."
    try:
        written = _object_or_text(call.arguments_json.strip() or "{}")
        whole = msgspec.json.decode(written, type=dict) if isinstance(written, str) else written
        plain = whole is written and not _ENCODED.search(call.arguments_json)
        meant = whole if plain else _decoded(whole, [parameters], parameters)
    except msgspec.DecodeError as error:
        why = f"The arguments are not a JSON object ({error}). Correct them and call again."
        raise Malformed(why) from None
    except RecursionError:
        raise Malformed(too_deep) from None
    brackets = call.arguments_json.count("{") + call.arguments_json.count("[")
    if (brackets > nesting or not plain) and nests_deeper(meant, nesting):
        raise Malformed(too_deep)
    return call if plain or meant == written else with_arguments(call, meant)


def with_defaults(arguments: dict[str, Any], parameters: _Schema) -> dict[str, Any]:
    """The arguments, with each default that the schema declares, other than null."""

    def filled(value: Any, schemas: Sequence[object]) -> Any:
        if not isinstance(value, dict | list):
            return value
        kind = "object" if isinstance(value, dict) else "array"
        forms = [form for form in _forms(schemas, parameters, set()) if kind in _types(form)]
        if isinstance(value, list):
            return [filled(item, _of_item(forms, n)) for n, item in enumerate(value)]
        whole = {key: filled(item, _of_property(forms, key)) for key, item in value.items()}
        if len(forms) == 1:  # Of a union, only the tool knows which member applies.
            for key, schema in _mapping(forms[0].get("properties")).items():
                if (default := _mapping(schema).get("default")) is not None:
                    whole.setdefault(key, default)
        return whole

    return dict(filled(arguments, [parameters]))


def _decoded(value: Any, schemas: Sequence[object], root: _Schema) -> Any:
    looks_encoded = isinstance(value, str) and value.lstrip().startswith(("{", "["))
    if not schemas or not (looks_encoded or isinstance(value, dict | list)):
        return value
    forms = list(_forms(schemas, root, set()))
    if looks_encoded:
        types = {kind for form in forms for kind in _types(form)}
        if "string" not in types and types & {"object", "array"}:
            with suppress(msgspec.DecodeError):
                value = msgspec.json.decode(value)
    if isinstance(value, dict):
        return {key: _decoded(item, _of_property(forms, key), root) for key, item in value.items()}
    if isinstance(value, list):
        return [_decoded(item, _of_item(forms, n), root) for n, item in enumerate(value)]
    return value


def _forms(schemas: Sequence[object], root: _Schema, seen: set[int]) -> Iterator[_Schema]:
    """The schemas, with each reference followed and each union taken apart."""
    for schema in schemas:
        if not isinstance(schema, Mapping) or id(schema) in seen:
            continue
        seen.add(id(schema))
        members = [each for key in ("anyOf", "oneOf", "allOf") for each in _list(schema.get(key))]
        if isinstance(reference := schema.get("$ref"), str):
            members.append(_target(reference, root))
        if "type" in schema or "properties" in schema or not members:
            yield schema
        yield from _forms(members, root, seen)


def _target(reference: str, root: _Schema) -> _Schema:
    """A schema that allows anything, if the reference leads outside."""
    start, *steps = reference.split("/")
    found = root if start == "#" else {}
    for step in steps:
        found = _mapping(found.get(step.replace("~1", "/").replace("~0", "~")))
    return found


def _types(form: _Schema) -> Sequence[Any]:
    named = form.get("type", ["string", "object", "array"])
    return [named] if isinstance(named, str) else _list(named)


def _of_property(forms: Sequence[_Schema], key: str) -> list[object]:
    found = (_mapping(f.get("properties")).get(key, f.get("additionalProperties")) for f in forms)
    return [schema for schema in found if isinstance(schema, Mapping)]


def _of_item(forms: Sequence[_Schema], n: int) -> list[object]:
    found = ([*_list(f.get("prefixItems"))[n : n + 1], f.get("items")][0] for f in forms)
    return [schema for schema in found if isinstance(schema, Mapping)]


# An MCP server's schema is unchecked, so any keyword may hold anything.
def _mapping(value: object) -> _Schema:
    return value if isinstance(value, Mapping) else {}


def _list(value: object) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else ()
