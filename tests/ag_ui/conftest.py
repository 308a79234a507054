import functools

import pytest

from tests.ag_ui.front_end import SCRIPT, Page, start_node
from tests.support.provider import Provider
from tests.support.server import MODEL, ServerProcess

EXPERTS = "tests.ag_ui.experts:EXPERTS"


@pytest.fixture(scope="session")
def node():
    with start_node(SCRIPT) as process:
        yield process
        process.kill()


@pytest.fixture(scope="session")
def running(tmp_path_factory):
    """It pings often, so that the client meets pings."""
    folder = tmp_path_factory.mktemp("ag-ui")
    settings = {"model": MODEL, "ping_interval": 0.02, "requests_per_minute": 10**6}
    with (
        Provider() as provider,
        ServerProcess(str(folder / "retinue.db"), provider, folder, EXPERTS, **settings) as server,
    ):
        server.key = server.new_key()
        yield server


@pytest.fixture
def server(running):
    provider, logged = running.provider, running.log.stat().st_size
    provider.reset()
    yield running
    provider.release()
    assert "Traceback" not in running.log.read_bytes()[logged:].decode()
    assert provider.refusals == []


@pytest.fixture
def model(server):
    return server.provider


@pytest.fixture
def http(server):
    """Of a tenant of its own."""
    with server.http(server.new_key()) as http:
        yield http


@pytest.fixture
def api(server):
    """Of the pages' tenant."""
    with server.http(server.key) as http:
        yield http


@pytest.fixture
def new_page(node, server):
    return functools.partial(Page, node, server, server.key)


@pytest.fixture
def page(new_page):
    return new_page()
