"""One server for all the tests, a browser for each module, and a fresh tenant for each test."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.console.user import User
from tests.support.browser import chromium
from tests.support.programs import require
from tests.support.provider import Provider
from tests.support.server import MODEL, ServerProcess

EXPERTS = "tests.console.experts:EXPERTS"
SETTINGS = {"model": MODEL, "allow_addresses": '["127.0.0.1"]', "requests_per_minute": 10**6}


@pytest.fixture(scope="session")
def console_server(tmp_path_factory):
    """`first_printed` is what its first start printed."""
    folder = tmp_path_factory.mktemp("console")
    with (
        Provider() as provider,
        ServerProcess(str(folder / "retinue.db"), provider, folder, EXPERTS, **SETTINGS) as server,
    ):
        server.first_printed = server.printed
        yield server


@pytest.fixture
def server(console_server):
    provider = console_server.provider
    provider.reset()
    provider.script(lambda request: "A plain answer.")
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


@pytest.fixture(scope="module")
def endpoint():
    """For webhooks. It answers with its `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(site.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.status, site.url = 503, f"http://127.0.0.1:{site.server_port}/"
        site.secret = base64.b64encode(bytes(32)).decode()
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()
