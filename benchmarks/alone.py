"""The workloads that set Retinue against itself, or against the disk."""

import asyncio
import gc
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median
from time import perf_counter, process_time

import psutil

from benchmarks import paths
from benchmarks.compared import converse, time_python
from benchmarks.contenders.retinue import expert_on, grow
from benchmarks.script import Script, exchange, look_up
from retinue import App, Expert, Limits, Team, tool
from retinue.testing import ScriptedModel, call


async def commits(contender, folder, turns=200):
    """A turn beside the least that is durable: one row, synced, from asyncio through a thread."""
    loop, floors, times = asyncio.get_running_loop(), [], []
    db = sqlite3.connect(folder / "floor.db", isolation_level=None, check_same_thread=False)
    with closing(db), ThreadPoolExecutor(1) as thread:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        db.executescript("PRAGMA fullfsync = ON; CREATE TABLE rows (body)")
        async with contender.open(folder, Script()) as start:
            for name in map("s{}".format, range(turns)):
                times += await converse(await start(name, 0), name, [0])
                for _ in range(4):
                    began = perf_counter()
                    await loop.run_in_executor(thread, db.execute, "INSERT INTO rows VALUES (1)")
                    floors.append((perf_counter() - began) * 1000)
    return {
        "A durable one-row commit, ms": median(floors),
        "A turn, in durable one-row commits": median(times) / median(floors),
    }


async def command(contender, folder, times=5):
    return {"`retinue --help`, s": time_python("-m", "retinue.cli", "--help", times=times)}


async def cold(contender, folder, sizes=(30, 3000), samples=25):
    """From `resume_session` until `prompt` returns, in an app that has not seen the session."""
    path, expert = folder / "cold.db", expert_on(Script())
    async with App(path) as app:
        for size in sizes:
            await grow(app, f"s{size}", size)
    times = {size: [] for size in sizes}
    for sample in range(samples):
        for size in sizes[:: 1 if sample % 2 else -1]:  # Each follows the other's tidying as often.
            expected = exchange(f"s{size}", size + sample)
            async with App(path, experts=[expert]) as app:
                gc.collect()
                began = perf_counter()
                session = await app.resume_session(expert, f"s{size}")
                turn = await session.prompt(expected.prompt)
                accepted = perf_counter()
                assert await turn.result() == expected.answer
                times[size].append((accepted - began, perf_counter() - began))
    (few, _), (many, whole) = (map(median, zip(*times[size], strict=True)) for size in sizes)
    return {
        "A prompt accepted on a cold session of 30 turns, ms": few * 1000,
        "A prompt accepted on a cold session of 3,000 turns, ms": many * 1000,
        "That turn's answer, ms": whole * 1000,
    }


async def awaiting(contender, folder, sessions=10_000, rest=5.0):
    """In the process that made them. One is approved at the end, to show that they were alive."""
    expert = expert_on(Script(), tool(look_up, approval=True))

    async def park(names):
        for name in names:
            session = await app.create_session(expert, session_id=name)
            assert await (await session.prompt(exchange(name, 0).prompt)).settled() == "awaiting"

    async def finish(name):
        session = await app.resume_session(expert, name)
        [ticket], [turn] = await session.list_tickets(), await session.list_turns()
        await session.approve(ticket.id)
        assert await turn.result() == exchange(name, 0).answer

    async def at_rest():
        gc.collect()
        began = process_time()
        await asyncio.sleep(rest)
        return psutil.Process().memory_info().rss / 1e6, (process_time() - began) / rest * 100

    async with App(folder / "awaiting.db", experts=[expert]) as app:
        await park(["warm"])
        await finish("warm")
        memory_before, busy_before = await at_rest()
        names = map("s{}".format, range(sessions))
        await asyncio.gather(*(park(names) for _ in range(50)))
        memory, busy = await at_rest()
        await finish("s0")
    return {
        "Memory for 10,000 sessions awaiting approval, MB": memory - memory_before,
        "Idle CPU with none, % of a core": busy_before,
        "Idle CPU with 10,000, % of a core": busy,
    }


async def children(contender, folder, sizes=(40, 400), samples=7):
    """A coordinator spawns them all in one reply, waits for them all, and counts the answers."""
    moments = {}

    def spawn(request):
        tasks = map(str, range(int(request.prompt)))
        return [call("spawn_expert", expertId="member", task=task) for task in tasks]

    def wait(request):
        ids = [json.loads(result.text)["invocationId"] for result in request.results]
        return call("wait_experts", invocationIds=ids)

    async def work(request):
        if request.prompt == "0" and moments.pop("slow", False):
            await asyncio.sleep(0.02)  # Until the parent is waiting.
        moments["answered"] = perf_counter()
        return request.prompt

    def count(request):
        moments["woken"] = perf_counter()
        return str(len({run["output"] for run in json.loads(request.results[0].text)["completed"]}))

    lead = Expert("lead", model=ScriptedModel(spawn, wait, count))
    team = Team("team", lead, [Expert("member", model=ScriptedModel(work))])
    limits = Limits(tool_calls_per_reply=max(sizes))
    times, wakes = {size: [] for size in sizes}, []
    async with App(folder / "children.db", experts=[team], limits=limits) as app:
        for _ in range(samples):
            for size in sizes:
                began = perf_counter()
                assert await app.run(team, str(size)) == str(size)
                times[size].append((perf_counter() - began) * 1000)
            moments["slow"] = True
            await app.run(team, "1")
            wakes.append((moments["woken"] - moments["answered"]) * 1000)
    few, many = (median(times[size]) for size in sizes)
    return {
        "A turn with 40 children, ms": few,
        "A turn with 400 children, ms": many,
        "From a child's answer to its parent's next request, ms": median(wakes),
    }


WORKLOADS = {work.__name__: work for work in (commits, command, cold, awaiting, children)}
WORKLOADS |= paths.WORKLOADS
