"""Tokens and money spent."""

from decimal import Decimal

from msgspec import Struct

from retinue.core.serialisable import Serialisable


class Usage(Struct, Serialisable, frozen=True, omit_defaults=True, gc=False):
    """A sum over model requests. `input_tokens` includes those read from and written to a cache.

    `cost` is in US dollars. It is None, not zero, if the price of any request is unknown. If
    `partial`, a harness reported some of this, and more may have been used. If `estimated`, some
    request was cut short, and we estimated what its provider had yet to report.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    requests: int = 0
    cost: Decimal | None = Decimal(0)
    partial: bool = False
    estimated: bool = False

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.requests + other.requests,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
            self.partial or other.partial,
            self.estimated or other.estimated,
        )
