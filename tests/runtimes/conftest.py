import pytest

from retinue.runtimes.model import ModelRuntime


@pytest.fixture
async def runtime(provider_model):
    runtime = ModelRuntime(provider_model)
    yield runtime
    await runtime.aclose()
