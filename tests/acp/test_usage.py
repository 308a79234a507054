from decimal import Decimal

import pytest
from acp import schema as s

from retinue.runtimes.acp.prompt_turn import _usage


@pytest.mark.parametrize(
    ("inputs", "outputs", "total"),
    [(20, 7, 110), (100, 7, 110), (20, 10, 110), (100, 10, 110), (20, 7, 0)],
    ids=["apart", "cache within", "thoughts within", "both within", "no total"],
)
def test_a_token_counts_once_however_a_harness_reports_it(inputs, outputs, total):
    counts = {"inputTokens": inputs, "outputTokens": outputs, "totalTokens": total}
    tokens = s.Usage.model_validate(counts | {"cachedReadTokens": 80, "thoughtTokens": 3})
    usage = _usage(tokens, Decimal(0), None)
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (100, 80, 10)
