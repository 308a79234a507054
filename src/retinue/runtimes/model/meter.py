"""What one request has used, and what that costs."""

from msgspec.structs import replace

from retinue.core.usage import Usage
from retinue.runtimes.model.prices import Prices, Stream

_NOTHING_YET = Usage(requests=1)


class Meter:
    """Follows one request."""

    def __init__(self, prices: Prices) -> None:
        self._prices = prices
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
                if (cost := used.cost) is None:
                    cost = self._prices.cost(self._stream)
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
