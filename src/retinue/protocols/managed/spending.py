"""Usage and budgets. The API counts money in cents, written as a string."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from retinue.core.budget import Budget
from retinue.core.errors import InvalidInput
from retinue.core.usage import Usage
from retinue.server.wire import Wire


class Money(Wire):
    amount: Annotated[str, Field(pattern=r"^(0|[1-9][0-9]{0,11})$")]
    currency: Literal["USD"]


class BudgetLimit(Wire):
    type: Literal["limit"]
    max_list_cost: Money


class CacheCreation(Wire):
    ephemeral_5m_input_tokens: int
    ephemeral_1h_input_tokens: int = 0


class Spent(Wire):
    """`list_cost` is null if the price of any request is unknown."""

    input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int
    cache_creation: CacheCreation
    list_cost: Money | None
    active_seconds: float


def token_counts(usage: Usage) -> dict[str, int]:
    """The API's `input_tokens` leaves out those that were read from a cache or written to one."""
    return {
        "input_tokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
    }


def shown_usage(usage: Usage, active_seconds: float) -> Spent:
    counts = token_counts(usage)
    written = CacheCreation(ephemeral_5m_input_tokens=counts.pop("cache_creation_input_tokens"))
    cost = None if usage.cost is None else _money(usage.cost)
    return Spent(**counts, cache_creation=written, list_cost=cost, active_seconds=active_seconds)


def shown_budget(budget: Budget | None) -> BudgetLimit | None:
    if budget is None or budget.usd is None:
        return None
    return BudgetLimit(type="limit", max_list_cost=_money(Decimal(str(budget.usd))))


def budget_of(limit: BudgetLimit | None, old: Budget | None) -> Budget | None:
    """A cap in tokens, for which the API has no field, stays."""
    usd = int(limit.max_list_cost.amount) / 100 if limit else None
    tokens = old.tokens if old else None
    return None if usd is None and tokens is None else Budget(usd=usd, tokens=tokens)


def check_raised(limit: BudgetLimit | None, spent: Decimal) -> None:
    if limit and Decimal(limit.max_list_cost.amount) <= spent * 100:
        raise InvalidInput(
            f"budget: the session has spent ${spent:,.4f}, and max_list_cost must be more.",
            code="budget_not_raised",
        )


def _money(usd: Decimal) -> Money:
    return Money.model_construct(amount=str(round(usd * 100)), currency="USD")
