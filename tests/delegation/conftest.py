import pytest

from tests.delegation.stage import Stage


@pytest.fixture
async def stage(database):
    stage = Stage(database)
    yield stage
    if stage.app is not None:
        await stage.app.aclose()
