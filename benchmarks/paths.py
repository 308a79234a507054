"""What Retinue's ways to a model cost: with another's model or loop, by history, and by chunk."""

import asyncio
import gc
import json
from statistics import median
from time import process_time
from urllib.request import urlopen

from pydantic_ai.models import infer_model
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from benchmarks import provider
from benchmarks.compared import converse, crowd_over_http, turns_a_second
from benchmarks.contenders import MODELS, TITLES
from benchmarks.script import Script

CHUNKS = 500


def _text_of(message):
    part = message.parts[0]
    return json.loads(part.args)["key"] if part.part_kind == "tool-call" else part.content


async def function(contender, folder, sessions=100, turns=5):
    """As `crowd`, with a model that is not ours."""
    script = Script()

    async def stream(messages, _):
        turn, answering = script.read(messages, _text_of)
        call = DeltaToolCall("look_up", json.dumps({"key": turn.key}), tool_call_id=turn.call_id)
        yield turn.answer if answering else {0: call}

    async with contender.open(folder, FunctionModel(stream_function=stream)) as start:
        rate = await turns_a_second(start, sessions, turns)
    script.verify()
    return {"Turns a second with `FunctionModel`, 100 sessions at once": rate}


async def tuned(contender, folder, **sizes):
    """As `openai-crowd`, in a program that has set its own event loop and collector."""
    import uvloop

    before = gc.get_threshold()
    gc.set_threshold(50_000)
    try:
        measuring = crowd_over_http("openai", contender, folder, **sizes)
        [rate] = (await asyncio.to_thread(uvloop.run, measuring)).values()
    finally:
        gc.set_threshold(*before)
    return {"OpenAI format, turns a second, on `uvloop` with a collector threshold of 50,000": rate}


async def _cpu_of_a_turn(start, name, past, turns):
    """In milliseconds, of all the process's threads. The first turn is left out."""
    ask, times = await start(name, past), []
    for turn in range(past, past + 1 + turns):
        began = process_time()
        await converse(ask, name, [turn])
        times.append((process_time() - began) * 1000)
    return median(times[1:])


async def growth(contender, folder, sizes=(20, 2000), turns=9):
    figures = {}
    async with provider.serving() as verifier, contender.open(folder, "openai-chat") as start:
        await _cpu_of_a_turn(start, "warm", 0, turns)
        for size, name in zip(sizes, ("20", "2,000"), strict=True):
            spent = await _cpu_of_a_turn(start, f"s{size}", max(size // 4 - 1, 0), turns)
            urlopen(verifier).close()
            figures[f"Chat Completions, a turn's CPU at {name} messages, ms"] = spent
    return figures


async def chunk(contender, folder, turns=15):
    """What an answer in many chunks costs more than one that comes whole, for each."""

    async def cost(api, wrap):
        spent = []
        for chunks in (1, CHUNKS):
            async with provider.serving(chunks), contender.open(folder, wrap(api)) as start:
                spent.append(await _cpu_of_a_turn(start, f"{api}{wrap.__name__}{chunks}", 0, turns))
        return (spent[1] - spent[0]) / (CHUNKS - 1) * 1000

    def own(api):  # A model that the user made goes through pydantic-ai.
        return infer_model(f"{api}:{MODELS[api]}")

    figures = {}
    for api in TITLES:
        figures[f"CPU for a streamed chunk, {TITLES[api]}, µs"] = await cost(api, str)
        figures[f"The same through pydantic-ai, {TITLES[api]}, µs"] = await cost(api, own)
    return figures


WORKLOADS = {work.__name__: work for work in (function, tuned, growth, chunk)}
