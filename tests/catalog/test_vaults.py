import asyncio
import os
import time

import msgspec
import pytest

from retinue import App, Expert, MCPServer
from retinue.app.edge import wiring_of
from retinue.catalog.catalog import Catalog
from retinue.catalog.oauth import Renewal, SignIn, Tokens, with_new_secrets
from retinue.core.errors import NotFound, Refused
from retinue.store.sessions import DEFAULT_TENANT
from retinue.testing import ScriptedModel
from retinue.tools.mcp.probe import probe
from retinue.workspace.addresses import AddressGuard
from tests.mcp.conftest import Http
from tests.support.oauth import TokenEndpoint

URL = "https://mcp.example/mcp"
LOOPBACK = AddressGuard(["127.0.0.1"])


@pytest.fixture
async def app(database):
    async with App(database, allow_addresses=["127.0.0.1"]) as app:
        yield app


@pytest.fixture
def catalog(app):
    return Catalog(wiring_of(app).store, DEFAULT_TENANT)


@pytest.fixture
def endpoint():
    with TokenEndpoint() as endpoint:
        yield endpoint


async def expiring(catalog, endpoint, left=-1):
    renewal = Renewal(token_endpoint=endpoint.url, client_id="me", method="none")
    credential = await catalog.credentials.add(
        "mcp",
        "access-old",
        companions={"refresh_token": endpoint.refresh_token},
        expires_at=time.time() + left,
        details=msgspec.to_builtins(SignIn(type="mcp_oauth", url=URL, renewal=renewal)),
    )
    return credential.id


async def test_the_first_vault_that_has_a_credential_gives_it_until_it_is_gone(catalog):
    async def stocked():
        id = (await vaults.create("Mine", {})).id
        options = {"handle": await vaults.vacancy(id, URL), "companions": {"refresh_token": "r"}}
        return id, (await catalog.credentials.add("", "s", parent=id, **options)).id

    async def secrets():
        return len(await catalog.scope.db.read("SELECT id FROM secrets"))

    vaults, asked = catalog.vaults, "https://MCP.example:443/mcp/"
    (a, first), (b, second) = await stocked(), await stocked()
    assert await vaults.credentials_for([a, b], [asked, f"{URL}/other"]) == {asked: first}
    await vaults.archive(a)
    assert (await vaults.credentials_for([a, b], [URL]), await secrets()) == ({URL: second}, 2)
    await vaults.delete(b)
    assert (await vaults.credentials_for([a, b], [URL]), await secrets()) == ({}, 0)
    with pytest.raises(Refused, match="archived"):
        await vaults.check([a])
    with pytest.raises(NotFound):
        await vaults.check([b])


async def test_a_refresh_token_is_spent_once_however_many_need_it(catalog, endpoint):
    id = await expiring(catalog, endpoint)
    tokens = await asyncio.gather(*(Tokens(catalog, LOOPBACK.client).current(id) for _ in range(8)))
    assert (set(tokens), len(endpoint.requests)) == ({"access-good"}, 1)
    assert await catalog.credentials.companions(id) == {"refresh_token": "refresh-2"}


async def test_a_cancelled_renewal_still_keeps_the_new_refresh_token(catalog, endpoint):
    id = await expiring(catalog, endpoint)
    endpoint.open.clear()
    asking = asyncio.create_task(Tokens(catalog, LOOPBACK.client).current(id))
    assert await asyncio.to_thread(endpoint.asked.wait, 60)
    asking.cancel()
    endpoint.open.set()
    with pytest.raises(asyncio.CancelledError):
        await asking
    assert await catalog.credentials.companions(id) == {"refresh_token": "refresh-2"}


async def test_a_renewal_does_not_overwrite_a_token_that_was_set_meanwhile(catalog, endpoint):
    id = await expiring(catalog, endpoint, left=29)
    endpoint.open.clear()
    asking = asyncio.create_task(Tokens(catalog, LOOPBACK.client).current(id))
    assert await asyncio.to_thread(endpoint.asked.wait, 60)
    await catalog.credentials.change(id, {"": "access-set"}, edit=with_new_secrets)
    endpoint.open.set()
    assert await asking == "access-set"


async def test_a_token_that_cannot_be_renewed_serves_until_it_expires(catalog, endpoint):
    endpoint.reply, tokens = (503, ""), Tokens(catalog, LOOPBACK.client)
    assert await tokens.current(await expiring(catalog, endpoint, left=29)) == "access-old"
    assert len(endpoint.requests) == 1
    with pytest.raises(Refused, match="gave no new token"):
        await tokens.current(await expiring(catalog, endpoint))


@pytest.mark.sqlite
async def test_no_secret_goes_to_an_address_that_the_operator_has_not_allowed(catalog, endpoint):
    guard = AddressGuard()
    with pytest.raises(Refused, match="could not be reached"):
        await Tokens(catalog, guard.client).current(await expiring(catalog, endpoint))
    assert (await probe(endpoint.url, "s", guard, catalog.scope.limits)).rejection is None
    assert endpoint.requests == []


@pytest.mark.sqlite
async def test_a_session_reaches_its_server_with_a_renewed_token(app, catalog, endpoint):
    server = Http({**os.environ, "TOKEN": "access-good"})
    try:
        tool = MCPServer("t", url=server.url, credential=await expiring(catalog, endpoint))
        model = ScriptedModel(lambda request: " ".join(request.tools))
        assert "mcp__t__weather" in await app.run(Expert("a", model=model, tools=[tool]), "Go.")
    finally:
        server.stop()
