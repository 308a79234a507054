"""The database that a test runs on: each test that asks for one runs on both engines.

A test about one engine alone says so with `@pytest.mark.sqlite` or `@pytest.mark.postgres`.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from retinue import App
from tests.support.postgres import Server

ENGINES = ("sqlite", "postgres")


def pytest_configure(config):
    for engine in ENGINES:
        config.addinivalue_line("markers", f"{engine}: run on this database engine alone")


def pytest_generate_tests(metafunc):
    if "database_engine" in metafunc.fixturenames:
        marked = [engine for engine in ENGINES if metafunc.definition.get_closest_marker(engine)]
        metafunc.parametrize("database_engine", marked or ENGINES, scope="module")


@pytest.fixture
def database(database_engine, request, tmp_path):
    """What to pass to `App`, or to `--db`."""
    with _database(database_engine, request, tmp_path) as database:
        yield database


@pytest.fixture(scope="module")
def module_database(database_engine, request, tmp_path_factory):
    """The same, for a fixture that a module's tests share."""
    with _database(database_engine, request, tmp_path_factory.mktemp("database")) as database:
        yield database


@pytest.fixture(scope="session")
def postgres():
    """One server for each test process."""
    with Server() as server:
        yield server


@pytest.fixture(scope="session")
def _template(postgres, tmp_path_factory):
    name = postgres.create()

    async def migrate():
        async with App(postgres.url(name), drive=False):
            pass

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as thread:
        patch.setenv("RETINUE_FOLDER", str(tmp_path_factory.mktemp("template")))
        thread.submit(asyncio.run, migrate()).result()
    postgres.sql("UPDATE installation SET folder = NULL", postgres.url(name))
    return name


@contextmanager
def _database(engine, request, folder):
    if engine == "sqlite":
        yield str(folder / "retinue.db")
        return
    server = request.getfixturevalue("postgres")
    name = server.create(request.getfixturevalue("_template"))
    with pytest.MonkeyPatch.context() as patch:
        # The default folder has the cluster's name in it, so databases never share one.
        patch.delenv("RETINUE_FOLDER", raising=False)
        patch.setenv("XDG_DATA_HOME", str(request.getfixturevalue("_data_home")))
        yield server.url(name)
    server.drop(name)


@pytest.fixture(scope="session")
def _data_home(tmp_path_factory):
    return tmp_path_factory.mktemp("data")
