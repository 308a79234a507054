"""Whether processes that share a `ModelLimit` keep within a provider's rate, and use it.

Run `python -m benchmarks.limits`. Three processes send 600 prompts to a provider on loopback that
allows 10 requests in any second, and one of them is killed half way. It exits with 1 if a prompt
fails, 2% of requests get a 429, or under 90% of the rate is used.
"""

import asyncio
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from argparse import ArgumentParser
from collections import Counter, deque
from contextlib import ExitStack

from retinue import App, Expert, ModelLimit
from tests.support.postgres import Server
from tests.support.provider import MODELS, Provider, Status

RATE, PROCESSES = 10, 3
MOST_REFUSED, LEAST_USED = 0.02, 0.9

DESK = Expert("desk", model=MODELS["chat"])


class Limited:
    """A provider's script. `served` holds the time of each request that it let through."""

    def __init__(self, half):
        self.served, self.refused = [], 0
        self.half_way, self._half = threading.Event(), half
        self._recent, self._lock = deque(maxlen=RATE), threading.Lock()

    def __call__(self, request):
        with self._lock:
            now = time.monotonic()
            if len(self._recent) == RATE and now - self._recent[0] < 1:
                self.refused += 1
                return Status(429, "Slow down.", retry_after=1)
            self._recent.append(now)
            self.served.append(now)
            if len(self.served) >= self._half:
                self.half_way.set()
        return "Done."


def work(database, prompts, limited, ready):
    async def serve():
        limits = {"openai": ModelLimit(requests_per_minute=60 * RATE)} if limited else None
        async with App(database, experts=[DESK], on_restart="continue", model_limits=limits) as app:
            sessions = [await app.create_session(DESK) for _ in range(prompts)]
            await asyncio.to_thread(ready.wait)
            await asyncio.gather(*(session.prompt("Hello") for session in sessions))
            await asyncio.Event().wait()

    asyncio.run(serve())


async def statuses(database):
    async with App(database, drive=False) as app:
        found = await app.list_sessions(limit=1000)
        turns = [
            turn for each in found for turn in await (await app.get_session(each.id)).list_turns()
        ]
        return Counter([str(await turn.settled(timeout=600)) for turn in turns])


def measure(database, prompts, limited=True):
    spawning, script = multiprocessing.get_context("spawn"), Limited(prompts // 2)
    ready = spawning.Barrier(PROCESSES)
    with Provider() as provider, ExitStack() as ending:
        os.environ.update(provider.env)
        provider.script(script)
        for _ in range(PROCESSES):
            arguments = database, prompts // PROCESSES, limited, ready
            (process := spawning.Process(target=work, args=arguments)).start()
            ending.callback(process.join)
            ending.callback(process.kill)
        assert script.half_way.wait(600)
        process.kill()
        ended = asyncio.run(statuses(database))
    served, refused = script.served, script.refused
    used = (len(served) - 1) / (served[-1] - served[0]) / RATE
    return prompts - ended["succeeded"], refused / (refused + len(served)), used


def main():
    parser = ArgumentParser("python -m benchmarks.limits", description=__doc__)
    parser.add_argument("--prompts", type=int, default=600, help="a multiple of 3, up to 999")
    parser.add_argument("--postgres", action="store_true", help="on a server that it starts")
    parser.add_argument("--unlimited", action="store_true", help="with no ModelLimit, to compare")
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        database = f"{folder}/retinue.db"
        if given.postgres:
            os.environ["RETINUE_FOLDER"] = folder
            server = stack.enter_context(Server(durable=True))
            database = server.url(server.create())
        failed, refused, used = measure(database, given.prompts, not given.unlimited)
    print(f"{failed} prompts failed, {refused:.1%} of requests got a 429, {used:.1%} of the rate")
    return not failed and refused < MOST_REFUSED and used >= LEAST_USED


if __name__ == "__main__":
    sys.exit(not main())
