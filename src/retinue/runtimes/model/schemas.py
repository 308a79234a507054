"""A JSON Schema in a form that providers take. Arguments are checked against the original."""

import json
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

_Schema = dict[str, Any]

_COMBINERS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_ROOT = (*_COMBINERS, "$ref", "not", "enum", "const")
_BEYOND_STRICT = {"allOf", "oneOf", "not", "if", "patternProperties", "prefixItems"}


def as_parameters(schema: Mapping[str, Any]) -> _Schema:
    """A plain object at the root, and what the schema allows by its silence spelled out."""
    root = _flattened(deepcopy(dict(schema)))
    for node in _nodes(root):
        # Servers that build a grammar take an object that lists no properties to be empty.
        takes_none = node is root and "properties" in schema
        if _is(node, "object") and not (node.get("properties") or takes_none):
            node.setdefault("additionalProperties", True)
        if _is(node, "array"):
            node.setdefault("items", {})
    return root


def can_be_closed(schema: Mapping[str, Any]) -> bool:
    """Whether a strict mode, which forbids unlisted keys and untyped values, keeps its meaning."""
    return schema.get("type") == "object" and all(map(_can_be_closed, _nodes(dict(schema))))


def _can_be_closed(node: _Schema) -> bool:
    if _BEYOND_STRICT & node.keys() or not {"type", "$ref", "anyOf"} & node.keys():
        return False
    if _is(node, "array"):
        return isinstance(node.get("items"), dict)
    if not _is(node, "object"):
        return True
    listed, more = node.get("properties") or {}, node.get("additionalProperties")
    return (
        node["type"] == "object"
        and "anyOf" not in node
        and (more is False or (more is None and bool(listed)))
        and all(isinstance(each, dict) for each in listed.values())
        and all(name in listed for name in node.get("required", ()))
    )


def _is(node: _Schema, kind: str) -> bool:
    kinds = node.get("type")
    return kinds == kind or (isinstance(kinds, list) and kind in kinds)


def _nodes(schema: object) -> Iterator[_Schema]:
    if isinstance(schema, list):
        for each in schema:
            yield from _nodes(each)
    elif isinstance(schema, dict):
        yield schema
        for key in ("properties", "$defs", "definitions"):
            if isinstance(named := schema.get(key), dict):
                yield from _nodes(list(named.values()))
        for key in (*_COMBINERS, "items", "prefixItems", "additionalProperties"):
            yield from _nodes(schema.get(key))


def _flattened(root: _Schema) -> _Schema:
    """OpenAI and Anthropic refuse a choice at the root. It becomes every property, and a note."""
    flat = {key: value for key, value in root.items() if key not in _NOT_AT_THE_ROOT}
    flat["type"] = "object"
    if rules := {key: root[key] for key in _NOT_AT_THE_ROOT if key in root}:
        forms, required = _fields(root, root, {})
        flat["properties"] = {
            name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()
        }
        flat["required"] = sorted(required)
        note = f"The arguments must also fit: {json.dumps(rules, ensure_ascii=False)}"
        flat["description"] = f"{root.get('description', '')} {note}".strip()
    return flat


_Fields = tuple[dict[str, list[object]], set[str]]


def _fields(node: object, root: _Schema, followed: dict[str, _Fields]) -> _Fields:
    """Each form that each property may take, and the names that every alternative requires."""
    if not isinstance(node, dict):
        return {}, set()
    parts = [_fields(each, root, followed) for each in node.get("allOf", ())]
    if isinstance(reference := node.get("$ref"), str):
        if reference not in followed:
            followed[reference] = {}, set()  # It may lead back here.
            followed[reference] = _fields(_resolved(reference, root), root, followed)
        parts.append(followed[reference])
    required = set(node.get("required", ())).union(*(names for _, names in parts))
    for key in ("anyOf", "oneOf"):
        if options := [_fields(each, root, followed) for each in node.get(key, ())]:
            required |= set.intersection(*(names for _, names in options))
            parts += options
    own = node.get("properties", {})
    forms: dict[str, list[object]] = {name: [form] for name, form in own.items()}
    for properties, _ in parts:
        for name in filter(lambda name: name not in own, properties):
            known = forms.setdefault(name, [])
            known += [form for form in properties[name] if form not in known]
    return forms, required


def _resolved(reference: str, root: _Schema) -> object:
    node: object = root
    for key in reference.split("/")[1:]:
        key = key.replace("~1", "/").replace("~0", "~")
        node = node.get(key) if isinstance(node, dict) else None
    return node
