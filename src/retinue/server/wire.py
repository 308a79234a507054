"""What request and response models have in common."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, NoReturn

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
)

from retinue.core.acceptance import accept_name
from retinue.core.errors import InvalidInput

METADATA_PAIRS = 16
_SHOWN_FAULTS = 3


class Wire(BaseModel):
    """A field that is not declared is refused by name: nothing is accepted and ignored."""

    model_config = ConfigDict(extra="forbid")


def not_implemented(what: str, way_out: str = "") -> AfterValidator:
    """Refuses any value but null, as in `Annotated[Outcome, not_implemented("outcomes")]`."""

    def refuse(value: Any) -> Any:
        return None if value is None else refuse_option(what, way_out)

    return AfterValidator(refuse)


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

_Key = Annotated[str, StringConstraints(min_length=1, max_length=64)]
_Value = Annotated[str, StringConstraints(max_length=512)]
Metadata = Annotated[dict[_Key, _Value], Field(max_length=METADATA_PAIRS)]
MetadataPatch = dict[_Key, _Value | None]


def patched(metadata: Mapping[str, str], patch: Mapping[str, str | None] | None) -> dict[str, str]:
    """A key that is set to null is removed."""
    result = {
        key: value for key, value in {**metadata, **(patch or {})}.items() if value is not None
    }
    if len(result) > METADATA_PAIRS:
        raise InvalidInput(f"metadata: at most {METADATA_PAIRS} keys can be kept. Remove some.")
    return result


def moment(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)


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
