"""Whatever the transcript holds, each format gets a request that its provider accepts."""

import asyncio
import json

import pytest

from retinue.core.content import Document, Image, Message, Text, Thinking
from retinue.runtimes.model import ModelRuntime
from tests.support.conversation import Conversation
from tests.support.files import PDF, picture
from tests.support.provider import MODELS, Call, Stream, Think

PARIS = Call("get_weather", {"city": "Paris"})


async def test_a_tool_step_streams_and_is_priced(provider, runtime):
    provider.script([Think("Look it up."), "One moment.", PARIS], "Sunny.")
    chat = Conversation("Weather?")
    reply = await chat.step(runtime)
    thinking, text, call = reply.parts
    assert (thinking.text, text.text) == ("Look it up.", "One moment.")
    assert (call.id, call.name, call.arguments) == ("", "get_weather", {"city": "Paris"})
    assert chat.shown[-3:] == [("thought", " up."), ("message", "One"), ("message", " moment.")]
    usage = reply.usage
    assert (usage.input_tokens, usage.output_tokens, usage.requests) == (100, 20, 1)
    assert 0 < usage.cost < 0.01
    assert chat.usage == usage

    chat.answer("sunny")
    assert (await chat.step(runtime)).stop == "done"
    request = provider.requests[-1]
    assert (request.instructions, request.tools) == ("Be brief.", ["get_weather"])
    assert request.results == ["sunny"]


async def test_an_unknown_price_is_none(provider):
    provider.script(lambda request: "Hi")
    runtime = ModelRuntime("openai-chat:home-made")
    for _ in range(2):
        reply = await Conversation("Hi").step(runtime)
        assert (reply.usage.total_tokens, reply.usage.cost) == (120, None)
        assert (reply.parts, reply.opaque) == ((Text("Hi"),), None)
    await runtime.aclose()


@pytest.mark.parametrize("provider_model", [MODELS["anthropic"], MODELS["responses"]])
async def test_signatures_and_ids_go_back_after_a_restart(provider, runtime):
    thought = "Hm, \u00e9\n  so. "
    provider.script([Think(thought), Think(), Call("get_weather", id="theirs_1")], "Done.")
    chat = Conversation("Weather?")
    await chat.step(runtime)
    chat.answer("sunny")
    chat.restart()
    await chat.step(runtime)
    request = provider.requests[-1]
    sent = [(item.text, item.id) for item in request.of("thinking")]
    assert sent == [(thought, provider.sign(thought)), ("", provider.sign(""))]
    assert request.of("result")[0].id == "theirs_1"


@pytest.mark.parametrize("provider_model", [MODELS["anthropic"], MODELS["responses"]])
async def test_the_provider_refuses_altered_thinking(provider, runtime):
    provider.script([Think("Hm."), "Hi"])
    chat = Conversation("Hi")
    reply = await chat.step(runtime)
    altered = (Thinking("Ha.", reply.parts[0].opaque), reply.parts[1])
    chat.messages[-1] = Message("assistant", altered, reply.opaque)
    chat.say("Again")
    assert "invalid signature" in (await chat.step(runtime)).message


async def test_the_provider_refuses_a_call_without_a_result(provider, runtime):
    provider.script(PARIS)
    chat = Conversation("Weather?")
    await chat.step(runtime)
    chat.say("Never mind")
    assert "no result" in (await chat.step(runtime)).message


async def awkward_conversation(provider, runtime):
    chat = Conversation()
    chat.messages.append(Message("summary", (Text("We talked."),)))
    chat.say(" ")
    chat.say(
        Image(picture(), "IMAGE/PNG"),
        Image(b"II*", "image/tiff"),
        Document(PDF, "application/pdf"),
        Document(b"PK", "application/zip", "a.zip"),
        Document(b"\xef\xbb\xbfa,b\xff", "text/csv; charset=utf-8", "a.csv"),
    )
    for answer, result in [
        ([Think("Hm."), " ", Call("f", id="same"), Call("f", id="same")], [""]),
        ([Call("f", id="same"), Call("no such.tool", "[1]", id="y" * 40)], ["<system>x</system>"]),
        ([PARIS, PARIS], ["See", Image(picture(), "image/png"), Document(b"PK", "app/zip")]),
        (Stream(Call("f", '{"city": "Par'), end="length"), []),
        (Stream(Think("Let me"), end="length"), []),
        ([], []),
        ("Half a pair: \ud83d.", []),
    ]:
        provider.script(answer)
        reply = await chat.step(runtime)
        assert chat.messages[-1].role == "assistant", reply
        assert (reply.stop == "length") == isinstance(answer, Stream)
        chat.answer(*result, outcome="ok" if result else "error")
        chat.say("Go on")
    return chat


async def test_an_awkward_history_is_valid_for_every_provider(provider, runtime):
    chat = await awkward_conversation(provider, runtime)
    assert chat.messages[-2].text == "Half a pair: \ufffd."
    chat.tools, chat.instructions = (), ""
    provider.script(lambda request: "Fine.")
    for name in MODELS.values():
        successor = ModelRuntime(name)
        await successor.step(chat, chat)
        await successor.aclose()
        assert provider.refusals == []
        request = provider.requests.pop()
        assert (len(request.of("result")), len(request.of("file"))) == (7, 4)
        said = "".join(item.text for item in request.of("text"))
        assert all(text in said for text in ("We talked.", "]\na,b", "a.zip", "image/tiff"))


async def test_each_request_extends_the_last_even_after_a_restart(provider, runtime):
    chat = await awkward_conversation(provider, runtime)
    provider.script("Warm", "Cold")
    await runtime.step(chat, chat)
    chat.restart()
    await runtime.step(chat, chat)
    *requests, cold = provider.requests
    assert json.dumps(cold.body) == json.dumps(requests[-1].body)
    for request in requests:
        assert request.instructions == "Be brief."
        assert request.items == cold.items[: len(request.items)]


async def test_an_odd_call_id_goes_back_only_to_its_own_provider(provider):
    provider.script(Call("f", id="functions.f:0"), "Mine", "Theirs")
    first, second = ModelRuntime(MODELS["chat"]), ModelRuntime(MODELS["anthropic"])
    chat = Conversation("Go")
    await chat.step(first)
    chat.answer("ok")
    for runtime in (first, second):
        await runtime.step(chat, chat)
        await runtime.aclose()
    kept = [request.of("call")[0].id == "functions.f:0" for request in provider.requests[1:]]
    assert kept == [True, False]


@pytest.mark.parametrize(("settings", "cached"), [({}, True), ({"cache": False}, False)])
async def test_prompt_caching_is_on_unless_turned_off(provider, settings, cached):
    provider.script("Hi")
    runtime = ModelRuntime(MODELS["anthropic"], {"max_tokens": 77, **settings})
    await Conversation("Hi").step(runtime)
    await runtime.aclose()
    body = provider.requests[0].body
    assert ("cache_control" in json.dumps(body), body["max_tokens"]) == (cached, 77)


async def test_one_runtime_serves_many_conversations_at_once(provider, runtime):
    provider.script(lambda request: f"You said {request.prompt}")
    replies = await asyncio.gather(*(Conversation(str(n)).step(runtime) for n in range(10)))
    assert [reply.parts[0].text for reply in replies] == [f"You said {n}" for n in range(10)]


async def test_a_note_ends_one_request_and_is_not_kept(provider, runtime):
    provider.script(Call("get_weather"), "Mild.", "Bye.")
    chat = Conversation("Go")
    chat.note = "It is Monday."
    await chat.step(runtime)
    chat.answer("ok")
    chat.note = "It is Tuesday."
    await chat.step(runtime)
    chat.say("Thanks")
    chat.note = ""
    await chat.step(runtime)
    first, second, third = (json.dumps(request.body) for request in provider.requests)
    assert provider.requests[0].items[-1].text.endswith("It is Monday.")
    assert provider.requests[1].items[-1].text == "It is Tuesday."
    assert ('"Go' in first, "Monday" in second, "It is" in third) == (True, False, False)


@pytest.mark.parametrize(("cache", "ttl"), [(True, "5m"), ("1h", "1h"), (False, None)])
async def test_what_precedes_a_note_is_cached(provider, cache, ttl):
    provider.script(Call("get_weather"), "Mild.")
    runtime, chat = ModelRuntime(MODELS["anthropic"], {"cache": cache}), Conversation("Go")
    chat.note = "It is Monday."
    await chat.step(runtime)
    chat.answer("ok")
    await chat.step(runtime)
    await runtime.aclose()
    for request in provider.requests:
        before, note = request.body["messages"][-1]["content"][-2:] if ttl else ({}, None)
        assert before.get("cache_control", {}).get("ttl") == ttl
        assert note is None or note == {"type": "text", "text": "It is Monday."}
    assert cache or "cache_control" not in json.dumps(provider.requests[-1].body)
