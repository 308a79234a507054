"""Caps on what a session may spend, and prices for models that have none."""

from decimal import Decimal
from math import inf

from msgspec import Struct, structs

from retinue.core.errors import InvalidInput, Refused
from retinue.core.serialisable import Serialisable
from retinue.core.usage import Usage


class Budget(Struct, Serialisable, frozen=True, kw_only=True, omit_defaults=True):
    """A cap on a whole session, members included: in US dollars, in tokens, or both."""

    usd: float | None = None
    tokens: int | None = None

    def __post_init__(self) -> None:
        if self.usd is None and self.tokens is None:
            raise InvalidInput("A budget needs usd or tokens. For no cap, pass None instead.")
        if self.usd is not None:
            structs.force_setattr(self, "usd", _amount("Budget.usd", self.usd))
        if self.tokens is not None and not (type(self.tokens) is int and 0 <= self.tokens < 2**63):
            raise InvalidInput(f"Budget.tokens must be a whole number, not {self.tokens!r:.80}.")


class Price(Struct, frozen=True, kw_only=True):
    """US dollars for a million tokens. Cached tokens cost what input does, unless given."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        for name, value in structs.asdict(self).items():
            if value is not None or name in ("input", "output"):
                structs.force_setattr(self, name, _amount(f"Price.{name}", value))


def accept_budget(given: Budget | None) -> Budget | None:
    if given is not None and not isinstance(given, Budget):
        raise InvalidInput(f"Expected a Budget, such as Budget(usd=5), not {given!r:.80}.")
    return given


def capped(budget: Budget | None, most: float | None) -> Budget | None:
    """With a cap of at `most` so many dollars, if that is given."""
    if most is None:
        return budget
    usd = most if budget is None or budget.usd is None else min(budget.usd, most)
    return Budget(usd=usd, tokens=budget.tokens if budget else None)


def at_price(usage: Usage, price: Price | None) -> Usage:
    if price is None or (usage.partial and usage.cost):  # A harness knows its cost best.
        return usage
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    rated = (
        (max(usage.input_tokens - read - written, 0), price.input),
        (usage.output_tokens, price.output),
        (read, price.input if price.cache_read is None else price.cache_read),
        (written, price.input if price.cache_write is None else price.cache_write),
    )
    cost = sum((tokens * Decimal(str(rate)) for tokens, rate in rated), Decimal(0))
    return structs.replace(usage, cost=cost / 10**6)


def reached(budget: Budget, tokens: int, usd: Decimal) -> str | None:
    """Which cap has been reached, if any."""
    if budget.tokens is not None and tokens >= budget.tokens:
        return f"{tokens:,} tokens of its budget of {budget.tokens:,}"
    if budget.usd is not None and usd >= Decimal(str(budget.usd)):
        return f"${usd:,.4f} of its budget of ${budget.usd:,g}"
    return None


def unpriced(expert_id: str, model: str) -> Refused:
    return Refused(
        f"A budget in dollars cannot be kept, because {model} has no known price. Give the expert "
        f"{expert_id} one, with price=Price(input=..., output=...), or budget in tokens.",
        code="price_unknown",
    )


def _amount(name: str, value: object) -> float:
    if isinstance(value, int | float | Decimal) and type(value) is not bool:
        amount = float(value)
        if 0 <= amount < inf:
            return amount
    raise InvalidInput(f"{name} must be a number, zero or more, not {value!r:.80}.")
