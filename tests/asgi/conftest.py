import pytest
from fastapi import FastAPI

from retinue import App
from retinue.asgi import Access, router
from tests.asgi.site import clerk, porter, serving


@pytest.fixture
async def app(database):
    async with App(database, experts=[clerk, porter]) as app:
        yield app


@pytest.fixture
def users():
    """What `authorize` says of each name in the header `user`."""
    return {"ann": Access("ann"), "bob": Access("bob"), "boss": Access("boss", admin=True)}


@pytest.fixture
async def client(app, users, monkeypatch):
    monkeypatch.setenv("RETINUE_PING_INTERVAL", "0.01")

    async def authorize(request):
        return users.get(request.headers.get("user"))

    api = FastAPI()
    api.mount("/ai", router(app, authorize=authorize))
    async with serving(api, "/ai") as client:
        yield client


@pytest.fixture
def ann(client):
    return client(user="ann")


@pytest.fixture
def bob(client):
    return client(user="bob")
