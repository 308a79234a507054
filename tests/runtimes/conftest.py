from collections import Counter

import pytest

from retinue.runtimes.model import ModelRuntime
from retinue.runtimes.model.direct.exchange import Exchange


@pytest.fixture
async def runtime(provider_model):
    runtime = ModelRuntime(provider_model)
    yield runtime
    await runtime.aclose()


@pytest.fixture
def taken(monkeypatch):
    """How many requests the direct path sent, and how many of their replies it read."""
    counts, read = Counter(), Exchange.read

    async def counting(self, reader):
        counts["sent"] += 1
        response = await read(self, reader)
        counts["read"] += 1
        return response

    monkeypatch.setattr(Exchange, "read", counting)
    return counts
