import pytest

from tests.agent_protocols.support import FILE
from tests.support.provider import Provider
from tests.support.server import MODEL, ServerProcess

KEY = "the-operators-own-key"


@pytest.fixture(scope="session")
def running(tmp_path_factory):
    """Its key is of the tenant that the library sees. A test that kills it starts it again."""
    folder = tmp_path_factory.mktemp("agent-protocols")
    settings = {"model": MODEL, "api_key": KEY, "allow_addresses": '["127.0.0.1"]'}
    settings["heartbeat_timeout"] = 2  # for which a killed server keeps the posting of pushes
    database = str(folder / "retinue.db")
    with (
        Provider() as provider,
        ServerProcess(database, provider, folder, f"{FILE}:EXPERTS", **settings) as server,
    ):
        server.key = KEY
        yield server


@pytest.fixture
def server(running):
    provider, logged = running.provider, running.log.stat().st_size
    provider.reset()
    yield running
    provider.release()
    running.logged = running.log.read_bytes()[logged:].decode()
    print(running.logged)
    assert provider.refusals == []


@pytest.fixture
def model(server):
    return server.provider
