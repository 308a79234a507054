"""The workloads that every contender runs. Each returns its figures by name."""

import asyncio
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from urllib.request import urlopen

from benchmarks import provider
from benchmarks.contenders import TITLES
from benchmarks.script import Script, exchange

WARM_UP = 20


async def converse(ask, name, turns):
    """How many milliseconds each of some turns takes. Their answers are checked."""
    times = []
    for turn in map(partial(exchange, name), turns):
        began = perf_counter()
        answer = await ask(turn.prompt)
        times.append((perf_counter() - began) * 1000)
        if answer != turn.answer:
            raise AssertionError(f"Expected {turn.answer:.40}, and got {answer!r:.40}.")
    return times


async def _session(start, name, turns):
    return await converse(await start(name, 0), name, range(turns))


async def turns_a_second(start, sessions, turns):
    """Of many sessions at once. Creating them is part of the time."""
    await _session(start, "warm", WARM_UP)
    began = perf_counter()
    await asyncio.gather(*(_session(start, f"s{n}", turns) for n in range(sessions)))
    return sessions * turns / (perf_counter() - began)


async def crowd(contender, folder, sessions=100, turns=5):
    async with contender.open(folder, script := Script()) as start:
        rate = await turns_a_second(start, sessions, turns)
    script.verify()
    return {"Turns a second, 100 sessions at once": rate}


async def fresh(contender, folder, sessions=200):
    """A session's first turn: by itself, and with creating the session."""
    turns, wholes = [], []
    async with contender.open(folder, script := Script()) as start:
        await _session(start, "warm", WARM_UP)
        for n in range(sessions):
            began = perf_counter()
            turns += await _session(start, f"s{n}", 1)
            wholes.append((perf_counter() - began) * 1000)
    script.verify()
    return {
        "A turn in a fresh session, ms": median(turns),
        "The same, with creating the session, ms": median(wholes),
    }


async def long(contender, folder, turns=300):
    """One long session, alone in its database, whose size is taken once it is closed."""
    with TemporaryDirectory(dir=folder) as elsewhere:
        async with contender.open(Path(elsewhere), Script()) as start:
            await _session(start, "warm", WARM_UP)
    async with contender.open(folder, script := Script()) as start:
        times = await _session(start, "long", turns)
    script.verify()
    first, last = median(times[:20]), median(times[-20:])
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    return {
        "Turns 1 to 20, ms": first,
        "Turns 281 to 300, ms": last,
        "The last 20 against the first 20": last / first,
        **({"Database after 300 turns, MB": size / 1e6} if contender.durable else {}),
    }


def time_python(*arguments, times):
    """The median seconds of a new interpreter. It may cache its bytecode, as a user's does."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}

    def once():
        began = perf_counter()
        subprocess.check_output([sys.executable, *arguments], env=environment)
        return perf_counter() - began

    return median([once() for _ in range(times)])


async def startup(contender, folder, times=3):
    """What a contender puts off until it is used shows in the second figure."""
    building = f"def f(key: str) -> str: ...\n{contender.startup}"
    return {
        "Import and build an agent, s": time_python("-c", building, times=times),
        "A process that runs one turn, s": _one_turn(contender, folder, "Script()", times),
    }


async def startup_over_http(contender, folder, times=3):
    async with provider.serving():
        seconds = _one_turn(contender, folder, "'openai'", times)
    return {"The same in OpenAI's format, s": seconds}


def _one_turn(contender, folder, model, times):
    program = f"""
import asyncio, pathlib, tempfile
from benchmarks.contenders import Contender
from benchmarks.script import Script, exchange

async def main(folder):
    async with {contender!r}.open(pathlib.Path(folder), {model}) as start:
        await (await start("a", 0))(exchange("a", 0).prompt)

with tempfile.TemporaryDirectory(dir={str(folder)!r}) as folder:
    asyncio.run(main(folder))
"""
    return time_python("-c", program, times=times)


async def crowd_over_http(api, contender, folder, sessions=100, turns=5):
    if api not in contender.apis:
        return {}
    async with provider.serving() as verifier, contender.open(folder, api) as start:
        rate = await turns_a_second(start, sessions, turns)
        urlopen(verifier).close()
    return {f"{TITLES[api]} format, 100 sessions at once, turns a second": rate}


async def over_http(api, contender, folder, sizes=(4, 400, 4000), turns=5):
    """Turns in a provider's format, on top of a history of some size. The first is not timed."""
    if api not in contender.apis:
        return {}
    figures = {}
    async with provider.serving() as verifier, contender.open(folder, api) as start:
        await _session(start, "warm", turns)
        for size in sizes:
            name, past = f"s{size}", size // 4 - 1
            times = await converse(await start(name, past), name, range(past, past + 1 + turns))
            urlopen(verifier).close()
            figures[f"{TITLES[api]} format, {size:,} messages, ms"] = median(times[1:])
    return figures


WORKLOADS = {
    "openai-crowd": partial(crowd_over_http, "openai"),
    "anthropic-crowd": partial(crowd_over_http, "anthropic"),
    "openai": partial(over_http, "openai"),
    "anthropic": partial(over_http, "anthropic"),
    "crowd": crowd,
    "fresh": fresh,
    "long": long,
    "startup": startup,
    "openai-startup": startup_over_http,
}
