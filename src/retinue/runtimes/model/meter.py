"""What one request has used, and what that costs."""

from decimal import Decimal
from typing import Protocol

from msgspec.structs import replace
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from retinue.core.usage import Usage

_NOTHING_YET = Usage(requests=1)


class Stream(Protocol):
    """As much of pydantic-ai's `StreamedResponse` as a price needs."""

    @property
    def usage(self) -> RequestUsage: ...

    @property
    def model_name(self) -> str: ...

    def get(self) -> ModelResponse: ...


class Meter:
    """Follows one request. `unpriced` is shared, as searching in vain for a price is slow."""

    def __init__(self, unpriced: set[str]) -> None:
        self._unpriced = unpriced
        self.reset()

    def reset(self) -> None:
        self._stream: Stream | None = None
        self._tokens = (0, 0, 0, 0)
        self._usage = _NOTHING_YET
        self._earlier: Usage | None = None

    def watch(self, stream: Stream) -> None:
        """A reply that was paused goes on in another stream, which is paid for too."""
        if self._stream is not None:
            self._earlier, self._tokens = self.read(), (0, 0, 0, 0)
        self._stream = stream

    def read(self) -> Usage:
        """What the provider has reported so far. Until it reports tokens, the cost is zero."""
        if self._stream is not None:
            used = self._stream.usage
            tokens = (
                used.input_tokens,
                used.output_tokens,
                used.cache_read_tokens,
                used.cache_write_tokens,
            )
            if tokens != self._tokens:
                self._tokens = tokens
                cost = self._price(self._stream) if used.cost is None else used.cost
                self._usage = Usage(*tokens, requests=1, cost=cost)
                if self._earlier is not None:
                    self._usage = self._earlier + self._usage
        return self._usage

    def news(self) -> Usage | None:
        """What `read` gives, if that has changed."""
        before = self._usage
        return None if self.read() is before else self._usage

    def total(self) -> Usage:
        """The usage of a whole reply. If no tokens were reported, its cost is not known."""
        usage = self.read()
        if usage.total_tokens or self._stream is None:
            return usage
        return replace(usage, cost=self._stream.usage.cost)

    def _price(self, stream: Stream) -> Decimal | None:
        if stream.model_name and stream.model_name not in self._unpriced:
            try:
                return stream.get().cost().total_price
            except LookupError:
                self._unpriced.add(stream.model_name)
            except ValueError:  # The counts contradict each other.
                pass
        return None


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
