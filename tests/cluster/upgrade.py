"""Upgrading under a real process of an earlier release, which is taken from git.

Run `python -m tests.cluster.upgrade REVISION`, with a revision that writes format 4.
"""

import asyncio
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from retinue import App, Expert
from retinue.testing import ScriptedModel
from tests.cluster.processes import ROOT
from tests.support.postgres import Server

OLD = """
import asyncio, sys
from retinue import App, Expert, StorageError
from retinue.store.migrations import MIGRATIONS
from retinue.testing import ScriptedModel

async def main():
    async with App(sys.argv[1], drain_timeout=0) as app:
        session = await app.create_session(Expert("e", model=ScriptedModel("old")), session_id="s")
        await (await session.prompt("before")).result()
        print("format", len(MIGRATIONS), flush=True)
        await asyncio.to_thread(input)
        try:
            await session.prompt("after")
            print("committed", flush=True)
        except StorageError:
            print("refused", flush=True)

asyncio.run(main())
"""


def retinue(*words):
    command = [sys.executable, "-m", "retinue.cli", *words]
    return subprocess.run(command, capture_output=True, text=True)


async def go_on(database):
    async with App(database) as app:
        session = await app.resume_session(Expert("e", model=ScriptedModel(lambda _: "new")), "s")
        await session.prompt("again")
        return [await turn.result() for turn in await session.list_turns()]


def check(database, source, empty):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    env = os.environ | {"PYTHONPATH": str(source)}
    with subprocess.Popen(
        [sys.executable, "-c", OLD, database], env=env, text=True, **pipes
    ) as old:
        assert old.stdout.readline() == "format 4\n"
        if "://" not in database:
            assert "Stop it first" in retinue("db", "copy", database, empty).stderr
        assert retinue("db", "migrate", "--db", database).returncode == 0
        assert old.communicate("\n")[0] == "refused\n"
    assert asyncio.run(go_on(database)) == ["old", "new"]
    print(f"{'PostgreSQL' if '://' in database else 'SQLite'}: the old process could not commit")


if __name__ == "__main__":
    archive = subprocess.check_output(["git", "archive", sys.argv[1], "src"], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder, Server() as server:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        os.environ["RETINUE_FOLDER"] = f"{folder}/shared"
        for database in f"{folder}/old.db", server.url(server.create()):
            check(database, Path(folder, "src"), server.url())
