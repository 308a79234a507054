"""The direct path sends what pydantic-ai would send, and reads what it would read.

`RETINUE_TEST_CONVERSATIONS` sets how many conversations each model holds.
"""

import os
import random
import re
from contextlib import AsyncExitStack, aclosing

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
    "anthropic:claude-opus-5",
    "openai:gpt-4.1",
    "openai:gpt-5.6",
    "openai-chat:gpt-4.1",
    "openai-chat:Qwen/Qwen3-8B",
]
MADE_UP = re.compile(r"pyd_ai_[0-9a-f]+|0x[0-9a-f]{8,}")


@pytest.fixture
async def connections(provider):
    """For each model, one that Retinue makes, and one that is the user's own."""
    async with AsyncExitStack() as stack:
        pairs = {}
        for name in MODELS:
            own = await stack.enter_async_context(infer_model(name))
            named = await stack.enter_async_context(aclosing(ModelConnection(name)))
            pairs[name] = named, ModelConnection(own)
        yield pairs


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
@pytest.mark.parametrize("model", MODELS)
async def test_both_paths_agree(provider, connections, taken, model, monkeypatch):
    steps = 0
    for seed in range(CONVERSATIONS):
        rng = random.Random(f"{model} {seed}")
        make = Generator(rng, oddity=rng.choice([0, 0.02, 0.08]))
        settings = rng.choice(SETTINGS[: None if make.oddity else -1])
        runtimes = {n: [ModelRuntime(c, settings) for c in pair] for n, pair in connections.items()}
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
            answer = make.answer(name)

            direct = await observed(provider, runtimes[name][0], ours, answer)
            with monkeypatch.context() as patch:  # It prepares the whole, and skips nothing.
                patch.setattr(Plainness, "holds_for", lambda *_: False)
                expected = await observed(provider, runtimes[name][1], theirs, answer)
            for aspect in expected:
                assert direct[aspect] == expected[aspect], (seed, step, name, answer)
            steps += 1
    assert steps / 4 < taken["read"] < taken["sent"] < steps
