"""The experts' side: a model that replies at random, and tools that note when they run."""

import asyncio
from collections import Counter
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal
from functools import cache
from itertools import count
from unittest.mock import patch

from retinue import Expert, ExternalTool, Text, ToolContext, Usage, tool
from retinue.core.context.notes import REMOVED
from retinue.core.step import OVERFLOW, REJECTED, Fault, Reply, Traits
from retinue.engine.clock import sleep_until
from retinue.tools import function
from tests.simulation.audit import check_pairing
from tests.simulation.books import require
from tests.simulation.harness import RandomHarness
from tests.simulation.moves import Moves

MOST_RUNS = {"repeatable": 3, "deadly": 3}  # two among the others, and one alone


async def _act(context: ToolContext) -> str:
    """Have an effect."""
    return await context.deps.world.actors.run_tool(context)


_stepping = ContextVar("the context of this step")


async def _instructions(context):
    _stepping.set(context)
    return "Do something."


POLICIES = {
    "plain": {},
    "repeatable": {"idempotent": True, "timeout": 900},
    "deadly": {"idempotent": True},
    "gated": {"approval": True},
    "gated_briefly": {"approval": True, "approval_timeout": 300},
}
TOOLS = [
    *(tool(name=name, **policy)(_act) for name, policy in POLICIES.items()),
    ExternalTool("outside", "Ask the application.", {"type": "object"}),
]

_function_tool = cache(function.FunctionTool)


def schemas_built_once():
    """Describing the same functions to each expert would take a third of the time."""
    return patch.object(function, "FunctionTool", _function_tool)


class RandomRuntime:
    kind = name = "simulated"
    stateful = False

    def __init__(self, actors, steerable):
        self._actors = actors
        self.steerable = steerable

    async def step(self, transcript, host):
        return await self._actors.step(transcript, host)

    async def traits(self):
        return Traits()

    async def aclose(self):
        pass


class Actors:
    """`fuel` is how many more replies may make calls, so that every turn can end."""

    def __init__(self, world):
        self._world, self._rng = world, world.rng
        self.fuel = self._rng.randint(8, 30)
        self.in_flight = Counter()  # steps and tool calls, by run
        self.returned = {}  # by call
        self.calls = Moves(world).calls
        self._slowness = self._rng.choice([0, 0.1, 0.3])
        self._harnesses = self._rng.choice([0, 0, 0.3, 0.7])
        self._down_until = 0
        self._executed = Counter()
        self._alone = {}  # each process's isolated call
        self._poisoned = set()  # runs whose every step kills its process
        self.serial = count(1).__next__

    def expert(self, id, tools):
        rng = self._rng
        if rng.random() < self._harnesses:
            options = {"runtime": RandomHarness(self._world, self)}
        else:
            runtime = RandomRuntime(self, steerable=rng.random() < 0.8)
            options = {"runtime": runtime, "context_window": rng.choice([None, 1600, 2400])}
        return Expert(id, instructions=_instructions, tools=[*TOOLS, *tools], **options)

    async def run_tool(self, context, key=None):
        """A flow's step has a `key`, under which it counts whatever call it comes as."""
        ledger, id, process = self._world.ledger, context.call_id, context.deps
        name, which = ledger.calls[id].name, (context.run_id, key or id)
        self._executed[which] += 1
        with self._world.checking():
            allowed = id in ledger.approved or not ledger.is_gated(id)
            require(allowed, "effects are bracketed", f"{id} ran without its approval")
            once = "no step runs twice" if key else "effects are bracketed"
            rule, times = "crash loops end" if name in MOST_RUNS else once, self._executed[which]
            require(times <= MOST_RUNS.get(name, 1), rule, f"{name} {id} ran {times} times")
            if key:
                kind = "idempotent" if name in MOST_RUNS else "not idempotent"
                ledger.seen[f"flow.step: {kind}" + ", again" * (times > 1)] += 1
        with self._working(ledger.runs[context.run_id]), self._apart(process, id):
            if name == "deadly" or (key and self._world.stormy and self._rng.random() < 0.08):
                await _kill(process)
            await self.take_time()
        if self._rng.random() < 0.1:
            raise OSError("the tool broke")
        self.returned[id] = f"done {self.serial()}"
        return self.returned[id]

    async def step(self, transcript, host):
        rng, summarising = self._rng, not host.tools
        with self.stepping(None if summarising else transcript.messages) as run:
            if self.fuel and rng.random() < 0.002:
                self._poisoned.add(run)
            if run in self._poisoned:
                await _kill(_stepping.get().deps)
            await self.take_time()
        if fault := self._fault():
            return fault
        name, usage = f"reply {self.serial()}", self.usage()
        if summarising or not self.fuel or rng.random() < (0.5 if run.untold else 0.25):
            return Reply((Text(name + " and so on" * rng.choice([0, 0, 5, 200])),), usage, name)
        self.fuel -= 1
        calls = self.calls(run, rng.choice([1, 1, 2, 3, 4]))
        return Reply(calls, usage, name, "refusal" if rng.random() < 0.02 else "done")

    @contextmanager
    def stepping(self, messages):
        """Around a request, which it checks. Yields the run that makes it."""
        run = self._world.ledger.runs[_stepping.get().run_id]
        with self._world.checking():
            self._check_request(run, messages)
        with self._working(run):
            yield run

    def usage(self):
        tokens = self._rng.randint(1, 999)
        return Usage(tokens, self._rng.randint(1, 99), requests=1, cost=Decimal(tokens) / 10**6)

    async def take_time(self):
        rng, clock = self._rng, self._world.clock
        if rng.random() < self._slowness:
            await sleep_until(clock, clock.now() + rng.choice([20, 200, 1000]))
        await asyncio.sleep(rng.uniform(0, 0.02))

    def _fault(self):
        rng, now = self._rng, self._world.clock.now()
        if self.fuel and rng.random() < 0.015:
            self._down_until = now + rng.choice([3, 15, 200, 900])
        if now < self._down_until:
            code = rng.choice(["model_unavailable", "model_rate_limited"])
            after = rng.choice([None, None, 5, 86400])
            return Fault(code, "It is down.", retryable=True, retry_after=after)
        if self.fuel and rng.random() < 0.08:
            code = rng.choice(["provider_error", "provider_error", OVERFLOW, REJECTED])
            return Fault(code, "It broke.", self.usage(), retryable=rng.random() < 0.6)
        return None

    def _check_request(self, run, messages):
        if run.ended:  # Another process has stopped it, and this one is about to learn that.
            return
        require(not run.over_budget, "limits hold", f"{run} called its model past the budget")
        require(not run.parked_until, "outages are waited out", f"{run} asked while parked")
        for steer in run.steers.values():
            late = steer.delivery == "next_boundary" and steer.cursor < run.boundary
            require(not late, "a steer is delivered once", f"{run} went on without {steer}")
        if messages is not None:
            check_pairing(messages, in_order=not run.thread.stateful)
            read, due = Counter(m.text for m in messages), Counter(run.thread.texts.values())
            detail = f"{run} missed {due - read}, and read {read - due}"
            if run.refused:  # It may be trying what to leave out.
                read, due = read - Counter({REMOVED.text: len(messages)}), due & read
                due.pop(REMOVED.text, None)
            require(read == due, "a thread remembers", detail)

    @contextmanager
    def _working(self, run):
        with self._world.checking():
            stopped = run.turn in self._world.stopped
            require(not stopped, "interrupts", f"{run} began a call after the interrupt")
        self.in_flight[run] += 1
        try:
            yield
        finally:
            self.in_flight[run] -= 1

    @contextmanager
    def _apart(self, process, call_id):
        if call_id not in self._world.ledger.isolated:
            yield
            return
        with self._world.checking():
            other = self._alone.setdefault(process, call_id)
            require(other == call_id, "crash loops end", f"{call_id} ran beside {other}")
        try:
            yield
        finally:
            self._alone.pop(process, None)


async def _kill(process):
    process.crash()
    await asyncio.Future()
