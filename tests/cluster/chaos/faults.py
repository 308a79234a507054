"""The faults, and a supervisor that starts again whatever they end."""

import asyncio
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress
from functools import partial

from tests.cluster.waiting import until

QUICK = ("SIGSTOP", "connection", "storage", "disk")


class Saboteur:
    def __init__(self, fleet, proxy, databases, storage, heartbeat_timeout, random):
        """`databases` are a primary and its standby. `storage` is a proxy, as `proxy` is."""
        self.done = Counter()
        self._well = list(fleet)
        self._proxy, self._storage = proxy, storage
        self._postgres, self._standby = databases
        self._timeout = heartbeat_timeout
        self._random = random
        self._faults = {
            **{
                f"{number.name} to a {role}": partial(self._signal, command, number)
                for role, command in (("worker", "worker"), ("server", "serve"))
                for number in (signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM)
            },
            "connection cut before a commit": partial(self._cut, landed=False),
            "connection cut after a commit": partial(self._cut, landed=True),
            "database silent": partial(self._withhold, proxy, proxy.fall_silent),
            "storage silent": partial(self._withhold_storage, storage.fall_silent),
            "storage away": partial(self._withhold_storage, storage.go_away),
            "disk wiped under a worker": self._wipe,
            "primary killed and standby promoted": self._fail_over,
            "PostgreSQL restarted": partial(self._restart, crash=False),
            "PostgreSQL crashed": partial(self._restart, crash=True),
        }

    async def wreak(self, count, gap, outage, minutes, quick):
        """Every kind comes up in each round: once or, if it needs no restart, `quick` times.
        Processes recover while later faults strike."""
        kinds = [n for n in self._faults for _ in range(quick if n.startswith(QUICK) else 1)]
        async with asyncio.TaskGroup() as self._recoveries:
            deck, deadline = [], time.monotonic() + 60 * minutes
            for number in range(count):
                if time.monotonic() > deadline:
                    break
                deck = deck or self._random.sample(kinds, len(kinds))
                await asyncio.sleep(self._random.uniform(0, 2 * gap))
                await self._faults[name := deck.pop()]()
                self.done[name] += 1
                if number % 100 == 99:
                    print(f"{number + 1} faults so far", flush=True)
                if outage and number == count // 2:
                    await self._cut(landed=True, away=outage)
                    self.done[f"database away for {outage:g} s from mid-commit"] += 1

    async def _signal(self, command, number):
        candidates = await self._well_among(command)
        self._well.remove(process := self._random.choice(candidates))
        self._recoveries.create_task(self._suffer(process, number))

    async def _well_among(self, command):
        return await until(lambda: [p for p in self._well if p.command == command], timeout=300)

    async def _suffer(self, process, number):
        if number == signal.SIGSTOP:
            process.signal(number)
            await asyncio.sleep(self._timeout * self._random.uniform(0.5, 2.5))
            process.signal(signal.SIGCONT)
        else:
            code = await process.stop(number)
            assert code == (0 if number == signal.SIGTERM else -number), f"Exit code {code}"
            while not await process.start():  # It exits if the database is down.
                await process.wait()
        self._well.append(process)

    async def _cut(self, *, landed, away=0):
        before = self._proxy.cuts
        self._proxy.cut_next_commit(landed=landed, go_away=bool(away))
        await until(lambda: self._proxy.cuts > before, timeout=300)
        await asyncio.sleep(away)
        self._proxy.come_back()

    async def _withhold(self, proxy, begin):
        begin()
        await asyncio.sleep(self._timeout * self._random.uniform(0.5, 1.5))
        proxy.come_back()

    async def _withhold_storage(self, begin):
        self._recoveries.create_task(self._withhold(self._storage, begin))

    async def _wipe(self):
        workers = await self._well_among("worker")
        folder = self._random.choice(workers).folder
        with suppress(FileNotFoundError):
            wiped = folder.rename(folder.with_name(f"wiped-{self.done.total()}"))
            await asyncio.to_thread(shutil.rmtree, wiped, ignore_errors=True)

    async def _fail_over(self):
        old, new = self._postgres, self._standby
        await asyncio.to_thread(old.kill)
        await asyncio.to_thread(new.sql, "SELECT pg_promote()")
        self._proxy.lead_to(new.port)
        await asyncio.to_thread(old.follow, new, synchronous=True)
        self._postgres, self._standby = new, old

    async def _restart(self, *, crash):
        await asyncio.to_thread(self._postgres.stop, crash=crash)
        await asyncio.to_thread(self._postgres.start)
