"""What snapshots add to a call in a large workspace, and what a cold worker takes to get it.

Run `python -m benchmarks.snapshots`. It starts PostgreSQL and an S3 server of its own, and exits
with 1 if a figure misses its target.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from retinue import App, Expert, workspace_tools
from retinue.app.edge import wiring_of
from retinue.testing import ScriptedModel, call
from tests.support.postgres import Server
from tests.support.s3 import S3Server

FILES, FILE_BYTES, PER_FOLDER = 10_000, 50_000, 20
SAMPLES = 30
MOST_SECONDS, MOST_BYTES = 0.1, 100_000


def _reply(asked):
    if asked.results:
        return asked.results[0].outcome
    if asked.prompt == "read":
        return call("read", file_path="note")
    return call("write", file_path="note", content=asked.prompt)


WRITER = Expert("writer", model=ScriptedModel(_reply), tools=workspace_tools("read", "write"))


async def timed(session, prompt):
    """Seconds by the clock, and of this process's CPU."""
    began, cpu = time.perf_counter(), time.process_time()
    assert await (await session.prompt(prompt)).result() == "ok"
    return time.perf_counter() - began, time.process_time() - cpu


async def fill(app):
    session = await app.create_session(WRITER, session_id="s")
    await timed(session, "first")
    root = wiring_of(app).store.blobs.folder_of("s") / "workspace"
    for number in range(FILES):
        (folder := root / "src" / str(number // PER_FOLDER)).mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_bytes(os.urandom(FILE_BYTES))
    return session, root, (await timed(session, "filled"))[0]


async def stored(app):
    return sum([each.size async for each in wiring_of(app).store.storage.list("sessions")])


async def main(server, bucket, folder):
    url, other = (server.url(server.create()) for _ in range(2))
    async with (
        App(url, storage=bucket, folder=folder / "cache") as app,
        App(other, folder=folder / "shared") as plain,
    ):
        session, _, first = await fill(app)
        without, root, _ = await fill(plain)
        print(f"The first snapshot: {first:.1f} s")
        figures = {}
        for name, prompt in ("one small file", "change {}"), ("nothing", "read"):
            before, pairs = await stored(app), []
            for number in range(SAMPLES):  # By turns, so that noise hits both.
                pairs.append([await timed(s, prompt.format(number)) for s in (session, without)])
            wall, cpu = (median(ours[n] - theirs[n] for ours, theirs in pairs) for n in (0, 1))
            figures[name] = wall, (size := (await stored(app) - before) / SAMPLES)
            added = f"{wall * 1000:.0f} ms ({cpu * 1000:.0f} ms of CPU) and {size:,.0f} bytes"
            print(f"Changing {name} adds {added}")
    async with App(url, storage=bucket, folder=folder / "cold") as cold:
        taking, _ = await timed(await cold.resume_session(WRITER, "s"), "read")
    began = time.perf_counter()
    subprocess.run(["cp", "-a", root, folder / "copy"], check=True)
    print(f"A cold worker's first turn: {taking:.1f} s. cp -a: {time.perf_counter() - began:.1f} s")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    seconds, size = figures["one small file"]
    return seconds < MOST_SECONDS and size < MOST_BYTES and not figures["nothing"][1]


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(durable=True) as server,
        S3Server(Path(folder, "s3")) as s3,
    ):
        os.environ.pop("RETINUE_STORAGE", None)
        os.environ |= s3.env
        sys.exit(not asyncio.run(main(server, s3.new_url(), Path(folder))))
