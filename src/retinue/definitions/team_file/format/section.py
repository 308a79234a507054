"""What every mapping in a team file has in common."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Discriminator, Field, model_validator
from pydantic_core import PydanticCustomError

from retinue.definitions.suggestions import suggest

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Seconds = Positive
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Variable = Annotated[str, Field(pattern="^[A-Za-z_][A-Za-z0-9_]*$")]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        """A key with no value counts as absent."""
        if not isinstance(given, dict):
            return {} if given is None else given
        hints = {
            key: suggest(key, cls.model_fields) for key in given if key not in cls.model_fields
        }
        if hints:
            raise PydanticCustomError("unknown_keys", "Unknown keys", {"hints": hints})
        return {key: value for key, value in given.items() if value is not None}


def told_by(*keys: str, text: str | None = None) -> Discriminator:
    """Picks a union's member by which of `keys` is present. Plain text is the member `text`."""

    def tag(given: Any) -> str | None:
        if not isinstance(given, dict):
            return text and f"<{text}>"
        return next((f"<{key}>" for key in keys if key in given), None)

    return Discriminator(
        tag,
        custom_error_type="unknown_kind",
        custom_error_message=", ".join(keys),
    )
