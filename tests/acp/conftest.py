import sys
from pathlib import Path

import pytest

from retinue import ACP, App, Expert

HARNESS = [sys.executable, "-I", "-S", Path(__file__).with_name("harness.py")]


@pytest.fixture
def harness():
    """Outside the sandbox, unless asked, so that the ids of its processes mean something here."""

    def harness(env=None, sandboxed=False, readable=(), **options):
        runtime = ACP(HARNESS, env=env, sandboxed=sandboxed, readable=readable)
        return Expert("coder", runtime=runtime, **options)

    return harness


@pytest.fixture
async def app(database):
    async with App(database) as app:
        yield app
