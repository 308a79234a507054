"""A cost that is worked out from learned rates is the one that `genai-prices` calculates."""

import random
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal, localcontext
from types import SimpleNamespace

import pytest
from genai_prices.data_snapshot import DataSnapshot, get_snapshot, set_custom_snapshot
from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice
from pydantic_ai.messages import ModelResponse
from pydantic_ai.usage import RequestUsage

from retinue.runtimes.model.prices import Prices

THRESHOLDS = 0, 32_000, 128_000, 200_000, 256_000, 272_000


def cost(prices, response):
    return prices.cost(SimpleNamespace(**vars(response), get=lambda: response))


def calculated(response):
    try:
        return response.cost().total_price
    except (LookupError, ValueError):
        return None


def any_usage(draw):
    """Often at the edge of a tier, and now and then inconsistent or with a rarer count."""
    given = max(draw.choice(THRESHOLDS) + draw.choice([-1, 0, 1, 2, 7_001]), 0)
    output = draw.choice([0, 1, 913])
    usage = RequestUsage(
        input_tokens=given,
        cache_read_tokens=draw.choice([0, given // 3, given // 2, given]),
        cache_write_tokens=draw.choice([0, 0, given // 5]),
        output_tokens=output,
        output_reasoning_tokens=draw.choice([0, 0, output // 2, output, 2]),
    )
    if draw.random() < 0.15:
        rare = [
            "cache_write_1h_tokens",
            "input_audio_tokens",
            "web_searches",
            "unmeasured_requests",
        ]
        setattr(usage, draw.choice(rare), 1)
    return usage


def test_every_listed_model_costs_what_the_price_list_calculates():
    draw, compared, providers = random.Random(0), 0, get_snapshot().providers
    for provider in providers:
        prices = Prices()
        lenders = (p for p in providers if p.id in (provider.fallback_model_providers or ()))
        borrowed = [model for lender in lenders for model in lender.models if model.price_variants]
        for model in [*provider.models, *borrowed]:
            contexts = [None, {"finish_reason": "stop"}]
            contexts += [dict(variant.when) for variant in model.price_variants or ()]
            varies = len(contexts) > 2 or not isinstance(model.prices, ModelPrice)
            for _ in range(20 if varies else 4):
                response = ModelResponse(
                    [],
                    usage=any_usage(draw),
                    model_name=model.id,
                    provider_name=provider.id,
                    provider_details=draw.choice(contexts),
                    timestamp=datetime(
                        draw.randint(2024, 2027), 6, 2, draw.randrange(24), 0, 0, 0, UTC
                    ),
                )
                expected = calculated(response)
                assert cost(prices, response) == expected, response
                compared += bool(expected)
    assert compared > 5_000


def reply(name="claude-haiku-4-5", provider="anthropic", **counts):
    usage = RequestUsage(**counts or {"input_tokens": 123_457, "output_tokens": 891})
    return ModelResponse([], usage=usage, model_name=name, provider_name=provider)


@pytest.mark.parametrize(
    ("counts", "written"),
    [
        ({"input_tokens": 1000, "output_tokens": 200}, "0.002"),
        ({"input_tokens": 10_000_000}, "10"),
        ({"input_tokens": 2000.0}, "0.002"),
        ({"input_tokens": 2000, "cache_read_tokens": None}, "0.002"),
    ],
)
def test_a_cost_is_written_alike_for_the_first_reply_and_the_next(counts, written):
    prices = Prices()
    assert [str(cost(prices, reply(**counts))) for _ in range(2)] == [written] * 2


def test_a_provider_that_is_not_listed_leaves_its_model_priced_at_others():
    prices = Prices()
    assert cost(prices, reply(provider="unheard-of")) is None
    assert cost(prices, reply()) == Decimal("0.127912")


def test_a_program_that_lowers_its_decimal_precision_gets_the_same_cost():
    prices = Prices()
    with localcontext(prec=2):
        costs = [cost(prices, reply()) for _ in range(3)]
    assert list(map(str, costs)) == ["0.127912"] * 3


@pytest.mark.parametrize("name", ["claude-haiku-4-5", "not-yet-listed"])
def test_a_newer_price_list_takes_effect_at_once(name):
    prices, before = Prices(), get_snapshot()
    assert cost(prices, reply(name)) == cost(prices, reply(name)) == calculated(reply(name))
    model = ModelInfo(name, ClauseEquals(name), prices=ModelPrice(output_mtok=Decimal(1000)))
    anthropic = replace(before.find_provider(None, "anthropic", None), models=[model])
    set_custom_snapshot(DataSnapshot([anthropic], from_auto_update=False))
    try:
        assert cost(prices, reply(name)) == cost(prices, reply(name)) == Decimal("0.891")
    finally:
        set_custom_snapshot(None)
