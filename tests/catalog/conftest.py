import pytest

from retinue import App
from retinue.app.edge import wiring_of
from retinue.catalog.catalog import Catalog


@pytest.fixture
async def app(database):
    async with App(database) as app:
        yield app


@pytest.fixture
def catalog(app):
    """What the server builds on."""
    return Catalog(wiring_of(app).store, "default")
