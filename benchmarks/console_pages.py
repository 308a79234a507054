"""How long the server takes over each page of the console, with ten times as much stored.

    uv run python -m benchmarks.console_pages [--sessions 20000] [--no-index]

The larger database has that many sessions, 2,000 open tickets and a session of 1,000 turns, and the
smaller a tenth of each. Most sessions are copies of one, made in SQL. The two are asked in turn.
`--no-index` leaves out the pages that would first index every session.
"""

import argparse
import asyncio
import sqlite3
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path
from statistics import median

import httpx2

from benchmarks.console import KEY, scribe
from retinue import App, Expert, tool
from retinue.app.edge import host_of
from retinue.protocols.routes import ROUTERS
from retinue.server.context import Server
from retinue.server.declared import Declared
from retinue.server.factory import create_api
from retinue.server.settings import Settings
from retinue.testing import ScriptedModel, call

TICKETS, TURNS, ROUNDS = 2000, 1000, 15
TABS = "", "/timeline", "/threads", "/usage", "/files", "/manifest", "/events"
PLAIN = [
    *("", "?status=running", "?status=awaiting", "?search=user%3Du-17", "/inbox"),
    *(f"/sessions/long{tab}" for tab in TABS),
    "/sessions/long/turns/{last}/requests",
]
INDEXED = ["?search=question", "?search=needle", "?status=failed", "/charts"]


@tool(approval=True)
def refund(order: int) -> str:
    return "Refunded"


async def fill(database: str, sessions: int, scale: float) -> str:
    """Returns the long session's last turn."""
    clerk = Expert("clerk", model=ScriptedModel(lambda _: call("refund", order=1)), tools=[refund])
    async with App(database) as app:
        rare = await app.create_session(scribe, metadata={"user": "u-17"})
        await (await rare.prompt("A needle")).result()
        long = await app.create_session(scribe, session_id="long")
        for n in range(int(TURNS * scale)):
            await (last := await long.prompt(f"question {n}")).result()
        for id, expert in ("t0000000", clerk), ("s0000000", scribe):
            session = await app.create_session(expert, session_id=id, metadata={"user": "u-1"})
            await (await session.prompt("A question")).settled()
    copy(database, "t0000000", int(TICKETS * scale) - 1)
    copy(database, "s0000000", int((sessions - TICKETS) * scale) - 3)
    return last.id


def copy(database: str, id: str, count: int) -> None:
    with closing(sqlite3.connect(database)) as db, db:
        db.create_function("renamed", 2, lambda x, new: x.replace(id.encode(), new.encode()))
        [(key, last)] = db.execute(
            "SELECT key, (SELECT max(key) FROM sessions) FROM sessions WHERE id = ?", (id,)
        )
        db.execute(f"""CREATE TEMP TABLE copies AS WITH RECURSIVE numbers(n) AS
            (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT {count})
            SELECT {last} + n AS new_key, printf('{id[0]}%07d', n) AS new_id FROM numbers""")
        own = {"key": "new_key", "id": "new_id", "state": "renamed(state, new_id)"}
        rows = {"key": "NULL", "session": "new_key", "body": "renamed(body, new_id)"}
        for table in "sessions", "labels", "facts", "threads", "runs", "tickets":
            changes, owner = (own, "key") if table == "sessions" else (rows, "session")
            names = [name for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(changes.get(name, name) for name in names)
            source = f"(SELECT * FROM {table} WHERE {owner} = {key})"
            db.execute(f"INSERT INTO {table} SELECT {values} FROM copies CROSS JOIN {source}")


async def signed_in(stack: AsyncExitStack, database: str) -> httpx2.AsyncClient:
    app = await stack.enter_async_context(App(database, drive=False))
    server = Server(host_of(app), Settings(api_key=KEY, requests_per_minute=10**6), Declared())
    transport = httpx2.ASGITransport(create_api(server, ROUTERS))
    web = httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1")
    await web.post("/console/sign-in", headers={"x-api-key": KEY})
    stack.push_async_callback(web.aclose)
    return web


async def timed(web: httpx2.AsyncClient, address: str) -> float:
    """Milliseconds until the page is whole."""
    began = time.perf_counter()
    while "catching-up" in (await web.get(address)).raise_for_status().text:
        pass
    return 1000 * (time.perf_counter() - began)


async def measure(folder: str, sessions: int, pages: list[str]) -> None:
    async with AsyncExitStack() as stack:
        sides = []
        for scale in 0.1, 1:
            last = await fill(database := str(Path(folder, f"{scale}.db")), sessions, scale)
            sides.append((await signed_in(stack, database), last))
        print(f"Page | {sessions // 10:,} sessions | {sessions:,} | Ratio | First, of the larger")
        for page in pages:
            first, *rounds = [
                [await timed(web, "/console" + page.format(last=last)) for web, last in sides]
                for _ in range(1 + ROUNDS)
            ]
            small, large = map(median, zip(*rounds, strict=True))
            figures = f"{small:.0f} ms | {large:.0f} ms | {large / small:.2f} | {first[1]:,.0f} ms"
            print(f"/console{page} | {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--sessions", type=int, default=20_000)
    parser.add_argument("--no-index", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(folder, given.sessions, PLAIN + ([] if given.no_index else INDEXED)))


if __name__ == "__main__":
    main()
