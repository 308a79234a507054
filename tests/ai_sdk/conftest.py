import functools

import pytest

from tests.ag_ui.conftest import EXPERTS, api, http, model, server  # noqa: F401
from tests.ai_sdk.chat import Chat, start_node
from tests.ai_sdk.website import website
from tests.support.provider import Provider
from tests.support.server import MODEL, ServerProcess


@pytest.fixture(scope="session")
def node():
    with start_node() as process:
        yield process
        process.kill()


@pytest.fixture(scope="session")
def allowed(tmp_path_factory):
    """The one origin whose pages the server lets call."""
    with website(tmp_path_factory.mktemp("pages")) as origin:
        yield origin


@pytest.fixture(scope="session")
def running(tmp_path_factory, allowed):
    """It pings often, so that the client meets pings. A test that kills it starts it again."""
    folder, arguments = tmp_path_factory.mktemp("ai-sdk"), ["--cors-origin", f"{allowed.upper()}/"]
    database = str(folder / "retinue.db")
    settings = {"model": MODEL, "ping_interval": 0.02, "requests_per_minute": 10**6}
    with (
        Provider() as provider,
        ServerProcess(database, provider, folder, EXPERTS, *arguments, **settings) as process,
    ):
        process.key = process.new_key()
        yield process


@pytest.fixture
def new_chat(node, server):  # noqa: F811
    return functools.partial(Chat, node, server, server.key)


@pytest.fixture
def chat(new_chat):
    return new_chat()
