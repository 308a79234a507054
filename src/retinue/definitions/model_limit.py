"""What a provider allows, so that every process on a database can keep within it together."""

from collections.abc import Mapping
from math import inf

from msgspec import Struct

from retinue.core.errors import InvalidInput

_SAME_ACCOUNT = {"openai-chat": "openai", "openai-responses": "openai"}


class ModelLimit(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A limit on the requests to one model, or to all of a provider's. Give any of the three.

    A run that has to wait is parked, and spends no attempt. Tenants take turns.

    Args:
        concurrency: How many requests may be under way at once.
        requests_per_minute: They are evenly spaced, as providers also count by the second.
        tokens_per_minute: Input and output in any 60 seconds. A request counts as an estimate
            until its usage is known.
    """

    concurrency: int | None = None
    requests_per_minute: float | None = None
    tokens_per_minute: int | None = None

    def __post_init__(self) -> None:
        given = {n: v for n in self.__struct_fields__ if (v := getattr(self, n)) is not None}
        if not given:
            raise InvalidInput(f"A ModelLimit needs one of {', '.join(self.__struct_fields__)}.")
        for name, value in given.items():
            whole = name != "requests_per_minute"
            if type(value) not in ((int,) if whole else (int, float)) or not 0 < value < inf:
                number = "whole number" if whole else "number"
                raise InvalidInput(
                    f"ModelLimit.{name} must be a positive {number}, not {value!r:.80}."
                )


def limit_key(name: str) -> str:
    """One spelling for a model or a provider, whichever of its APIs is used."""
    provider, colon, model = name.casefold().partition(":")
    return _SAME_ACCOUNT.get(provider, provider) + colon + model


def checked_limits(limits: object) -> dict[str, ModelLimit]:
    """By `limit_key`."""
    if not isinstance(limits, Mapping | None):
        example = '{"openai:gpt-5": ModelLimit(concurrency=8)}'
        raise InvalidInput(f"model_limits must be a mapping such as {example}, not {limits!r:.80}.")
    checked: dict[str, ModelLimit] = {}
    for name, limit in (limits or {}).items():
        if not _is_name(name):
            raise InvalidInput(
                'A key of model_limits names one model, as "openai:gpt-5", or a provider, as '
                f'"openai". {name!r:.80} does neither.'
            )
        if not isinstance(limit, ModelLimit):
            raise InvalidInput(f"model_limits[{name!r}] must be a ModelLimit, not {limit!r:.80}.")
        if (key := limit_key(name)) in checked:
            raise InvalidInput(f"model_limits has two limits for {key}. Keep one.")
        checked[key] = limit
    return checked


def _is_name(name: object) -> bool:
    if not isinstance(name, str) or not name.isprintable() or "*" in name:
        return False
    return all(part and part == part.strip() for part in name.split(":", 1))
