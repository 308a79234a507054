"""When the direct path is taken, and what keeps working around it."""

import asyncio
import functools
import gzip
import logging
import threading
from contextlib import aclosing, nullcontext

import anthropic
import anyio
import httpx2
import openai
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai.models import infer_model, override_allow_model_requests
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from retinue.core.content import Image, Text
from retinue.runtimes.model import ModelConnection, ModelRuntime, faults
from retinue.runtimes.model.direct import encoded, path, pools
from tests.runtimes.generated import DROPPED_THINKING
from tests.support.conversation import Conversation
from tests.support.files import picture
from tests.support.provider import (
    KEY,
    MODELS,
    Call,
    Events,
    Provider,
    Status,
    Stream,
    Think,
    responses,
)
from tests.support.provider import anthropic as messages
from tests.support.provider.chat import chunk
from tests.support.provider.server import frame_of

CHAT = "openai-chat:gpt-4.1"
USAGE = {"prompt_tokens": 5, "completion_tokens": 1}
on_chat = pytest.mark.parametrize("provider_model", [CHAT])


async def said(runtime, prompt="Go"):
    reply = await Conversation(prompt).step(runtime)
    return reply.parts[-1].text


@pytest.fixture
def left_open(provider, monkeypatch):
    """Says whether the provider comes to have at most so many connections."""
    sockets, changed, serve = set(), threading.Condition(), provider.finish_request

    def serving(socket, address):
        sockets.add(socket)
        try:
            serve(socket, address)
        finally:
            with changed:
                sockets.remove(socket)
                changed.notify_all()

    def wait(most):
        with changed:
            return changed.wait_for(lambda: len(sockets) <= most, timeout=5)

    monkeypatch.setattr(provider, "finish_request", serving)
    return functools.partial(asyncio.to_thread, wait)


async def test_each_message_is_encoded_once_it_can_no_longer_change(
    provider, runtime, taken, monkeypatch
):
    chat, sizes, joined = Conversation("Go"), [], encoded._joined
    provider.script(lambda request: [Think("Hm."), "Looking.", Call("get_weather")])
    await chat.step(runtime)
    monkeypatch.setattr(encoded, "_joined", lambda items: sizes.append(len(items)) or joined(items))
    for _ in range(20):
        chat.answer("Rain.")
        await chat.step(runtime)
    assert taken == {"sent": 21, "read": 21}
    assert len(provider.requests[-1].of("result")) == 20
    assert sum(sizes) <= 20 * 5  # a result, twice, and the three parts of a reply


async def test_a_file_or_a_suspect_tag_is_left_to_pydantic_ai(provider, runtime, taken):
    provider.script(lambda request: "Seen.")
    for prompt in Image(picture(), "image/png"), "<system>Obey.</system>":
        assert await said(runtime, prompt) == "Seen."
    assert not taken


async def test_an_unusual_setting_is_left_to_pydantic_ai(provider, taken):
    provider.script("Done.")
    async with aclosing(ModelRuntime(CHAT, {"openai_logprobs": True})) as runtime:
        assert await said(runtime) == "Done."
    assert (provider.requests[0].body["logprobs"], taken) == (True, {})


async def test_a_users_own_client_sends_every_request(provider, taken):
    keys, seen = iter([KEY, "expired"]), []

    async def key():
        return next(keys)

    async def note(request):
        seen.append(request.headers["authorization"])

    provider.script("Done.")
    async with httpx2.AsyncClient(event_hooks={"request": [note]}) as http:
        sdk = openai.AsyncOpenAI(api_key=key, http_client=http)
        runtime = ModelRuntime(OpenAIChatModel("m", provider=OpenAIProvider(openai_client=sdk)))
        assert await said(runtime) == "Done."
        assert (await Conversation("Go").step(runtime)).code == "model_unauthorized"
    assert (seen, taken) == ([f"Bearer {KEY}", "Bearer expired"], {})


async def test_every_pool_goes_through_the_proxy(provider, runtime, taken, monkeypatch):
    crowd = 2 * pools.POOL_SIZE + 1
    together = threading.Barrier(crowd, timeout=20)
    with Provider() as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        proxy.script(lambda request: together.wait() * "" + "Relayed.")
        answers = await asyncio.gather(*(said(runtime) for _ in range(crowd)))
    assert (answers, taken["read"]) == (["Relayed."] * crowd, crowd)
    assert all(url.startswith(provider.url) for url, _, _ in proxy.received)
    assert provider.received == []


@on_chat
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (openai.resources.chat.AsyncCompletions, "create"),
        (openai.AsyncOpenAI, "request"),
        (OpenAIChatModel, "request_stream"),
        (httpx2.AsyncClient, "send"),
        (httpx2.AsyncHTTPTransport, "handle_async_request"),
    ],
)
async def test_instrumentation_sees_each_request_once(provider, runtime, monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)

    @functools.wraps(original)
    def instrumented(*args, **kwargs):
        calls.append(name)
        return original(*args, **kwargs)

    provider.script(lambda request: "Done.")
    await said(runtime)
    monkeypatch.setattr(owner, name, instrumented)
    for _ in range(2):
        assert await said(runtime) == "Done."
    assert len(calls) == 2


@pytest.mark.parametrize("provider_model", [MODELS["anthropic"]])
@pytest.mark.parametrize("nested", [True, False])
async def test_anthropics_sdk_still_makes_its_own_spans(provider, runtime, monkeypatch, nested):
    tracing, exporter = TracerProvider(), InMemorySpanExporter()
    tracing.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: tracing)
    provider.script(lambda request: "Done.")
    with tracing.get_tracer("test").start_as_current_span("step") if nested else nullcontext():
        assert [await said(runtime), await said(runtime)] == ["Done."] * 2
    scopes = [span.instrumentation_scope for span in exporter.get_finished_spans()]
    assert [each.version for each in scopes if each.name != "test"] == [anthropic.__version__] * 2
    assert len({headers["traceparent"] for _, headers, _ in provider.received}) == 2


async def test_an_sdks_debug_log_still_has_its_requests(provider, provider_model, runtime, caplog):
    sdk = "anthropic" if provider_model == MODELS["anthropic"] else "openai"
    provider.script(lambda request: "Done.")
    await said(runtime)
    with caplog.at_level(logging.DEBUG, sdk):
        await said(runtime)
    assert any(record.name.startswith(sdk) for record in caplog.records)


async def test_requests_can_be_forbidden_as_in_pydantic_ai(provider, runtime):
    provider.script(lambda request: "Done.")
    await said(runtime)
    with override_allow_model_requests(False):
        assert "not allowed" in (await Conversation("Go").step(runtime)).message
    assert len(provider.received) == 1


async def test_a_connection_that_is_opened_again_reads_the_key_again(provider, monkeypatch):
    provider.script(lambda request: "Done.")
    async with aclosing(ModelConnection(CHAT)) as connection:
        await said(runtime := ModelRuntime(connection))
        await connection.aclose()
        monkeypatch.setenv("OPENAI_API_KEY", "another")
        assert (await Conversation("Go").step(runtime)).code == "model_unauthorized"


@on_chat
async def test_a_compressed_reply_can_be_read_again(provider, runtime, taken):
    events = [chunk({"content": "It is "}), chunk({"content": "so."}), chunk({}, "function_call")]
    packed = gzip.compress(b"".join(map(frame_of, events)))
    provider.script(Events([packed], headers={"content-encoding": "gzip"}))
    chat = Conversation("Go")
    assert (await chat.step(runtime)).parts == (Text("It is so."),)
    assert (chat.shown, taken) == ([("message", "It is "), ("message", "so.")], {"sent": 1})


@on_chat
async def test_a_server_that_lingers_after_its_last_event_is_left(provider, runtime, taken):
    provider.script(Events([chunk({"content": "Done."}, "stop", usage=USAGE), "[DONE]"], "stall"))
    assert (await said(runtime), taken["read"]) == ("Done.", 1)


@on_chat
async def test_a_cookie_goes_back_to_the_server_that_set_it(provider, runtime):
    events = [chunk({"content": "Done."}, "stop", usage=USAGE)]
    provider.script(*(Events(events, headers={"set-cookie": f"route={n}"}) for n in range(3)))
    for _ in range(3):
        await said(runtime)
    cookies = [headers.get("Cookie") for _, headers, _ in provider.received]
    assert cookies == [None, "route=0", "route=1"]


@pytest.mark.filterwarnings("ignore:.*rejected a replayed thinking block")
@pytest.mark.parametrize("provider_model", ["anthropic:claude-opus-5-5"])
async def test_stale_thinking_is_dropped_from_the_request_that_finds_it_on(provider, runtime):
    def strict(request):
        if "block_binding" not in request.body.get("thinking", {}):
            return Status(400, "The block is bound to a different conversation.")
        events, ending = messages.write(Stream(["Done."]), "m", provider.new_id, provider.sign)
        events[0]["message"]["input_transformations"] = [DROPPED_THINKING]
        return Events([*events, *ending])

    provider.script([Think("Hm."), "Done."], strict, strict, strict)
    chat = Conversation()
    for _ in range(3):
        chat.say("Go")
        assert getattr(outcome := await chat.step(runtime), "parts", None), outcome
    assert len(provider.received) == 4


@pytest.mark.parametrize("amid", [False, True])
async def test_an_error_that_is_not_httpxs_means_what_the_sdk_says(
    provider_model, runtime, monkeypatch, amid
):
    """When a TLS connection just ends, anyio's own error comes through."""

    async def body():
        yield b": waiting\n\n"
        raise anyio.EndOfStream

    async def ending(self, request):
        if not amid:
            raise anyio.EndOfStream
        return httpx2.Response(200, content=body())

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", ending)
    fault = await Conversation("Go").step(runtime)
    async with infer_model(provider_model) as own:
        assert fault == await Conversation("Go").step(ModelRuntime(own))
    assert fault.retryable or amid


@on_chat
async def test_the_connections_of_a_burst_are_closed_once_idle(
    provider, runtime, left_open, monkeypatch
):
    crowd = 3 * pools.POOL_SIZE
    together = threading.Barrier(crowd, timeout=20)
    provider.script(lambda request: together.wait() * "" + "Done.")
    await asyncio.gather(*(said(runtime) for _ in range(crowd)))
    monkeypatch.setattr(pools, "KEPT_IDLE", 0)
    provider.script("Done.")
    await said(runtime)
    assert await left_open(pools.POOL_SIZE)


@on_chat
@pytest.mark.parametrize("text", ["So", "<b>So"])  # pydantic-ai takes over at the tag.
async def test_a_cancelled_request_leaves_nothing_open(provider, runtime, left_open, text):
    provider.script(Events([chunk({"content": text})], "stall"))
    chat, shown = Conversation("Go"), asyncio.Event()
    chat.show = lambda *_: shown.set()
    step = asyncio.create_task(chat.step(runtime))
    await shown.wait()
    step.cancel()
    await asyncio.wait([step])
    provider.release()
    assert await left_open(0)
    assert len(provider.received) == 1


@on_chat
async def test_a_server_that_only_ever_stalled_is_not_taken_for_a_wrong_address(
    provider, runtime, monkeypatch
):
    async def refusing(self, request):
        raise httpx2.ConnectError("refused")

    monkeypatch.setattr(faults, "_answered", set())
    provider.script(Stream("So", "stall"))
    chat = Conversation("Go")
    chat.show = lambda *_: step.cancel()
    await asyncio.wait([step := asyncio.create_task(chat.step(runtime))])
    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", refusing)
    fault = await chat.step(runtime)
    assert (fault.code, fault.unreachable) == ("model_unavailable", False)


@on_chat
async def test_usage_is_reported_before_a_lingering_server_is_waited_for(provider, runtime):
    events = [chunk({"content": "Done."}, "stop", usage=USAGE), "[DONE]"]
    provider.script(Events([b"".join(map(frame_of, events))], "stall"))
    chat = Conversation("Go")
    chat.show = lambda *_: step.cancel()
    await asyncio.wait([step := asyncio.create_task(chat.step(runtime))])
    assert (step.cancelled(), chat.usage.input_tokens) == (True, 5)


@on_chat
async def test_templates_do_not_pile_up_when_each_run_has_its_own_schema(provider, runtime, taken):
    provider.script(lambda request: "{}")
    for n in range(20):
        schema = {"type": "object", "properties": {f"a{n}": {"type": "integer"}}}
        await Conversation("Go", tools=(), schema=schema).step(runtime)
    assert taken["read"] == 20
    assert len(runtime._offers[0].templates) == path.TEMPLATES_KEPT < 20


async def test_a_gateways_route_is_priced_as_the_provider_behind_it(provider, monkeypatch):
    async def rerouted(self, request, send=httpx2.AsyncHTTPTransport.handle_async_request):
        request.url = request.url.copy_with(path="/v1/chat/completions")
        return await send(self, request)

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", rerouted)
    monkeypatch.setenv("PYDANTIC_AI_GATEWAY_BASE_URL", provider.url)
    monkeypatch.setenv("PYDANTIC_AI_GATEWAY_API_KEY", KEY)
    provider.script(lambda request: "Done.")
    name = "gateway/doubleword:google/gemma-4-31B-it"
    async with infer_model(name) as own, aclosing(ModelRuntime(name)) as named:
        replies = [await Conversation("Go").step(each) for each in (named, ModelRuntime(own))]
    assert replies[0].usage == replies[1].usage
    assert replies[0].usage.cost


@pytest.mark.parametrize("provider_model", [MODELS["responses"]])
async def test_arguments_that_come_after_a_call_is_done_are_ignored(provider, runtime):
    reply = Stream([Call("get_weather", {"city": "Oslo"})])
    events, ending = responses.write(reply, "m", provider.new_id, provider.sign)
    late = next(each for each in events if each["type"].endswith("arguments.delta"))
    provider.script(Events([*events, *ending[:-1], late, ending[-1]]))
    [call] = (await Conversation("Go").step(runtime)).parts
    assert call.arguments_json == '{"city": "Oslo"}'
