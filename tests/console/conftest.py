"""One server for all the tests, a browser for each module, and a fresh tenant for each test."""

import pytest

from tests.console.user import User
from tests.support.browser import chromium
from tests.support.programs import require
from tests.support.provider import Provider
from tests.support.server import MODEL, ServerProcess

EXPERTS = "tests.console.experts:EXPERTS"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes them all, so that the server starts once."""
    for item in items:
        if "console_server" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("console"))


@pytest.fixture(scope="session")
def console_server(tmp_path_factory):
    """`first_printed` is what its first start printed."""
    folder = tmp_path_factory.mktemp("console")
    with (
        Provider() as provider,
        ServerProcess(str(folder / "retinue.db"), provider, folder, EXPERTS, model=MODEL) as server,
    ):
        server.first_printed = server.printed
        yield server


@pytest.fixture
def server(console_server):
    provider = console_server.provider
    provider.script(lambda request: "A plain answer.")
    provider.requests.clear()
    provider.released.clear()
    logged = console_server.log.stat().st_size
    yield console_server
    assert b"Traceback" not in console_server.log.read_bytes()[logged:]


@pytest.fixture(scope="module")
def browser():
    with chromium(require("chromium")) as browser:
        yield browser


@pytest.fixture
def stranger(browser, server):
    """Has a key, and has not signed in. No script may fail, or break the page's policy."""
    with User(browser, server) as user:
        yield user
    assert user.faults == []


@pytest.fixture
def user(stranger):
    stranger.sign_in()
    return stranger
