"""The direct path sends what pydantic-ai would send, and reads what it would read.

`RETINUE_TEST_CONVERSATIONS` sets how many conversations each model holds.
"""

import functools
import os
import random
import re
from contextlib import AsyncExitStack

import pytest
from pydantic_ai.models import infer_model

from retinue.core.content import ToolCall
from retinue.runtimes.model import ModelConnection, ModelRuntime
from retinue.runtimes.model.preparation import Plainness
from tests.runtimes.generated import SCHEMA, SETTINGS, TOOLS, Generator
from tests.support.conversation import Conversation

CONVERSATIONS = int(os.environ.get("RETINUE_TEST_CONVERSATIONS", "25"))
MODELS = [
    "anthropic:claude-haiku-4-5",
    "anthropic:claude-opus-5-5",
    "openai:gpt-4.1",
    "openai:gpt-5.6",
    "openai-chat:gpt-4.1",
    "openai-chat:Qwen/Qwen3-8B",
]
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


@pytest.mark.filterwarnings("ignore")  # pydantic-ai warns of much that is sent here.
@pytest.mark.parametrize("model", MODELS + OTHER_MODELS)
async def test_both_paths_agree(provider, connections, taken, model, monkeypatch):
    steps = 0
    for seed in range(CONVERSATIONS if model in MODELS else CONVERSATIONS // 8):
        rng = random.Random(f"{model} {seed}")
        make = Generator(rng, oddity=[0, 0.02, 0.08][seed % 3])
        settings = rng.choice(SETTINGS[: None if make.oddity else -1])
        runtimes = {}
        ours, theirs = Conversation(), Conversation()
        ours.tools, ours.output_schema = rng.choice(TOOLS), rng.choice([None, None, SCHEMA])
        for step in range(5):
            last = ours.messages[-1].parts if ours.messages else ()
            if called := any(isinstance(part, ToolCall) for part in last):
                ours.answer(*make.content(), outcome=rng.choice(["ok", "ok", "error"]))
            if not called or rng.random() < 0.2:
                ours.say(*make.content())
            ours.instructions, ours.note = make.instructions(), make.text() * make.odd(2)
            vars(theirs).update(vars(ours), messages=ours.messages.copy(), memo=None, shown=[])
            name = rng.choice(MODELS) if make.odd(2) else model
            if name not in runtimes:
                runtimes[name] = [ModelRuntime(each, settings) for each in connections(name)]
            answer = make.answer(name)

            reread = taken["sent"] - taken["read"]
            direct = await observed(provider, runtimes[name][0], ours, answer)
            if not make.oddity:  # An ordinary reply is read once.
                assert taken["sent"] - taken["read"] == reread, (seed, step, answer)
            with monkeypatch.context() as patch:  # It prepares the whole, and skips nothing.
                patch.setattr(Plainness, "holds_for", lambda *_: False)
                expected = await observed(provider, runtimes[name][1], theirs, answer)
            for aspect in expected:
                assert direct[aspect] == expected[aspect], (seed, step, name, answer)
            steps += 1
    assert taken["read"]
    assert model in OTHER_MODELS or steps / 4 < taken["read"] < taken["sent"] < steps
