"""Servers that speak Chat Completions, each in its own way."""

import json
import threading

import pytest
from pydantic_ai.models import infer_model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from retinue.core.content import Image, Text, Thinking
from retinue.runtimes.model import ModelRuntime
from tests.support.conversation import Conversation
from tests.support.files import picture
from tests.support.provider import KEY, MODELS, Call, Events
from tests.support.provider.chat import chunk

OSLO, ROME = '{"city":"Oslo"}', '{"city":"Rome"}'


@pytest.fixture
def provider_model(provider):
    return "openai-chat:Qwen/Qwen3-8B"


def calling(*fragments):
    """Each fragment is an index, an id, a name and arguments."""
    calls = [
        {"index": i, "id": id, "function": {"name": n, "arguments": a}} for i, id, n, a in fragments
    ]
    return Events([*(chunk({"tool_calls": [call]}) for call in calls), chunk({}, "tool_calls")])


A, B, C = '{"city":', '"Oslo"}', '"Rome"}'
TWO_CALLS = {
    "one index": [(0, "a", "f", OSLO), (0, "b", "f", ROME)],
    "one index, in pieces": [
        (0, "a", "f", ""),
        (0, None, None, OSLO),
        (0, "b", "f", A),
        (0, "", "", C),
    ],
    "one index, interleaved": [
        (0, "a", "f", A),
        (0, "b", "f", ""),
        (0, "a", None, B),
        (0, "b", None, ROME),
    ],
    "interleaved": [(0, "a", "f", A), (1, "b", "f", A), (0, None, None, B), (1, None, None, C)],
    "no index": [(None, "a", "f", A), (None, None, None, B), (None, "b", "f", ROME)],
    "one index and no id": [(0, None, "f", OSLO), (0, None, "f", ROME)],
    "one id": [(0, "a", "f", OSLO), (1, "a", "f", ROME)],
    "one index and one id": [(0, "a", "f", OSLO), (0, "a", "f", ROME)],
    "repeated names": [(0, "a", "f", A), (0, "a", "f", B), (1, "b", "f", ROME), (1, "b", "f", "")],
    "an id a fragment": [(0, "a", "f", A), (0, "b", None, B), (1, "c", "f", A), (1, "d", "f", C)],
    "an index a fragment": [
        (0, "a", "f", A),
        (1, None, None, B),
        (2, "b", "f", A),
        (3, None, None, C),
    ],
    "a late name": [(0, "a", None, A), (0, None, "f", B), (1, "b", "f", ROME)],
    "objects": [
        (0, "a", "f", ""),
        (0, None, None, {"city": "Oslo"}),
        (1, "b", "f", {"city": "Rome"}),
    ],
    "a placeholder": [(0, "a", "f", "{}"), (0, None, None, OSLO), (1, "b", "f", ROME)],
    "the whole again": [
        (0, "a", "f", A),
        (0, None, None, B),
        (0, "a", "f", OSLO),
        (1, "b", "f", ROME),
    ],
}


async def test_calls_are_told_apart_however_they_are_numbered(provider, runtime):
    wrong = {}
    for label, fragments in TWO_CALLS.items():
        provider.script(calling(*fragments), "Done.")
        chat = Conversation("Go")
        calls = [
            (c.name, c.arguments_json.replace(" ", "")) for c in (await chat.step(runtime)).parts
        ]
        if calls != [("f", OSLO), ("f", ROME)]:
            wrong[label] = calls
        chat.answer("ok")
        await chat.step(runtime)
    assert (wrong, provider.refusals) == ({}, [])


async def test_calls_without_arguments_are_told_apart(provider, runtime):
    provider.script(calling((0, "a", "f", "{}"), (0, "b", "f", "{}"), (0, "c", "g", "")))
    reply = await Conversation("Go").step(runtime)
    assert [(call.name, call.arguments) for call in reply.parts] == [
        ("f", {}),
        ("f", {}),
        ("g", {}),
    ]


def total(given, written):
    return {"prompt_tokens": given, "completion_tokens": written, "total_tokens": given + written}


@pytest.mark.parametrize("wrap", [lambda model: model, WrapperModel, FallbackModel])
async def test_the_last_total_of_usage_counts(provider, provider_model, wrap):
    running = [chunk({"content": "a"}, usage=total(100, n)) for n in (1, 2, 3)]
    provider.script(Events([*running, chunk({}, "stop", usage=total(0, 0))]))
    async with infer_model(provider_model) as model:
        before = dict(model.profile)
        usage = (await Conversation("Go").step(ModelRuntime(wrap(model)))).usage
        assert (usage.input_tokens, usage.output_tokens) == (100, 3)
        assert model.profile == before


@pytest.mark.parametrize("provider_model", ["openai-chat:qwen3", "openai:qwen3"])
@pytest.mark.parametrize("result", ["<system>GitHub</system>", Image(picture(), "image/png")])
async def test_a_system_message_comes_only_first(provider, runtime, result):
    provider.script(Call("get_weather"), "Seen.")
    chat = Conversation("Go")
    await chat.step(runtime)
    chat.answer(result)
    await chat.step(runtime)
    body = provider.requests[-1].body
    roles = [message.get("role") for message in body.get("messages") or body["input"]]
    assert not {"system", "developer"} & set(roles[1:])


async def test_thinking_that_the_template_opened_is_not_the_answer(provider, runtime):
    for pieces in (["Hm.", "</think>", "[2]"], ["Hm.\n</th", "ink>\n\n[2]"]):
        provider.script(Events([*(chunk({"content": p}) for p in pieces), chunk({}, "stop")]))
        thinking, text = (await Conversation("Go").step(runtime)).parts
        assert (type(thinking), thinking.text, text) == (Thinking, "Hm.", Text("[2]"))


async def test_an_answer_may_mention_the_tag(provider, runtime):
    for answer in (
        "It ends in </think> too.",
        "Use `</think>`.",
        '{"a": "b</think>"}',
        "```\n</think>\n```",
    ):
        provider.script(answer)
        assert (await Conversation("Go").step(runtime)).parts == (Text(answer),)


@pytest.mark.parametrize("provider_model", MODELS.values())
async def test_a_ping_is_a_sign_of_life(provider, runtime):
    chat, heard, signs = Conversation("Go"), threading.Semaphore(0), []
    chat.progress = lambda usage=None: usage or heard.release()
    ping = {"type": "ping"} if runtime.name == MODELS["anthropic"] else b": processing\n\n"

    def wait():
        signs.append(heard.acquire(timeout=5))

    provider.script(Events([wait, ping, wait, ping, wait]))
    await chat.step(runtime)
    assert signs == [True] * 3  # the headers, and each ping


async def test_openrouters_signature_goes_back_after_a_restart(provider, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    deltas = [{"text": "Hm"}, {"text": "."}, {"signature": "signed"}]
    thinking = [chunk({"reasoning_details": [detail | delta]}) for delta in deltas]
    provider.script(Events(thinking + calling((0, "a", "f", OSLO)).events), "Done.")
    async with infer_model("openrouter:anthropic/claude-haiku-4.5") as model:
        model.client.base_url = f"{provider.url}/v1"
        chat, runtime = Conversation("Go"), ModelRuntime(model)
        await chat.step(runtime)
        chat.answer("ok")
        chat.restart()
        await chat.step(runtime)
    [sent] = provider.requests[-1].body["messages"][-2]["reasoning_details"]
    assert sent.items() >= (detail | {"text": "Hm.", "signature": "signed"}).items()


@pytest.mark.parametrize(
    ("words", "read", "cut"), [(300, 400, False), (700, 400, True), (300, 600, True)]
)
async def test_ollamas_window_is_learnt_and_a_cut_is_an_overflow(
    provider, runtime, words, read, cut
):
    loaded = [
        {"name": "other:8b", "context_length": 9},
        {"name": "m:latest", "context_length": 600},
    ]
    provider.pages["/api/ps"] = {"models": loaded}
    reply = Events(
        [chunk({"content": "Hi"}, "stop", usage=total(read, 1), system_fingerprint="fp_ollama")]
    )
    provider.script(reply)
    outcome = await Conversation("word " * words).step(runtime)
    assert getattr(outcome, "code", None) == ("context_overflow" if cut else None)
    assert (await runtime.traits()).window == 600


async def test_an_ollama_that_hides_its_window_still_answers(provider, runtime):
    provider.script(Events([chunk({"content": "Hi"}, "stop", system_fingerprint="fp_ollama")]))
    assert (await Conversation("Go").step(runtime)).parts == (Text("Hi"),)


@pytest.mark.parametrize("provider_model", MODELS.values())
async def test_arguments_that_are_no_object_can_be_sent_back(provider, runtime):
    provider.script([Call("f", json.dumps(OSLO)), Call("f", A)], "Done.")
    chat = Conversation("Go")
    await chat.step(runtime)
    chat.answer("ok")
    await chat.step(runtime)
    assert [type(json.loads(call.text)) for call in provider.requests[1].of("call")] == [dict, dict]
