"""What a lasting shell costs: a call, an idle sandbox, and an environment's packages.

Run `uv run python -m benchmarks.sandbox`. It installs from your package index, and exits with 1 if
a target is missed.
"""

import asyncio
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median

import psutil

from retinue import App, Expert, Sandbox, workspace_tools
from retinue.testing import ScriptedModel, call
from retinue.workspace.processes import run
from retinue.workspace.sandbox import sandboxed

CACHE = Path(__file__).parents[1] / ".cache"


def coder(command):
    model = ScriptedModel(
        lambda r: r.results[0].text if r.results else call("bash", command=command)
    )
    return Expert("coder", model=model, tools=workspace_tools("bash", persistent=True))


async def timed(work):
    began = time.perf_counter()
    result = await work
    return time.perf_counter() - began, result


async def calls(app, rounds=200):
    """A warm shell and a new bubblewrap take turns at `echo`."""
    workspace, warm, bare = (await app.create_session(coder(""))).workspace, [], []
    await workspace.run("true")
    for _ in range(rounds):
        launch = sandboxed(["bash", "-c", "echo done"], [], network=False)
        for times, work in (
            (warm, workspace.run("echo done")),
            (bare, run(launch, timeout=60, output_bytes=100)),
        ):
            seconds, done = await timed(work)
            assert done.output == "done\n"
            times.append(seconds)
    return median(warm), median(bare)


async def idle(app, many=20):
    """For each sandbox: MB with shared pages shared out, and % of a core."""
    me = psutil.Process()
    before = set(me.children(recursive=True))
    for _ in range(many):
        await (await app.create_session(coder(""))).workspace.run("true")
    added = set(me.children(recursive=True)) - before
    spent = sum(sum(each.cpu_times()[:2]) for each in added)
    await asyncio.sleep(10)
    spent = sum(sum(each.cpu_times()[:2]) for each in added) - spent
    return sum(each.memory_full_info().pss for each in added) / many / 1e6, spent * 10 / many


async def ready(app, package):
    """From `create_session` to the end of a turn whose command finds the package."""
    expert = coder(f"python3 -c 'import importlib.metadata as m; print(m.version(\"{package}\"))'")

    async def first_turn():
        session = await app.create_session(expert, environment=Sandbox(packages={"pip": [package]}))
        assert (await (await session.prompt("Go")).result())[0].isdigit()

    return [(await timed(first_turn()))[0] for _ in range(6)]


async def main(arguments):
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        async with App(Path(folder, "sandbox.db"), allow_addresses=arguments.allow_address) as app:
            await app.run(coder("true"), "Warm up")
            warm, bare = await calls(app)
            print(
                f"A call {warm * 1e3:.2f} ms, a bare bwrap {bare * 1e3:.2f} ms: {warm / bare:.2f}"
            )
            print("An idle sandbox: {:.1f} MB, and {:.2f}% of a core".format(*await idle(app)))
            first, *later = await ready(app, arguments.package)
            cached = median(later)
            print(f"Ready in {first:.2f} s, and cached in {cached:.3f} s: {cached / first:.3f}")
    return not (warm <= bare and cached < first / 10)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--package", default="pandas")
    parser.add_argument("--allow-address", action="append", default=[], help="a private mirror's")
    sys.exit(asyncio.run(main(parser.parse_args())))
