"""One chaos run: 2 servers, 3 workers, and customers who keep ordering until the faults end."""

import asyncio
import random
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass

from retinue import App
from retinue.app.edge import wiring_of
from retinue.core import facts as f
from tests.cluster.chaos.checker import IDEMPOTENT, Evidence
from tests.cluster.chaos.faults import Saboteur
from tests.cluster.customer import SERVER_SETTINGS, Customer, ends_turn
from tests.cluster.processes import Process
from tests.cluster.proxy import Proxy

TEAM = "tests.cluster.chaos.shop:SHOP"
HEARTBEAT_TIMEOUT = 3
SETTLING_TIMEOUT = 120


@dataclass(frozen=True)
class Plan:
    """Times are in seconds. `gap` is the mean between faults, and `pause` between orders."""

    sessions: int
    faults: int
    gap: float
    pause: float
    outage: float
    seed: int


@dataclass(frozen=True)
class Outcome:
    sessions: list[Evidence]
    faults: Counter
    figures: dict[str, int]


async def run(plan, postgres, folder):
    """The seed fixes the order of the faults, and not what each one happens to hit."""
    url, ledger = postgres.url(postgres.create()), folder / "ledger"
    async with AsyncExitStack() as running:
        proxy = running.enter_context(Proxy(url))
        servers, workers = _fleet(proxy.url, folder, ledger)
        fleet = [*servers, *workers]
        async with asyncio.TaskGroup() as starting:
            for process in fleet:
                starting.create_task(running.enter_async_context(process))
        customers = [
            await running.enter_async_context(Customer(servers)) for _ in range(plan.sessions)
        ]
        saboteur = Saboteur(fleet, proxy, postgres, HEARTBEAT_TIMEOUT, random.Random(plan.seed))
        await _trade(plan, customers, saboteur)
        assert all(process.alive for process in fleet), "A process ended by itself."
        app = await running.enter_async_context(App(url, drive=False, folder=folder / "shared"))
        store, entries = wiring_of(app).store, _entries(ledger)
        sessions = [await _evidence(store, each, entries[each.session_id]) for each in customers]
        [(jobs,)] = await store.db.read("SELECT count(*) FROM pgqueuer")
        [(stored,)] = await store.db.read("SELECT count(*) FROM sessions")
    figures = {"sessions": stored, **_figures(sessions, customers), "jobs left": jobs}
    return Outcome(sessions, saboteur.done, figures)


def _fleet(url, folder, ledger):
    shared = {"folder": folder / "shared", "heartbeat_timeout": HEARTBEAT_TIMEOUT}

    def process(name, *command, **settings):
        return Process(
            *command, TEAM, "--db", url, log=folder / f"{name}.log", **shared, **settings
        )

    servers = [
        process(f"server-{n}", "serve", "--no-drive", "--port", 0, **SERVER_SETTINGS)
        for n in range(2)
    ]
    return servers, [process(f"worker-{n}", "worker", ledger=ledger) for n in range(3)]


async def _trade(plan, customers, saboteur):
    closing = asyncio.Event()
    async with asyncio.timeout(None) as deadline, asyncio.TaskGroup() as tasks:
        for customer in customers:
            tasks.create_task(_shop(customer, plan.pause, closing))
        await saboteur.wreak(plan.faults, plan.gap, plan.outage)
        closing.set()
        deadline.reschedule(asyncio.get_running_loop().time() + SETTLING_TIMEOUT)


async def _shop(customer, pause, closing):
    await asyncio.sleep(random.uniform(0, pause))
    await customer.begin("shop")
    async with aclosing(customer.stream()) as events:
        while True:
            await customer.prompt(f"order-{len(customer.acknowledged)}")
            while not ends_turn(event := await anext(events)):
                if event.get("evaluated_permission") == "ask":
                    answer = {"tool_use_id": event["id"], "result": "allow"}
                    await customer.send(type="user.tool_confirmation", **answer)
            with suppress(TimeoutError):
                await asyncio.wait_for(closing.wait(), random.uniform(0, 2 * pause))
            if closing.is_set():
                return


def _entries(ledger):
    by_session = defaultdict(list)
    for line in ledger.read_text().splitlines():
        session_id, *entry = line.split()
        by_session[session_id].append(tuple(entry))
    return by_session


async def _evidence(store, customer, ledger):
    facts = [fact async for fact in store.facts.scan(customer.session_id)]
    _, stored = await store.load(customer.session_id)
    listed = await customer.listed()
    return Evidence(customer.acknowledged, customer.seen, ledger, listed, facts, stored)


def _figures(sessions, customers):
    results = [fact.result for each in sessions for fact in each.of(f.CallFinished)]
    entries = [entry for each in sessions for entry in each.ledger]
    again = [entry for entry in entries if entry[1] in IDEMPOTENT]
    return {
        "prompts acknowledged": sum(len(each.acknowledged) for each in sessions),
        "facts": sum(len(each.facts) for each in sessions),
        "events seen by clients": sum(len(each.seen) for each in sessions),
        "effects that are not idempotent": len(entries) - len(again),
        "runs recovered": sum(len(each.of(f.RunRecovered)) for each in sessions),
        "calls recorded as indeterminate": sum(r.outcome == "indeterminate" for r in results),
        "idempotent calls run again": len(again) - len(set(again)),
        "requests retried": sum(each.retries for each in customers),
        "streams reconnected": sum(each.reconnections for each in customers),
    }
