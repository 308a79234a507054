from decimal import Decimal

import pytest
from acp.connection import StreamDirection, StreamEvent

from retinue.runtimes.acp.usage import Meter


def usage_of(counts):
    meter, answer = Meter(), {"id": 2, "result": {"stopReason": "end_turn", "usage": counts}}
    meter.see(StreamEvent(StreamDirection.INCOMING, answer))
    return meter.usage(Decimal(0), Decimal(1))


@pytest.mark.parametrize(
    ("inputs", "outputs", "total"),
    [
        pytest.param(20, 7, 110, id="apart"),
        pytest.param(100, 7, 110, id="cache within"),
        pytest.param(20, 10, 110, id="thoughts within"),
        pytest.param(100, 10, 110, id="both within"),
        pytest.param(20, 7, 0, id="no total"),
        pytest.param(None, 10, 110, id="no input"),
        pytest.param(100, None, 110, id="no output"),
    ],
)
def test_a_token_counts_once_however_a_harness_reports_it(inputs, outputs, total):
    counts = {"inputTokens": inputs, "outputTokens": outputs, "totalTokens": total}
    usage = usage_of(counts | {"cachedReadTokens": 80, "thoughtTokens": 3})
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (100, 80, 10)


@pytest.mark.parametrize(
    "counts", [None, "many", {}, {"inputTokens": -1, "outputTokens": 2, "totalTokens": 1}]
)
def test_counts_that_are_malformed_leave_the_cost(counts):
    usage = usage_of(counts)
    assert (usage.total_tokens, usage.requests, usage.cost, usage.partial) == (0, 1, 1, True)
