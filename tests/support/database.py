"""The database that a test runs on: each test that asks for one runs on both engines.

A test about one engine alone says so with `@pytest.mark.sqlite` or `@pytest.mark.postgres`.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from retinue import App
from tests.support.postgres import Server
from tests.support.s3 import SECRET_KEY, S3Server

ENGINES = ("sqlite", "postgres")


def pytest_configure(config):
    for engine in ENGINES:
        config.addinivalue_line("markers", f"{engine}: run on this database engine alone")


def pytest_generate_tests(metafunc):
    if "database_engine" in metafunc.fixturenames:
        marked = [engine for engine in ENGINES if metafunc.definition.get_closest_marker(engine)]
        metafunc.parametrize("database_engine", marked or ENGINES)


@pytest.fixture
def database(database_engine, new_database, tmp_path):
    """What to pass to `App`, or to `--db`."""
    with new_database(database_engine, tmp_path) as database:
        yield database


@pytest.fixture(scope="session")
def new_database(request):
    """`with new_database(engine, folder) as database`, for a fixture that outlives one test."""

    @contextmanager
    def new(engine, folder):
        if engine == "sqlite":
            yield str(folder / "retinue.db")
            return
        server = request.getfixturevalue("postgres")
        name = server.create(request.getfixturevalue("_template"))
        yield server.url(name)
        server.drop(name)

    return new


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """One server for each test process. Each of its databases gets a folder of its own."""
    with Server() as server, pytest.MonkeyPatch.context() as patch:
        patch.delenv("RETINUE_FOLDER", raising=False)
        patch.delenv("RETINUE_STORAGE", raising=False)
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield server


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """What to pass as `storage`, with this process and its children pointed at the server."""
    for name, value in s3_server.env.items():
        monkeypatch.setenv(name, value)
    return s3_server.new_url()


@pytest.fixture(params=["s3", "folder"])
def storage(request, tmp_path, monkeypatch):
    """The test runs on a bucket, and on a folder."""
    monkeypatch.setenv("RETINUE_SECRET_KEY", SECRET_KEY)
    is_s3 = request.param == "s3"
    return request.getfixturevalue("bucket") if is_s3 else (tmp_path / "the storage").as_uri()


@pytest.fixture(scope="session")
def _template(postgres):
    name = postgres.create()

    async def migrate():
        async with App(postgres.url(name), drive=False):
            pass

    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, migrate()).result()
    postgres.sql("UPDATE installation SET folder = NULL", postgres.url(name))
    return name
