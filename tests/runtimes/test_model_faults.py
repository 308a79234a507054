import asyncio
import socket
import subprocess
import sys

import pytest
from pydantic_ai.models import infer_model

from retinue.core.usage import Usage
from retinue.runtimes.model import ModelRuntime
from tests.support.conversation import Conversation
from tests.support.provider import MODELS, Status, Stream


async def test_each_status_is_classified_after_one_request(provider, runtime):
    for status, code, retryable in [
        (400, "model_rejected", False),
        (401, "model_unauthorized", False),
        (402, "model_quota_exceeded", False),
        (403, "model_unauthorized", False),
        (404, "model_misconfigured", False),
        (413, "model_rejected", False),
        (415, "model_rejected", False),
        (422, "model_rejected", False),
        (408, "model_unavailable", True),
        (429, "model_rate_limited", True),
        (500, "model_unavailable", True),
        (503, "model_unavailable", True),
        (529, "model_unavailable", True),
    ]:
        provider.script(Status(status, "Because.", retry_after=7), "An SDK retried.")
        fault = await Conversation("Hi").step(runtime)
        assert (fault.code, fault.retryable, fault.retry_after) == (code, retryable, 7), status
        assert f"(HTTP {status}): Because." in fault.message
        assert fault.usage == Usage(requests=1)


async def test_a_users_own_model_is_not_retried_by_its_sdk_or_changed(provider, provider_model):
    provider.script(Status(500), "An SDK retried.")
    async with infer_model(provider_model) as model:
        assert (await Conversation("Hi").step(ModelRuntime(model))).retryable
        assert model.client.max_retries == 2


@pytest.mark.parametrize("provider_model", [MODELS["chat"], MODELS["responses"]])
async def test_a_429_for_lack_of_credit_is_not_retried(provider, runtime):
    provider.script(Status(429, "You exceeded your current quota.", code="insufficient_quota"))
    fault = await Conversation("Hi").step(runtime)
    assert (fault.code, fault.retryable) == ("model_quota_exceeded", False)


@pytest.mark.parametrize("end", ["cut", "drop", "error"])
async def test_a_broken_stream_is_retryable_and_its_tokens_count(provider, runtime, end):
    provider.script(Stream("Half of", end=end))
    fault = await Conversation("Hi").step(runtime)
    assert (fault.code, fault.retryable) == ("model_unavailable", True)
    reported_early = runtime.name == MODELS["anthropic"]
    assert fault.usage.input_tokens == (100 if reported_early else 0)
    assert (fault.usage.requests, fault.usage.cost > 0) == (1, reported_early)


async def test_a_stalled_step_can_be_cancelled(provider, runtime):
    provider.script(Stream("Half", end="stall"), "Whole")
    chat, shown = Conversation("Hi"), asyncio.Event()
    chat.show = lambda *_: shown.set()
    step = asyncio.create_task(chat.step(runtime))
    async with asyncio.timeout(60):
        await shown.wait()
    step.cancel()
    with pytest.raises(asyncio.CancelledError):
        await step
    assert chat.usage.input_tokens == (100 if runtime.name == MODELS["anthropic"] else 0)
    assert (await chat.step(runtime)).parts[0].text == "Whole"


async def test_a_full_context_window_has_its_own_code(provider, runtime):
    provider.context_window = 100
    fault = await Conversation("word " * 100).step(runtime)
    assert (fault.code, fault.retryable) == ("context_overflow", False)


@pytest.mark.parametrize("provider_model", [MODELS["anthropic"]])
async def test_a_window_that_fills_during_the_reply_is_an_overflow(provider, runtime):
    provider.script(Stream("Half", end="full"))
    fault = await Conversation("Hi").step(runtime)
    assert (fault.code, fault.usage.total_tokens) == ("context_overflow", 120)


async def test_an_address_that_has_never_answered_is_unreachable(runtime, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{deaf.getsockname()[1]}/never")
        fault = await Conversation("Hi").step(runtime)
    assert (fault.code, fault.retryable, fault.unreachable) == ("model_unavailable", True, True)


@pytest.mark.parametrize("answer", ["Hello", Status(503)])
async def test_an_address_that_has_answered_is_only_down(provider, answer):
    provider.script(answer)
    before, after = ModelRuntime(MODELS["chat"]), ModelRuntime(MODELS["chat"])
    await Conversation("Hi").step(before)
    await before.aclose()
    provider.shutdown()
    provider.server_close()
    fault = await Conversation("Hi").step(after)
    await after.aclose()
    assert (fault.code, fault.retryable, fault.unreachable) == ("model_unavailable", True, False)


async def test_an_address_without_a_scheme_is_not_waited_for(runtime, provider, monkeypatch):
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
        monkeypatch.setenv(name, f"localhost:{provider.server_port}")
    fault = await Conversation("Hi").step(runtime)
    assert (fault.code, "http://" in fault.message) == ("model_misconfigured", True)


async def test_a_key_that_the_provider_echoes_is_not_repeated(runtime, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "a-wrong-secret")
    fault = await Conversation("Hi").step(runtime)
    assert fault.code == "model_unauthorized"
    assert fault.message.endswith("Incorrect API key provided: [key]")


@pytest.mark.parametrize("vendor", ["openai", "anthropic"])
async def test_a_missing_key_is_named_and_can_be_supplied_later(vendor, monkeypatch):
    variable = f"{vendor.upper()}_API_KEY"
    for name in (variable, "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    runtime = ModelRuntime(f"{vendor}:some-model")
    fault = await runtime.check()
    assert (fault.code, fault.retryable) == ("model_misconfigured", False)
    assert f"set the {variable} " in fault.message
    monkeypatch.setenv(variable, "anything")
    assert await runtime.check() is None
    await runtime.aclose()


@pytest.mark.parametrize("name", ["gpt-5", "nobody:gpt-5", ""])
async def test_an_unknown_model_says_how_to_name_one(name):
    fault = await Conversation("Hi").step(ModelRuntime(name))
    assert (fault.code, fault.usage) == ("model_misconfigured", Usage())
    assert "provider:model" in fault.message


def test_making_a_runtime_loads_no_provider():
    program = (
        "import sys; from retinue.runtimes.model import ModelRuntime;"
        "ModelRuntime('openai:gpt-5').name; sys.exit('pydantic_ai' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
