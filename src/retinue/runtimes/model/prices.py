"""What a reply costs, by the price list of `genai-prices`.

Its calculation checks the model's prices anew each time, which takes a tenth of a request's CPU.
Within a tier a cost is linear in the counts of tokens, so it is asked once what each kind adds.
"""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace
from decimal import Context, Decimal, localcontext
from operator import attrgetter
from typing import Protocol

from genai_prices import Usage
from genai_prices.data_snapshot import DataSnapshot, get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

_SAMPLE = {
    "input_tokens": 3,
    "cache_read_tokens": 1,
    "cache_write_tokens": 1,
    "output_tokens": 2,
    "output_reasoning_tokens": 1,
}
"""A usage that stays consistent when any one of its counts grows by one."""

_ORDINARY = {*_SAMPLE, "details"}
_ARITHMETIC = Context()  # The program may have lowered its own precision.
_counts = attrgetter(*_SAMPLE)
_served = attrgetter("model_name", "provider_name", "provider_url")


class Stream(Protocol):
    """As much of pydantic-ai's `StreamedResponse` as a price needs."""

    @property
    def usage(self) -> RequestUsage: ...

    @property
    def model_name(self) -> str: ...

    @property
    def provider_name(self) -> str | None: ...

    @property
    def provider_url(self) -> str | None: ...

    def get(self) -> ModelResponse: ...


class Prices:
    """Remembers where each model is in the list. Searching it in vain is the slowest of all."""

    def __init__(self) -> None:
        self._list: DataSnapshot | None = None
        self._unlisted: set[object] = set()
        self._models: dict[object, ModelInfo] = {}
        self._rates: list[_Rates] = []

    def cost(self, stream: Stream) -> Decimal | None:
        """None if the model is not listed, or the counts contradict each other."""
        if self._list is not (current := get_snapshot()):  # The program may fetch newer ones.
            self._list, self._unlisted, self._models, self._rates = current, set(), {}, []
        if (served := _served(stream)) not in self._unlisted:
            try:
                return Decimal(f"{self._cost(stream.get()).normalize(_ARITHMETIC):f}")
            except LookupError:
                self._unlisted.add(served)
            except ValueError:
                pass
        return None

    def _cost(self, response: ModelResponse) -> Decimal:
        listing = _served(response), response.pricing_provider
        if (model := self._models.get(listing)) and _is_ordinary(response.usage):
            with suppress(ValueError):  # These prices need a count that the sample lacks.
                price = model.get_prices(response.timestamp, response.provider_details)
                return self._rates_of(price).cost(response.usage)
        calculation = response.cost()
        model = calculation.model
        if not any(model is own for own in calculation.provider.models):
            model = replace(model, price_variants=None)  # Those are not borrowed with the model.
        self._models[listing] = model
        return calculation.total_price

    def _rates_of(self, price: ModelPrice) -> "_Rates":
        for rates in self._rates:
            if rates.price is price or vars(rates.price) == vars(price):
                return rates
        self._rates.append(_Rates(price))
        return self._rates[-1]


class _Rates:
    """Of one set of prices, for each tier of input tokens: a fee, and what each token adds."""

    def __init__(self, price: ModelPrice) -> None:
        self.price = price
        tiered = [each for each in vars(price).values() if isinstance(each, TieredPrices)]
        self._starts = sorted({tier.start for each in tiered for tier in each.tiers})
        self._tiers = [self._learn(start) for start in (0, *self._starts)]

    def cost(self, usage: RequestUsage) -> Decimal:
        fee, rates = self._tiers[bisect_left(self._starts, usage.input_tokens)]
        with localcontext(_ARITHMETIC):
            return sum((r * n for r, n in zip(rates, _counts(usage), strict=True)), fee)

    def _learn(self, start: int) -> tuple[Decimal, list[Decimal]]:
        def total(counts: dict[str, int]) -> Decimal:
            return self.price.calc_price(Usage(**counts))["total_price"]

        sample = _SAMPLE | {"input_tokens": start + _SAMPLE["input_tokens"]}
        with localcontext(_ARITHMETIC):
            whole = total(sample)
            rates = [total(sample | {name: n + 1}) - whole for name, n in sample.items()]
            fee = whole - sum(r * n for r, n in zip(rates, sample.values(), strict=True))
            return fee, rates


def _is_ordinary(usage: RequestUsage) -> bool:
    """Whether it counts only what the sample does, and is consistent."""
    given, read, written, output, reasoning = counts = _counts(usage)
    return (
        all(type(n) is int and n >= 0 for n in counts)
        and read + written <= given
        and reasoning <= output
        and not any(value for name, value in vars(usage).items() if name not in _ORDINARY)
    )


def has_price(model: Model) -> bool:
    """Whether its requests will have a cost: from the price list, or from the model itself."""
    if candidates := getattr(model, "models", None):  # It falls back from one to the next.
        return all(map(has_price, candidates))
    if (reports := getattr(model, "reports_cost", None)) is not None:
        return bool(reports)
    try:
        ModelResponse(
            [], model_name=model.model_name, provider_name=model.system, provider_url=model.base_url
        ).cost()
    except LookupError:
        return False
    return True
