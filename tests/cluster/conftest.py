import pytest

from tests.cluster.proxy import Proxy


@pytest.fixture
def url(new_database, tmp_path):
    with new_database("postgres", tmp_path) as url:
        yield url


@pytest.fixture
def blank(postgres):
    """The URL of a database that Retinue has never opened."""
    name = postgres.create()
    yield postgres.url(name)
    postgres.drop(name)


@pytest.fixture
def sql(postgres, url):
    return lambda statement: postgres.sql(statement, url)


@pytest.fixture
def proxy(url):
    with Proxy(url) as proxy:
        yield proxy
