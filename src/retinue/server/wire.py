"""What request and response models have in common."""

import unicodedata
from base64 import b64decode
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, NoReturn, TypeVar, overload

import msgspec
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)

from retinue.catalog.vaults import plain_url
from retinue.core.acceptance import accept_name
from retinue.core.errors import InvalidInput

METADATA_PAIRS = 16
_SHOWN_FAULTS = 3


class Wire(BaseModel):
    """A field that is not declared is refused by name: nothing is accepted and ignored."""

    model_config = ConfigDict(extra="forbid")


def released_in(module: str) -> str:
    """For the `__module__` of a model that shares its name with another. OpenAPI tells the two
    apart by their modules, and generated clients keep the names that were released."""
    return f"retinue.server.{module}"


W = TypeVar("W", bound=Wire)


def recast(kind: type[W], source: Wire, **changes: Any) -> W:
    """A `kind` with the fields of `source` that it has, checked whole. None resets a field."""
    fields = {
        name: value for name, value in source.model_dump().items() if name in kind.model_fields
    }
    try:
        return kind.model_validate({k: v for k, v in (fields | changes).items() if v is not None})
    except ValidationError as error:
        raise InvalidInput(explain(error.errors())) from None


def given(change: Wire, *but: str) -> dict[str, Any]:
    """The fields that the request named."""
    return {name: getattr(change, name) for name in change.model_fields_set - {*but}}


def refuse_option(what: str, way_out: str = "") -> NoReturn:
    """For use in a validator, where the message gains the field's place."""
    raise ValueError(f"Retinue does not implement {what}. {way_out}".strip())


Absent = Annotated[
    None,
    BeforeValidator(lambda value: None if value is None else refuse_option("this field")),
    Field(exclude=True),
]
"""A field that is not implemented, but that a client may send back as null."""

Id = Annotated[str, AfterValidator(lambda id: accept_name(id, "id"))]
"""An id in a body, safe to look up."""


def _checked_url(url: str) -> str:
    plain_url(url)
    return url


Url = Annotated[str, StringConstraints(max_length=2048), AfterValidator(_checked_url)]
"""An HTTP URL with no secret in it, which a vault can be searched for."""


def _one_line(text: str) -> str:
    if not text.strip() or any(unicodedata.category(c) in ("Cc", "Zl", "Zp") for c in text):
        raise ValueError("Give one line of text, without control characters")
    return text


Label = Annotated[str, StringConstraints(min_length=1, max_length=255), AfterValidator(_one_line)]
"""The name that a person gives to a skill, a memory store, a vault or a credential."""

Title = Annotated[str, Field(max_length=1000)]

_Key = Annotated[str, StringConstraints(min_length=1, max_length=64)]
_Value = Annotated[str, StringConstraints(max_length=512)]
Metadata = Annotated[dict[_Key, _Value], Field(max_length=METADATA_PAIRS)]
MetadataPatch = dict[_Key, _Value | None]


def patched(metadata: Mapping[str, Any], patch: Mapping[str, str | None] | None) -> dict[str, Any]:
    """A key that is set to null is removed."""
    patch = patch or {}
    result = {k: v for k, v in {**metadata, **patch}.items() if v is not None or k not in patch}
    if len(result) > METADATA_PAIRS:
        raise InvalidInput(f"metadata: at most {METADATA_PAIRS} keys can be kept. Remove some.")
    return result


def as_text(metadata: Mapping[str, Any]) -> dict[str, str]:
    """The library's metadata may be any JSON, and the API's is text."""
    return {
        name: value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for name, value in metadata.items()
    }


def from_base64(text: str, what: str) -> bytes:
    """It may be wrapped over several lines."""
    try:
        return b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise InvalidInput(f"{what} is not base64.") from None


@overload
def moment(at: float) -> datetime: ...
@overload
def moment(at: None) -> None: ...
def moment(at: float | None) -> datetime | None:
    return None if at is None else datetime.fromtimestamp(at, UTC)


def explain(faults: Sequence[Mapping[str, Any]]) -> str:
    """Names each field at fault, and never repeats its value, which may be a secret."""
    lines = []
    for fault in faults[:_SHOWN_FAULTS]:
        place = ".".join(f"{part!s:.64}" for part in fault["loc"]).removeprefix("body.")
        why = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            why = "Retinue does not implement this field"
        lines.append(f"{place}: {why:.400}".removesuffix(".") + ".")
    return " ".join(lines)
