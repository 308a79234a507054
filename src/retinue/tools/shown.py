"""A function's validated arguments as JSON, for a ticket to show.

pydantic's own dump will not do: a model's serializers may leave out or disguise a value that runs.
"""

import dataclasses
from collections import deque
from collections.abc import Iterator, Set
from typing import Any

from pydantic import AliasChoices, BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from retinue.core.content import storable

_ABSENT: Any = object()


def shown(value: object, written: Any) -> Any:
    """A secret, or an object that has no JSON form, is shown as the model wrote it, if it did."""
    if isinstance(value, RootModel):
        return shown(value.root, written)
    if (fields := _fields(value, written)) is not None:
        given = written if isinstance(written, dict) else {}
        pairs = ((key, shown(item, given.get(key, _ABSENT))) for key, item in fields.items())
        return {key: item for key, item in pairs if item is not _ABSENT}
    if isinstance(value, list | tuple | deque):
        aligned = isinstance(written, list) and len(written) == len(value)
        items = [shown(item, written[n] if aligned else _ABSENT) for n, item in enumerate(value)]
        return written if _ABSENT in items else items
    if isinstance(value, Set):  # Its order differs from one process to the next.
        items = [shown(item, _ABSENT) for item in value]
        return written if _ABSENT in items else sorted(items, key=repr)
    if isinstance(value, Secret | SecretStr | SecretBytes | Iterator):
        return written
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    try:
        plain = to_jsonable_python(value)
    except ValueError:
        return written
    if isinstance(plain, float) and not abs(plain) < float("inf"):
        return str(plain)
    return storable(plain) if isinstance(plain, str) else plain


def _fields(value: object, written: Any) -> dict[str, Any] | None:
    """By the names that the model uses for them."""
    if isinstance(value, dict):
        return dict(zip(to_jsonable_python(dict.fromkeys(value)), value.values(), strict=True))
    if isinstance(value, BaseModel):
        names, extra = list(type(value).model_fields), value.model_extra or {}
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        names, extra = [field.name for field in dataclasses.fields(value) if field.init], {}
    else:
        return None
    infos = getattr(value, "__pydantic_fields__", {})
    return extra | {_key(name, infos.get(name), written): getattr(value, name) for name in names}


def _key(name: str, info: FieldInfo | None, written: Any) -> str:
    alias = info.validation_alias if info else None
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    keys = [choice for choice in choices if isinstance(choice, str)] or [name]
    return next((key for key in keys if isinstance(written, dict) and key in written), keys[0])
