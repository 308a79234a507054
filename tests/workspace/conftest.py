import pytest

from retinue import App
from tests.support.programs import require


@pytest.fixture
async def app(database):
    async with App(database) as app:
        yield app


@pytest.fixture
def sandbox():
    require("bwrap")
