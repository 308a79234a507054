"""One chaos run: 2 servers and 3 workers that share no folder, and customers who keep ordering."""

import asyncio
import os
import random
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass
from math import inf
from unittest.mock import patch

from retinue import App, StorageError
from retinue.app.edge import host_of, wiring_of
from retinue.core import facts as f
from retinue.store.snapshots.working_copy import WorkingCopy
from tests.cluster.chaos.checker import IDEMPOTENT, Evidence, Stocktakes
from tests.cluster.chaos.faults import Saboteur
from tests.cluster.chaos.shop import stocktake
from tests.cluster.customer import SERVER_SETTINGS, Customer, ends_turn
from tests.cluster.processes import Process
from tests.cluster.proxy import Proxy
from tests.cluster.waiting import until
from tests.support.receiver import SECRET, Receiver
from tests.support.s3 import SECRET_KEY

TEAM = "tests.cluster.chaos.shop:EXPERTS"
HEARTBEAT_TIMEOUT = 3
SETTLING_TIMEOUT = 240


@dataclass(frozen=True)
class Plan:
    """Times are in seconds. `gap` is the mean between faults, and `pause` between orders."""

    sessions: int
    faults: int
    gap: float
    pause: float
    outage: float
    seed: int
    minutes: float = inf  # after which no more faults are dealt
    quick: int = 1
    every: int = 5  # between a schedule's instants


@dataclass(frozen=True)
class Outcome:
    sessions: list[Evidence]
    stocktakes: Stocktakes
    faults: Counter
    figures: dict[str, int]


async def run(plan, postgres, s3, folder):
    """The seed fixes the order of the faults, and not what each one happens to hit."""
    url, ledger, bucket = postgres.url(postgres.create()), folder / "ledger", s3.new_url()
    async with AsyncExitStack() as running:
        standby = running.enter_context(postgres.standby(synchronous=True))
        proxy, storage = (running.enter_context(Proxy(each)) for each in (url, f"{s3.endpoint}/"))
        receiver = running.enter_context(Receiver())
        running.enter_context(patch.dict(os.environ, s3.env_for(storage.url.rstrip("/"))))
        app = App(
            proxy.url, drive=False, storage=bucket, folder=folder / "checker", on_restart="continue"
        )
        await running.enter_async_context(app)
        servers, workers = _fleet(proxy.url, bucket, folder, ledger)
        fleet = [*servers, *workers]
        async with asyncio.TaskGroup() as starting:
            for process in fleet:
                starting.create_task(running.enter_async_context(process))
        customers = [
            await running.enter_async_context(Customer(servers)) for _ in range(plan.sessions)
        ]
        webhook = {"url": receiver.url, "secret": SECRET, "types": ["run.ended"]}
        await customers[0].request("POST", "/v1/retinue/webhooks", json=webhook)
        cron = f"*/{plan.every} * * * * *"
        await app.schedules.set("stocktake", stocktake, "shelf", cron=cron, overlap=True)
        dice = random.Random(plan.seed)
        saboteur = Saboteur(fleet, proxy, (postgres, standby), storage, HEARTBEAT_TIMEOUT, dice)
        collected = Counter()
        async with asyncio.TaskGroup() as tasks:
            collecting = tasks.create_task(_collect(app, collected))
            await _trade(plan, customers, saboteur)
            await _settle(app)
            collecting.cancel()
        assert all(process.alive for process in fleet), "A process ended by itself."
        sessions, stocktakes, left = await _examine(app, customers, ledger, receiver)
    figures = {
        "scheduled flows": len(stocktakes.sessions),
        **_figures(sessions, customers),
        "webhooks received": len(receiver.posts),
        **collected,
        **left,
    }
    return Outcome(sessions, stocktakes, saboteur.done, figures)


def _fleet(url, bucket, folder, ledger):
    shared = {
        "storage": bucket,
        "secret_key": SECRET_KEY,
        "heartbeat_timeout": HEARTBEAT_TIMEOUT,
        "allow_addresses": '["127.0.0.1"]',
    }

    def process(name, *command, **settings):
        own = {"log": folder / f"{name}.log", "folder": folder / name}
        return Process(*command, TEAM, "--db", url, **own, **shared, **settings)

    servers = [
        process(f"server-{n}", "serve", "--no-drive", "--port", 0, **SERVER_SETTINGS)
        for n in range(2)
    ]
    return servers, [process(f"worker-{n}", "worker", ledger=ledger) for n in range(3)]


async def _collect(app, collected):
    while True:
        with suppress(StorageError):
            collected["objects collected"] += (await host_of(app).collect_garbage()).objects
            collected["collections"] += 1
        await asyncio.sleep(1 + collected["collections"] / 50)  # They take longer as it fills.


async def _settle(app):
    sql = """SELECT 1 FROM sessions WHERE phase = 'running' UNION ALL SELECT 1 FROM deliveries
        UNION ALL SELECT 1 FROM records WHERE kind = 'schedule_run' AND expires_at IS NOT NULL"""

    async def is_quiet():
        with suppress(StorageError):
            await app.schedules.pause("stocktake")
            await app.listeners.resend((await app.listeners.list())[0].name)
            return not await wiring_of(app).store.db.read(sql)

    await until(is_quiet, SETTLING_TIMEOUT)


async def _examine(app, customers, ledger, receiver):
    store, entries, posted = wiring_of(app).store, _entries(ledger), defaultdict(set)
    for _, payload in receiver.posts:
        posted[payload["data"]["session_id"]].add(payload["data"]["cursor"])
    sessions = [
        await _evidence(store, each.session_id, entries, posted, each) for each in customers
    ]
    flows = await store.db.read("SELECT id FROM sessions WHERE route = 'stocktake'")
    stocktakes = Stocktakes(
        await app.schedules.list_runs("stocktake", limit=1000),
        [await _evidence(store, id, entries, posted) for (id,) in flows],
    )
    [(jobs,)] = await store.db.read("SELECT count(*) FROM pgqueuer")
    [(stored,)] = await store.db.read("SELECT count(*) FROM sessions")
    return sessions, stocktakes, {"sessions": stored - len(flows), "jobs left": jobs}


async def _trade(plan, customers, saboteur):
    closing = asyncio.Event()
    async with asyncio.timeout(None) as deadline, asyncio.TaskGroup() as tasks:
        for customer in customers:
            tasks.create_task(_shop(customer, plan.pause, closing))
        await saboteur.wreak(plan.faults, plan.gap, plan.outage, plan.minutes, plan.quick)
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


async def _evidence(store, id, entries, posted, customer=None):
    facts = [fact async for fact in store.facts.scan(id)]
    _, stored = await store.load(id)
    copy = WorkingCopy(store.storage, id, store.folder / "restored" / id)
    await copy.restore(stored.snapshot)
    root = copy.folder / "workspace"
    paths = [*root.glob("order-*"), *root.glob("outputs/*")]
    files = {str(path.relative_to(root)): path.read_text().split() for path in paths}
    acknowledged, seen = (customer.acknowledged, customer.seen) if customer else ([], [])
    listed = await customer.listed() if customer else []
    return Evidence(acknowledged, seen, entries[id], listed, facts, stored, files, posted[id])


def _figures(sessions, customers):
    results = [fact.result for each in sessions for fact in each.of(f.CallFinished)]
    entries = [entry for each in sessions for entry in each.ledger]
    again = [entry for entry in entries if entry[1] in IDEMPOTENT]
    return {
        "prompts acknowledged": sum(len(each.acknowledged) for each in sessions),
        "facts": sum(len(each.facts) for each in sessions),
        "events seen by clients": sum(len(each.seen) for each in sessions),
        "effects that are not idempotent": len(entries) - len(again),
        "snapshots": sum(len(each.of(f.WorkspaceSaved)) for each in sessions),
        "runs recovered": sum(len(each.of(f.RunRecovered)) for each in sessions),
        "calls recorded as indeterminate": sum(r.outcome == "indeterminate" for r in results),
        "idempotent calls run again": len(again) - len(set(again)),
        "requests retried": sum(each.retries for each in customers),
        "streams reconnected": sum(each.reconnections for each in customers),
    }
