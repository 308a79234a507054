"""What a server does and keeps when nobody asks, from a server in this process."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import httpx2
import pytest

from retinue import App
from retinue.app.edge import host_of, wiring_of
from retinue.catalog.keys import Key
from retinue.protocols.managed import background
from retinue.protocols.managed.dreams import start as dreams
from retinue.protocols.routes import ROUTERS
from retinue.server.context import Server
from retinue.server.declared import Declared
from retinue.server.factory import create_api
from retinue.server.settings import Settings
from retinue.service.tenancy import Tenancy
from retinue.store import rates
from retinue.testing import ManualClock
from tests.support.server import MODEL


@asynccontextmanager
async def serving(database, **options):
    async with App(database, drive=False, **options) as app:
        server = Server(host_of(app), Settings(api_key="key"), Declared())
        transport, key = httpx2.ASGITransport(create_api(server, ROUTERS)), {"x-api-key": "key"}
        async with httpx2.AsyncClient(transport=transport, base_url="http://x", headers=key) as web:
            yield app, server, web


async def made(web, path, /, **fields):
    return (await web.post(f"/v1/{path}", json=fields)).raise_for_status().json()["id"]


async def listed(web, path):
    return (await web.get(f"/v1/{path}")).raise_for_status().json()["data"]


async def dream_fields(web):
    store = await made(web, "memory_stores", name="notes")
    await made(web, f"memory_stores/{store}/memories", path="/home.md", content="Rome")
    past = await made(web, "sessions", agent=await made(web, "agents", name="Helper", model=MODEL))
    inputs = [
        {"type": "memory_store", "memory_store_id": store},
        {"type": "sessions", "session_ids": [past]},
    ]
    return {"inputs": inputs, "model": MODEL}


@pytest.mark.sqlite
async def test_a_server_seldom_looks_for_deployments_and_deleted_files(database, monkeypatch):
    async with serving(database, clock=(clock := ManualClock())) as (app, server, _):
        db, looks = wiring_of(app).store.db, []
        read = db.read

        async def counted(sql, *parameters):
            if "kind = 'file'" in sql or "deployment" in str(parameters):
                looks.append(sql)
                return []
            return await read(sql, *parameters)

        monkeypatch.setattr(db, "read", counted)
        background.start(server)
        for _ in range(60):
            for _ in range(20):
                await asyncio.sleep(0)
            clock.advance(1)
        assert 0 < len(looks) <= 8


@pytest.mark.sqlite
async def test_quotas_forget_users_who_have_gone(database, monkeypatch):
    now = [0]
    monkeypatch.setattr(rates, "time", SimpleNamespace(monotonic=lambda: now[0]))
    async with serving(database) as (app, server, _):
        for now[0] in range(100):
            await server.quotas.count_request(key := Key(f"user-{now[0]}", "default"))
            with server.quotas.open_stream(key):
                assert server.quotas.streams.total() == 1
        assert len(server.quotas.streams) == 0
        assert len(wiring_of(app).store.db.rates._paid_until) == 1


@pytest.mark.parametrize("has_committed", [False, True])
async def test_a_dream_that_stops_halfway_shows_whole_or_not_at_all(
    database, monkeypatch, has_committed
):
    """A request that hangs has stored what one that was killed there would have."""
    begin, hanging = Tenancy.begin, asyncio.Event()

    async def hang(*arguments):
        if has_committed:
            await begin(*arguments)
        hanging.set()
        await asyncio.Future()

    async with serving(database) as (app, _, web):
        fields = await dream_fields(web)
        with monkeypatch.context() as patch:
            patch.setattr(Tenancy, "begin", hang)
            patch.setattr(dreams, "COPY_SECONDS", -1, raising=False)
            stopped = asyncio.create_task(made(web, "dreams", **fields))
            await hanging.wait()
        kinds = "dreams", "sessions", "memory_stores"
        counts = [len(await listed(web, kind)) for kind in kinds]
        assert counts == ([1, 2, 2] if has_committed else [0, 1, 1])

        await made(web, "dreams", **fields)
        assert len(await app.memories.list()) == 2 + has_committed
        stopped.cancel()
        await asyncio.wait([stopped])


async def test_of_two_dreams_that_race_for_a_store_one_is_told_to_try_again(database, monkeypatch):
    begin, both = Tenancy.begin, asyncio.Barrier(2)

    async def together(*arguments):
        await both.wait()
        return await begin(*arguments)

    async with serving(database) as (_, _, web):
        fields = await dream_fields(web)
        fields["output_behavior"] = fields["inputs"][0] | {"type": "update_existing"}
        monkeypatch.setattr(Tenancy, "begin", together)
        responses = await asyncio.gather(*(web.post("/v1/dreams", json=fields) for _ in range(2)))
        won, lost = sorted(responses, key=lambda response: response.status_code)
        assert (won.status_code, lost.status_code) == (200, 409)
        assert lost.headers["x-should-retry"] == "true"
        assert len(await listed(web, "sessions")) == 2


@pytest.mark.sqlite
async def test_a_session_that_is_deleted_while_it_is_being_listed_is_left_out(
    database, monkeypatch
):
    list_sessions = Tenancy.list_sessions

    async def then_delete(tenancy, *arguments):
        found = await list_sessions(tenancy, *arguments)
        await tenancy.delete(gone)
        return found

    async with serving(database) as (_, _, web):
        agent = await made(web, "agents", name="Helper", model=MODEL)
        gone, kept = [await made(web, "sessions", agent=agent) for _ in range(2)]
        monkeypatch.setattr(Tenancy, "list_sessions", then_delete)
        assert [each["id"] for each in await listed(web, "retinue/sessions")] == [kept]
