"""A real `retinue serve` process, and the official SDK pointed at it.

`server` is one process for each database engine, on a loopback provider of its own. Each test gets
a fresh tenant, so it sees only what it made. A test that must stop a server starts its own, with
`ServerProcess`.
"""

import asyncio
import functools
import os
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.plain_http import PLAIN
from tests.support.provider import MODELS, Provider

MODEL = MODELS["anthropic"]
ROOT = Path(__file__).parents[2]
EXPERTS = "tests.server.experts:EXPERTS"


class ServerProcess:
    """Serves inside `with`. Keywords are settings, such as `body_bytes=1000`."""

    def __init__(self, database, provider, folder, *arguments, **settings):
        self.database, self.provider, self.port = database, provider, 0
        self.log = Path(folder) / f"server-{uuid.uuid4().hex[:6]}.log"
        self._arguments = arguments
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RETINUE_")}
        own = {f"RETINUE_{name.upper()}": str(value) for name, value in settings.items()}
        self._env = {**inherited, **provider.env, **own}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """A second start listens where the first did. `printed` is what came before the URL."""
        command = [sys.executable, "-m", "retinue.cli", "serve", *self._arguments]
        command += ["--db", self.database, "--port", str(self.port)]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, cwd=ROOT, env=self._env, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.printed = ""
        for line in self.process.stdout:
            if line.startswith("Listening on "):
                self.url = line.split()[2]
                self.port = int(self.url.rpartition(":")[2])
                return self
            self.printed += line
        raise RuntimeError(f"The server did not start:\n{self.log.read_text()}")

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def new_key(self, tenant=None, **limits):
        """The secret of a new key: by default, of a new tenant."""
        tenant = tenant or f"tenant-{uuid.uuid4().hex[:8]}"
        return self.with_keys(lambda keys: keys.create(tenant, **limits))[1]

    def with_keys(self, act):
        from retinue.app.edge import wiring_of
        from retinue.catalog.keys import Keys

        return self.with_app(lambda app: act(Keys(wiring_of(app).store.db)))

    def with_app(self, act):
        """What an async function returns, given the library on the server's database."""
        from retinue.app.app import App

        async def run():
            async with App(self.database, drive=False) as app:
                return await act(app)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, run()).result()

    def client(self, key, kind="Anthropic", **options):
        import anthropic

        return getattr(anthropic, kind)(
            base_url=self.url,
            api_key=key,
            max_retries=0,
            timeout=60,
            _strict_response_validation=True,
            **options,
        )

    def http(self, key=None, **options):
        import httpx2

        headers = {"x-api-key": key} if key else {}
        return httpx2.Client(base_url=self.url, headers=headers, **PLAIN | options)


@pytest.fixture(scope="session")
def shared_server(request, tmp_path_factory):
    """Gives the server for a database engine, which starts when it is first asked for."""
    settings = {
        "model": MODEL,
        "model_aliases": f'{{"quick": "{MODELS["chat"]}"}}',
        "allow_addresses": '["127.0.0.1"]',
        "requests_per_minute": 10**6,
        "upload_bytes": 48 * 2**20,
        "limits": '{"queued_prompts": 50}',
    }

    @functools.cache
    def on(engine):
        folder = tmp_path_factory.mktemp("server")
        database = str(folder / "retinue.db")
        if engine == "postgres":  # The database goes when its server does.
            postgres = request.getfixturevalue("postgres")
            database = postgres.url(postgres.create())
        provider = running.enter_context(Provider())
        return running.enter_context(ServerProcess(database, provider, folder, EXPERTS, **settings))

    with ExitStack() as running:
        yield on


@pytest.fixture
def server(shared_server, database_engine):
    """Script its model with `server.provider.script(...)`."""
    shared_server = shared_server(database_engine)
    provider = shared_server.provider
    provider.reset()
    logged = shared_server.log.stat().st_size
    yield shared_server
    provider.release()
    print(shared_server.log.read_bytes()[logged:].decode(errors="replace"))


@pytest.fixture
def key(server):
    return server.new_key()


@pytest.fixture
def client(server, key):
    """The official SDK, which checks every response against its own types."""
    with server.client(key) as client:
        yield client


@pytest.fixture
def http(server, key):
    """Plain HTTP, with the same key as `client`."""
    with server.http(key) as http:
        yield http
