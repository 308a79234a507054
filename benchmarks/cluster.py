"""What more workers add, and what idle sessions cost, on a PostgreSQL server of its own.

Run `python -m benchmarks.cluster`. It exits with 1 if a ratio misses its target. The workers and
the server share this machine's cores, so it must be otherwise idle.
"""

import asyncio
import os
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

from retinue import App, Expert
from retinue.app.edge import wiring_of
from retinue.testing import ScriptedModel
from tests.cluster.processes import Process
from tests.support.postgres import Server

MODEL_SECONDS = 0.5
CONCURRENCY = 20
WARM_UP, WINDOW = 3, 15
IDLE_SESSIONS = 100_000
SAMPLES = 500

LEAST_SPEEDUP = 3.5
MOST_SLOWDOWN = 1.2


async def _think(asked):
    await asyncio.sleep(MODEL_SECONDS)
    return "done"


SLOW = Expert("slow", model=ScriptedModel(_think))

# Copies of a session that has had one turn: its record, its facts and their index.
_MULTIPLY = f"""
INSERT INTO sessions SELECT (jsonb_populate_record(sessions,
    jsonb_build_object('key', -n, 'id', 'idle_' || n))).*
    FROM sessions, generate_series(1, {IDLE_SESSIONS}) AS n;
""" + "".join(
    f"""INSERT INTO {table} SELECT (jsonb_populate_record(original,
    jsonb_build_object('session', -n))).*
    FROM {table} AS original, generate_series(1, {IDLE_SESSIONS}) AS n;"""
    for table in ("facts", "threads", "runs")
)


def _idle_seconds():
    """Summed over the cores, since the machine started."""
    _, _, _, _, idle, waiting, *_ = Path("/proc/stat").read_text().split()
    return (int(idle) + int(waiting)) / os.sysconf("SC_CLK_TCK")


async def throughput(server, folder, workers):
    """Turns a second, while the workers go through a backlog that outlasts the measurement."""
    url = server.url(server.create())
    backlog = int(workers * CONCURRENCY / MODEL_SECONDS * (WARM_UP + WINDOW + 15))
    command = ["worker", "benchmarks.cluster:SLOW", "--db", url, "--concurrency", CONCURRENCY]
    async with App(url, drive=False) as front, AsyncExitStack() as running:

        async def submit(count):
            for _ in range(count):
                await (await front.create_session(SLOW)).prompt("go")

        async def progress():
            sql = "SELECT count(ended), count(*) FROM runs"
            [(ended, total)] = await wiring_of(front).store.db.read(sql)
            assert total - ended > workers * CONCURRENCY, "The backlog ran out."
            return ended, _idle_seconds(), time.monotonic()

        await asyncio.gather(*(submit(backlog // 8) for _ in range(8)))
        fleet = [Process(*command, log=folder / "log") for _ in range(workers)]
        await asyncio.gather(*map(running.enter_async_context, fleet))
        await asyncio.sleep(WARM_UP)
        before = await progress()
        await asyncio.sleep(WINDOW)
        turns, idle, seconds = (b - a for a, b in zip(before, await progress(), strict=True))
    busy = 1 - idle / seconds / os.cpu_count()
    print(f"{workers} working: {turns / seconds:.1f} turns a second, the cores {busy:.0%} busy")
    return turns / seconds


async def _dispatch_time(front, expert, called):
    """From calling `prompt` in one app until another app calls the model."""
    session = await front.create_session(expert)
    called.clear()
    began = time.perf_counter()
    turn = await session.prompt("go")
    await called.wait()
    elapsed = time.perf_counter() - began
    await turn.result()
    return elapsed


async def _reconciler_time(worker):
    began = time.perf_counter()
    await wiring_of(worker).engine._reconcile()
    return time.perf_counter() - began


async def idle_cost(server):
    """Medians in an empty database and a crowded one, sampled by turns so that noise hits both."""
    called = asyncio.Event()
    quick = Expert("quick", model=ScriptedModel(lambda asked: called.set() or "done"))
    async with AsyncExitStack() as running:
        sides = []
        for crowded in False, True:
            url = server.url(server.create())
            front = await running.enter_async_context(App(url, drive=False))
            worker = await running.enter_async_context(App(url, experts=[quick]))
            await front.run(quick, "go")
            if crowded:
                await asyncio.to_thread(server.sql, _MULTIPLY, url)
            for upkeep in "VACUUM ANALYZE", "CHECKPOINT":  # as the server would, sooner or later
                await asyncio.to_thread(server.sql, upkeep, url)
            sides.append((front, worker, [], []))
        for _ in range(SAMPLES):
            for front, worker, dispatches, passes in sides:
                dispatches.append(await _dispatch_time(front, quick, called))
                passes.append(await _reconciler_time(worker))
    return [(median(dispatches), median(passes)) for _, _, dispatches, passes in sides]


async def main(server, folder):
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start")
    one, four = [await throughput(server, folder, workers) for workers in (1, 4)]
    print(f"Throughput: {four / one:.2f}x")
    met = four / one >= LEAST_SPEEDUP
    for name, few, many in zip(("Dispatch", "Reconciler"), *await idle_cost(server), strict=True):
        print(
            f"{name}: {few * 1000:.2f} ms, and {many * 1000:.2f} ms beside {IDLE_SESSIONS:,} "
            f"idle sessions: {many / few:.2f}x"
        )
        met &= many / few <= MOST_SLOWDOWN
    return met


if __name__ == "__main__":
    with Server(durable=True) as server, tempfile.TemporaryDirectory() as folder:
        os.environ.pop("RETINUE_FOLDER", None)
        os.environ["XDG_DATA_HOME"] = folder
        sys.exit(not asyncio.run(main(server, Path(folder))))
