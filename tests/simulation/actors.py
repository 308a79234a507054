"""The experts' side: a runtime that replies at random, and tools that note when they run."""

import asyncio
import json
from collections import Counter
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal
from functools import cache
from itertools import count
from unittest.mock import patch

from retinue import Expert, ExternalTool, Text, ToolCall, ToolContext, Usage, tool
from retinue.core.context.notes import REMOVED
from retinue.core.step import OVERFLOW, REJECTED, Fault, Reply, Traits
from retinue.engine.clock import sleep_until
from retinue.tools import function
from tests.simulation.audit import check_pairing
from tests.simulation.books import require

MOVES = {
    "spawn_expert": 9,
    "continue_expert": 6,
    "wait_experts": 5,
    "steer_expert": 4,
    "interrupt_expert": 2,
    "list_agents": 2,
    "plain": 2,
    "repeatable": 1,
    "gated": 3,
    "gated_briefly": 1,
    "outside": 1,
    "malformed": 1,
}
MALFORMED = [
    ("spawn_expert", '{"expertId": "a", "task": '),
    ("spawn_expert", '{"expertId": "a", "task": " "}'),
    ("continue_expert", '{"agentId": "lane_1", "task": "x"}'),
    ("wait_experts", '{"invocationIds": []}'),
    ("steer_expert", '{"invocationId": "run_1", "instruction": "x"}'),
    ("list_agents", '{"limit": 101}'),
    ("no_such_tool", "{}"),
]


async def _act(context: ToolContext) -> str:
    """Have an effect."""
    return await context.deps.run_tool(context)


_stepping = ContextVar("the run whose step this is")


async def _instructions(context):
    _stepping.set(context.run_id)
    return "Do something."


TOOLS = [
    tool(name="plain")(_act),
    tool(name="repeatable", idempotent=True, timeout=900)(_act),
    tool(name="gated", approval=True)(_act),
    tool(name="gated_briefly", approval=True, approval_timeout=300)(_act),
    ExternalTool("outside", "Ask the application.", {"type": "object"}),
]

_function_tool = cache(function.FunctionTool)


def schemas_built_once():
    """Describing the same four functions to each expert would take a third of the time."""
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
        self.in_flight = Counter()  # model and tool calls, by run
        self._weights = [weight * self._rng.choice([0.2, 1, 1, 3]) for weight in MOVES.values()]
        self._slowness = self._rng.choice([0, 0.1, 0.3])
        self._executed = set()
        self._serial = count(1)

    def expert(self, id, tools):
        runtime = RandomRuntime(self, steerable=self._rng.random() < 0.8)
        return Expert(
            id,
            runtime=runtime,
            instructions=_instructions,
            tools=[*TOOLS, *tools],
            context_window=self._rng.choice([None, 1600, 2400]),
        )

    async def run_tool(self, context):
        ledger, id = self._world.ledger, context.call_id
        with self._world.checking():
            name = ledger.calls[id].name
            allowed = id in ledger.approved or not name.startswith("gated")
            require(allowed, "effects are bracketed", f"{id} ran without its approval")
            once = id not in self._executed or name == "repeatable"
            require(once, "effects are bracketed", f"{id} ran twice")
        self._executed.add(id)
        with self._working(ledger.runs[context.run_id]):
            await self._take_time()
        if self._rng.random() < 0.1:
            raise OSError("the tool broke")
        return "done"

    async def step(self, transcript, host):
        rng, run = self._rng, self._world.ledger.runs[_stepping.get()]
        summarising = not host.tools
        with self._world.checking():
            self._check_request(run, None if summarising else transcript.messages)
        with self._working(run):
            await self._take_time()
        tokens = rng.randint(1, 999)
        usage = Usage(tokens, rng.randint(1, 99), requests=1, cost=Decimal(tokens) / 10**6)
        if self.fuel and rng.random() < 0.08:
            code = rng.choice(["provider_error", "provider_error", OVERFLOW, REJECTED])
            return Fault(code, "It broke.", usage, retryable=rng.random() < 0.6)
        serial = f"reply {next(self._serial)}"
        if summarising or not self.fuel or rng.random() < (0.5 if run.untold else 0.25):
            return Reply((Text(serial + " and so on" * rng.choice([0, 0, 5, 200])),), usage, serial)
        self.fuel -= 1
        moves = rng.choices(list(MOVES), self._weights, k=rng.choice([1, 1, 2, 3, 4]))
        calls = tuple(self._call(run, move) for move in moves)
        return Reply(calls, usage, serial, "refusal" if rng.random() < 0.02 else "done")

    def _check_request(self, run, messages):
        if run.ended:  # Another process has stopped it, and this one is about to learn that.
            return
        require(not run.over_budget, "limits hold", f"{run} called its model past the budget")
        for steer in run.steers.values():
            late = steer.delivery == "next_boundary" and steer.cursor < run.boundary
            require(not late, "a steer is delivered once", f"{run} went on without {steer}")
        if messages is not None:
            check_pairing(messages)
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

    async def _take_time(self):
        rng, clock = self._rng, self._world.clock
        if rng.random() < self._slowness:
            await sleep_until(clock, clock.now() + rng.choice([20, 200, 1000]))
        await asyncio.sleep(rng.uniform(0, 0.02))

    def _call(self, run, move):
        rights = self._world.ledger.rights[run.thread.expert]
        if move == "malformed":
            return ToolCall("", *self._rng.choice(MALFORMED))
        too_soon = move == "wait_experts" or not run.parent
        if too_soon and rights.spawn and not run.children and self._rng.random() < 0.7:
            move = "spawn_expert"
        return ToolCall("", move, json.dumps(self._arguments(run, rights, move)))

    def _arguments(self, run, rights, move):
        rng, ledger, pick = self._rng, self._world.ledger, self._pick
        text = f"text {next(self._serial)}"
        others = [other for other in ledger.unfinished() if other.parent and other is not run]
        target = pick([other.id for other in others], ledger.runs)
        match move:
            case "spawn_expert":
                return {"expertId": pick(rights.spawn, ledger.rights), "task": text}
            case "continue_expert":
                members = [id for id, thread in ledger.threads.items() if thread.owner]
                busy = [other.thread.id for other in others]
                above = [other.thread.id for other in run.ancestors()[:-1]]
                thread = pick(rng.choice([members, busy, above or busy]), ledger.threads)
                return {"contextId": thread, "task": text}
            case "wait_experts":
                own = [child.id for child in run.untold or run.children]
                return {
                    "invocationIds": [pick(own, ledger.runs) for _ in range(rng.randint(1, 3))],
                    "returnWhen": rng.choice(["all", "any"]),
                    "timeoutMs": rng.choice([30_000, 600_000, 3_600_000] * 5 + [29_999]),
                }
            case "steer_expert":
                delivery = rng.choice(["next_boundary", "after_current"])
                return {"invocationId": target, "instruction": text, "delivery": delivery}
            case "interrupt_expert":
                return {"invocationId": target}
            case "list_agents":
                filters = {
                    "expertId": pick(rights.sees, ledger.rights),
                    "status": rng.choice(["running", "waiting", "queued", "idle", "resumable"]),
                    "cursor": pick([], ledger.threads),
                    "limit": rng.randint(1, 3),
                }
                return {name: value for name, value in filters.items() if rng.random() < 0.25}
        return {}

    def _pick(self, likely, possible):
        """Mostly a sensible id, sometimes any id, and now and then one that does not exist."""
        if likely and self._rng.random() < 0.85:
            return self._rng.choice(likely)
        return self._rng.choice([*possible, "nonsense"])
