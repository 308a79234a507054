"""The direct path sends what pydantic-ai would send, and reads what it would read.

`RETINUE_TEST_CONVERSATIONS` sets how many conversations each model holds.
"""

import functools
import os
import random
import re
from contextlib import AsyncExitStack

import pytest
from msgspec.structs import replace
from pydantic_ai.models import infer_model

from retinue.core.content import ToolCall
from retinue.runtimes.model import ModelConnection, ModelRuntime
from retinue.runtimes.model.opaque import Opaque
from retinue.runtimes.model.preparation import Plainness
from tests.runtimes.generated import ODDITIES, SCHEMA, SETTINGS, TOOLS, Generator
from tests.support.conversation import Conversation
from tests.support.provider import Think

pytestmark = pytest.mark.filterwarnings("ignore")  # pydantic-ai warns of much that is sent here.

CONVERSATIONS = int(os.environ.get("RETINUE_TEST_CONVERSATIONS", "18"))
THINKING_MODELS = ["anthropic:claude-opus-5-5", "openai:gpt-5.6", "openai-chat:Qwen/Qwen3-8B"]
MODELS = [*THINKING_MODELS, "anthropic:claude-haiku-4-5", "openai:gpt-4.1", "openai-chat:gpt-4.1"]
OTHER_MODELS = [
    "anthropic:claude-fable-5-2",
    "anthropic:qwen3",
    "openai:o3",
    "openai:gpt-6.1-sol",
    "openai:gpt-oss-20b",
    "openai-chat:gpt-oss-20b",
    "openai-chat:o1-mini",
    "openai-chat:mistral-large",
]
"""Each has a quirk in pydantic-ai's profile of it, which a few conversations will show."""
MADE_UP = re.compile(r"pyd_ai_[0-9a-f]+|0x[0-9a-f]{8,}")


@pytest.fixture
async def connections(provider):
    """For a model's name, one that Retinue makes, and one that is the user's own."""
    async with AsyncExitStack() as stack:

        @functools.cache
        def pair(name):
            own, named = infer_model(name), ModelConnection(name)
            stack.push_async_callback(own.client.close)
            stack.push_async_callback(named.aclose)
            return named, ModelConnection(own)

        yield pair


async def observed(provider, runtime, chat, answer):
    provider.answer = lambda *_: answer
    provider.received.clear()
    chat.shown.clear()
    outcome = await chat.step(runtime)
    shown = {"message": "", "thought": ""}
    for channel, text in chat.shown:
        shown[channel] += text
    for _, headers, _ in provider.received:
        del headers["Content-Length"]
    sent = [(path, sorted(headers.items()), body) for path, headers, body in provider.received]
    return {"sent": sent, "outcome": MADE_UP.sub("", repr(outcome)), "shown": shown}


@pytest.fixture
def compare(provider, connections, monkeypatch):
    """Takes a conversation's next step on both paths. `runtimes` keeps those of its settings."""

    async def compare(ours, runtimes, model, answer, label, settings=None):
        if model not in runtimes:
            runtimes[model] = [ModelRuntime(each, settings) for each in connections(model)]
        theirs = Conversation()
        vars(theirs).update(vars(ours), messages=ours.messages.copy(), memo=None, shown=[])
        direct = await observed(provider, runtimes[model][0], ours, answer)
        with monkeypatch.context() as patch:  # It prepares the whole, and skips nothing.
            patch.setattr(Plainness, "holds_for", lambda *_: False)
            expected = await observed(provider, runtimes[model][1], theirs, answer)
        for aspect in expected:
            assert direct[aspect] == expected[aspect], (label, model, answer)

    return compare


@pytest.mark.parametrize("model", MODELS + OTHER_MODELS)
async def test_both_paths_agree(compare, taken, model):
    steps = 0
    for seed in range(CONVERSATIONS if model in MODELS else CONVERSATIONS // 5):
        rng = random.Random(f"{model} {seed}")
        make = Generator(rng, oddity=[0, 0.02, 0.08][seed % 3])
        settings, runtimes = rng.choice(SETTINGS[: None if make.oddity else -1]), {}
        chat = Conversation(tools=rng.choice(TOOLS), schema=rng.choice([None, None, SCHEMA]))
        for step in range(5):
            last = chat.messages[-1].parts if chat.messages else ()
            if called := any(isinstance(part, ToolCall) for part in last):
                chat.answer(*make.content(), outcome=rng.choice(["ok", "ok", "error"]))
            if not called or rng.random() < 0.2:
                chat.say(*make.content())
            chat.instructions, chat.note = make.instructions(), make.text() * make.odd(2)
            name = rng.choice(MODELS) if make.odd(2) else model

            reread = taken["sent"] - taken["read"]
            await compare(chat, runtimes, name, make.answer(name), (seed, step), settings)
            if not make.oddity:  # An ordinary reply is read once.
                assert taken["sent"] - taken["read"] == reread, (seed, step)
            steps += 1
    assert taken["read"]
    assert model in OTHER_MODELS or steps / 4 < taken["read"] < taken["sent"] < steps


@pytest.mark.parametrize("model", [*THINKING_MODELS, "openai-chat:gpt-4.1"])
async def test_both_paths_agree_on_each_odd_thing(compare, model):
    make, runtimes = Generator(random.Random(0), oddity=0), {}
    thoughts = [Think("Hm.")] if model in THINKING_MODELS else []
    for odd in ODDITIES:
        chat = Conversation(odd.prompt)
        answer = make.stream(model, [*thoughts, odd.text, odd.call], field=odd.field)
        await compare(chat, runtimes, model, answer, odd)
        if odd.prompt == "Go" and (reply := chat.messages[-1]).role == "assistant":
            origin = replace(Opaque.load(reply.opaque), **odd.origin or {})
            chat.messages[-1] = replace(reply, opaque=origin.dump())
            chat.answer("Rain.")
            await compare(chat, runtimes, model, make.stream(model, ["Done."]), odd)
