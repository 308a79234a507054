"""What ten times as many sessions add, on a PostgreSQL server of its own.

Run `python -m benchmarks.scale`. It exits with 1 if anything costs over twice as much with
1,000,000 sessions as with 100,000.
"""

import asyncio
import os
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from datetime import timedelta
from pathlib import Path
from statistics import median

import httpx2

from retinue import App, Expert
from retinue.app.edge import wiring_of
from retinue.testing import ScriptedModel
from tests.cluster.customer import KEY, SERVER_SETTINGS
from tests.cluster.processes import Process
from tests.support.postgres import Server

SIZES = 100_000, 1_000_000
SAMPLES = 60
MOST_SLOWDOWN = 2

QUICK = Expert("quick", model=ScriptedModel(lambda asked: "done"))


def multiply(server, url, count):
    """Copies of a session that has had one turn: its record, its first facts and their index."""
    sources = {"sessions": "", "facts": "WHERE position <= 2", "threads": "", "runs": ""}
    new = {"key": "n", "session": "n"}
    for table, condition in sources.items():
        columns = server.sql(
            f"""SELECT column_name FROM information_schema.columns WHERE table_schema = 'retinue'
            AND table_name = '{table}' ORDER BY ordinal_position""",
            url,
        ).split()
        own = new | ({"id": "'idle_' || n"} if table == "sessions" else {})
        values = ", ".join(own.get(column, column) for column in columns)
        rows = f"generate_series(2, {count}) AS n, {table} {condition}"
        server.sql(f"INSERT INTO {table} SELECT {values} FROM {rows}", url)
    server.sql(f"SELECT setval(pg_get_serial_sequence('sessions', 'key'), {count})", url)
    server.sql("VACUUM ANALYZE", url)


async def costs(running, server, folder, count):
    """What to time, by name."""
    url, folder = server.url(server.create()), folder / str(count)
    async with App(url, folder=folder) as first:
        await first.run(QUICK, "go")
    await asyncio.to_thread(multiply, server, url, count)
    front = await running.enter_async_context(App(url, folder=folder, drive=False))
    worker = App(url, folder=folder, experts=[QUICK], retention=timedelta(days=1))
    engine = wiring_of(await running.enter_async_context(worker)).engine
    command = "serve", "--db", url, "--port", 0, "--no-drive"
    serving = Process(*command, log=folder / "log", folder=folder, **SERVER_SETTINGS)
    await running.enter_async_context(serving)
    client = httpx2.AsyncClient(base_url=serving.url, trust_env=False, follow_redirects=True)
    http = await running.enter_async_context(client)
    await http.post("/console/sign-in", headers={"x-api-key": KEY})

    async def console():
        assert "quick" in (await http.get("/console", timeout=60)).text

    async def expire():
        await front.create_session(QUICK, retention=timedelta(microseconds=1))
        await engine.retention.sweep()

    return {
        "A dispatched turn": lambda: front.run(QUICK, "go"),
        "The reconciler's pass": engine._reconcile,
        "A page of sessions": front.list_sessions,
        "A page of those that await": lambda: front.list_sessions(status="awaiting"),
        "The console's first page": console,
        "Expiring a session": expire,
    }


async def main(server, folder):
    async with AsyncExitStack() as running:
        sides = [await costs(running, server, folder, count) for count in SIZES]
        seconds = defaultdict(lambda: ([], []))
        for name in [*sides[0]] * SAMPLES:
            for side, samples in zip(sides, seconds[name], strict=True):  # By turns, for noise.
                began = time.perf_counter()
                await side[name]()
                samples.append(time.perf_counter() - began)
    medians = {name: [*map(median, both)] for name, both in seconds.items()}
    for name, (few, many) in medians.items():
        print(f"{name}: {few * 1000:.1f} ms, then {many * 1000:.1f} ms: {many / few:.2f}x")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    return all(many / few <= MOST_SLOWDOWN for few, many in medians.values())


if __name__ == "__main__":
    with Server() as server, tempfile.TemporaryDirectory() as folder:
        os.environ.pop("RETINUE_STORAGE", None)
        sys.exit(not asyncio.run(main(server, Path(folder))))
