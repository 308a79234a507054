"""What a flow's step costs beside DBOS and LangGraph's functional API, and how that grows.

Run `uv run --group bench python -m benchmarks.flows`. Each round is a new process, on a new SQLite
file in WAL mode with syncs on. It exits with 1 if a target is missed.
"""

import asyncio
import gc
import multiprocessing
import sqlite3
import sys
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from pathlib import Path
from statistics import median

import psutil

from retinue import App, Flow, flow

CACHE = Path(__file__).parents[1] / ".cache"
SHAPES = {"one after another": (1, 1000), "100 flows at once": (100, 30)}


async def add_one(n: int) -> int:
    return n + 1


async def count_to(flow, steps):
    n = 0
    for index in range(steps):
        n = await flow.step(f"add {index}", add_one, n)
    return n


@flow
async def counting(flow: Flow, steps: int) -> int:
    return await count_to(flow, steps)


@flow
async def pausing(flow: Flow, steps: int) -> int:
    return await count_to(flow, steps) + await flow.ask("more?", "How many?", int)


@flow
async def sleeping(flow: Flow) -> None:
    await flow.sleep("a day", 86_400)


@asynccontextmanager
async def retinue(path):
    async with App(path) as app:
        yield lambda id, steps: app.run(counting, str(steps))


@asynccontextmanager
async def dbos(path):
    """Its functions are sync and run on threads, which is quicker than its async ones."""
    from dbos import DBOS

    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")
    DBOS(config={"name": "count", "system_database_url": f"sqlite:///{path}", "log_level": "ERROR"})

    @DBOS.step()
    def step(n):
        return n + 1

    @DBOS.workflow()
    def workflow(steps):
        n = 0
        for _ in range(steps):
            n = step(n)
        return n

    DBOS.launch()
    with ThreadPoolExecutor(100) as threads:
        yield lambda id, steps: asyncio.wrap_future(threads.submit(workflow, steps))
    DBOS.destroy(destroy_registry=True)


@asynccontextmanager
async def langgraph(path):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.func import entrypoint, task

    @task
    def step(n):
        return n + 1

    with SqliteSaver.from_conn_string(str(path)) as saver, ThreadPoolExecutor(100) as threads:

        @entrypoint(checkpointer=saver)
        def workflow(steps):
            n = 0
            for _ in range(steps):
                n = step(n).result()
            return n

        def run(id, steps):
            return workflow.invoke(steps, {"configurable": {"thread_id": id}}, durability="sync")

        yield lambda id, steps: asyncio.wrap_future(threads.submit(run, id, steps))


async def rate(path, contender, flows, steps):
    async with contender(path) as run:
        await run("warm", 20)
        began = time.perf_counter()
        results = await asyncio.gather(*(run(str(n), steps) for n in range(flows)))
        seconds = time.perf_counter() - began
    assert results == [steps] * flows
    return [flows * steps / seconds]


async def growth(path, steps):
    """The seconds to run a flow up to its question, and for a new app to finish it from there."""
    async with App(path) as app:
        await app.run(counting, "20")
        began = time.perf_counter()
        session = await app.create_session(pausing)
        turn = await session.prompt(str(steps))
        assert await turn.settled() == "awaiting"
        running = time.perf_counter() - began
        [ticket] = await session.list_tickets()
    async with App(path) as app:
        began = time.perf_counter()
        session = await app.resume_session(pausing, session.id)
        await session.submit_result(ticket.id, 1)
        assert await (await session.get_turn(turn.id)).result() == steps + 1
        return [running, time.perf_counter() - began]


async def asleep(path, flows):
    """The MB that they add to the process that began them, and its idle share of a core in %."""

    async def begin(app, many):
        async def one():
            session = await app.create_session(sleeping)
            await session.prompt("Go")
            async for event in session.subscribe_events():
                if event.type == "flow.advanced":
                    return

        for _ in range(many // 50):
            await asyncio.gather(*(one() for _ in range(50)))
        gc.collect()
        return psutil.Process().memory_info().rss

    async with App(path, experts=[sleeping]) as app:
        before = await begin(app, 50)
        after, cpu = await begin(app, flows), time.process_time()
        await asyncio.sleep(10)
        return [(after - before) / 1e6, (time.process_time() - cpu) * 10]


def measure(workload, *arguments):
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        return asyncio.run(workload(Path(folder, "flows.db"), *arguments))


def medians(rounds, cases):
    """The cases take turns, so that a slow minute falls on all of them."""
    fresh = {"mp_context": multiprocessing.get_context("spawn"), "max_tasks_per_child": 1}
    with ProcessPoolExecutor(1, **fresh) as pool:
        found = [[pool.submit(measure, *case).result() for case in cases] for _ in range(rounds)]
    by_case = zip(*found, strict=True)
    return [[median(figure) for figure in zip(*case, strict=True)] for case in by_case]


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, met = parser.parse_args().rounds, []
    for name, shape in SHAPES.items():
        cases = [(rate, contender, *shape) for contender in (retinue, dbos, langgraph)]
        [ours], [first], [second] = medians(rounds, cases)
        ratio = ours / max(first, second)
        figures = f"Retinue {ours:,.0f}, DBOS {first:,.0f}, LangGraph {second:,.0f}"
        print(f"Steps a second, {name}: {figures}; {ratio:.2f} times the better", flush=True)
        met.append(ratio >= 2)
    small, large = medians(rounds, [(growth, 1000), (growth, 10_000)])
    for what, few, many in zip(("Running", "Recovering"), small, large, strict=True):
        print(f"{what} 1,000 operations {few:.3f} s, and 10,000 {many:.3f} s: {many / few:.1f}")
        met.append(many / few <= 12)
    [[memory, cpu]] = medians(1, [(asleep, 10_000)])
    print(f"10,000 sleeping flows: {memory:.1f} MB, and {cpu:.2f}% of a core")
    return not all([*met, memory < 20, cpu < 1])


if __name__ == "__main__":
    sys.exit(main())
