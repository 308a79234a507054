"""On a file system that is really full: a small tmpfs, which bubblewrap mounts without root."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from retinue import App, StorageError
from retinue.app.edge import wiring_of
from tests.app.support import ECHO, ask
from tests.support.programs import require

MODULE = "tests.store.test_full_disk"


def fill(disk):
    with suppress(OSError), (disk / "other").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(2**16))


async def use_up(app, disk):
    """The disk, and then the room that the database's files already have."""
    fill(disk)
    [notes] = await app.memories.list()
    for size in (60_000, 1):
        with pytest.raises(StorageError, match="is full"):
            for _ in range(1000):
                await app.memories.write(notes.id, os.urandom(8).hex(), "x" * size)
    with pytest.raises(StorageError, match="is full"):
        await wiring_of(app).store.check_writable()


async def session_of(app, turns):
    session = await app.create_session(ECHO)
    for _ in range(turns):
        await ask(session, os.urandom(15_000).hex())
    return session.id


async def run_out_of_room(disk):
    async with App(disk / "retinue.db") as app:
        store = wiring_of(app).store
        await app.memories.create("notes")
        file = await app.files.add(b"text", name="a.txt")
        large, *small, kept = [await session_of(app, turns) for turns in (250, 1, 1, 1, 1, 1)]
        await store.check_writable()
        for id in (small.pop(), large, small.pop(), small.pop()):
            await use_up(app, disk)
            await app.delete_session(id)
            assert await store.facts.at(id, 1) is None
            if id == large:
                assert await app.run(ECHO, "room") == "ROOM"
    fill(disk)
    async with App(disk / "retinue.db") as app:
        store = wiring_of(app).store
        await app.delete_session(small.pop())
        await app.files.delete(file.id)
        (disk / "other").unlink()
        await store.check_writable()
        assert await ask(await app.resume_session(ECHO, kept), "still") == "STILL"
        assert await store.db.read("PRAGMA integrity_check") == [("ok",)]


def test_a_full_disk_shows_and_sessions_can_still_be_deleted(tmp_path):
    mount = ["--dev-bind", "/", "/", "--size", str(40 * 2**20), "--tmpfs", tmp_path]
    command = [require("bwrap"), "--die-with-parent", *mount, sys.executable, "-m", MODULE]
    subprocess.run([*command, tmp_path], cwd=Path(__file__).parents[2], check=True)


if __name__ == "__main__":
    asyncio.run(run_out_of_room(Path(sys.argv[1])))
