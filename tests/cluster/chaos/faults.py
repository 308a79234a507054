"""The faults, and a supervisor that starts again whatever they end."""

import asyncio
import signal
from collections import Counter
from functools import partial

from tests.cluster.waiting import until


class Saboteur:
    def __init__(self, fleet, proxy, postgres, heartbeat_timeout, random):
        self.done = Counter()
        self._well = list(fleet)
        self._proxy, self._postgres = proxy, postgres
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
            "database silent": self._silence,
            "PostgreSQL restarted": partial(self._restart, crash=False),
            "PostgreSQL crashed": partial(self._restart, crash=True),
        }

    async def wreak(self, count, gap, outage):
        """Every kind comes up once in each round. Processes recover while later faults strike."""
        async with asyncio.TaskGroup() as self._recoveries:
            deck = []
            for number in range(count):
                deck = deck or self._random.sample(list(self._faults), len(self._faults))
                await asyncio.sleep(self._random.uniform(0, 2 * gap))
                await self._faults[name := deck.pop()]()
                self.done[name] += 1
                if outage and number == count // 2:
                    await self._cut(landed=True, away=outage)
                    self.done[f"database away for {outage:g} s from mid-commit"] += 1

    async def _signal(self, command, number):
        candidates = await until(lambda: [p for p in self._well if p.command == command])
        self._well.remove(process := self._random.choice(candidates))
        self._recoveries.create_task(self._suffer(process, number))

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
        await until(lambda: self._proxy.cuts > before)
        await asyncio.sleep(away)
        self._proxy.come_back()

    async def _silence(self):
        self._proxy.fall_silent()
        await asyncio.sleep(self._timeout * self._random.uniform(0.5, 1.5))
        self._proxy.come_back()

    async def _restart(self, *, crash):
        await asyncio.to_thread(self._postgres.stop, crash=crash)
        await asyncio.to_thread(self._postgres.start)
