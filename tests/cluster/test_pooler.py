"""A cluster behind a real PgBouncer in transaction mode."""

import asyncio
from contextlib import aclosing

import pytest

from retinue import App, Expert, InvalidInput, StorageError
from retinue.store.postgres.address import pooling_of
from retinue.testing import ScriptedModel
from tests.app.support import ECHO, ask
from tests.cluster.customer import SERVER_SETTINGS, Customer, ends_turn
from tests.cluster.processes import Process
from tests.cluster.waiting import until
from tests.support.pgbouncer import pgbouncer


@pytest.fixture
def bare(blank, postgres):
    """A database that nothing has opened, by way of the pooler."""
    with pgbouncer(postgres.port) as port:
        yield blank.replace(f":{postgres.port}/", f":{port}/")


@pytest.fixture
def pooled(bare):
    return f"{bare}&pool_mode=transaction"


async def test_a_server_and_two_workers_go_on_when_one_is_killed(pooled, tmp_path):
    def process(*command, **settings):
        command = *command, "tests.cluster.mason:MASON", "--db", pooled
        return Process(*command, log=tmp_path / "log", heartbeat_timeout=2, **settings)

    server = process("serve", "--no-drive", "--port", 0, **SERVER_SETTINGS)
    first, second, sites = process("worker"), process("worker"), [tmp_path / n for n in "ab"]
    async with server, first, Customer([server]) as client, aclosing(client.stream()) as events:
        await client.begin("mason")
        for site in sites:
            site.mkdir()
            await client.prompt(str(site))
        await until((sites[0] / "begun").exists)
        async with second:
            await first.stop()
            (sites[1] / "permit").touch()
            while not ends_turn(await anext(events)):
                pass
        assert client.seen == await client.listed()
    said = [e["content"][0]["text"] for e in client.seen if e["type"] == "agent.message"]
    assert said == ["indeterminate", "ok"]
    assert [len((site / "begun").read_text().split()) for site in sites] == [1, 1]
    assert "Traceback" not in (tmp_path / "log").read_text()


async def test_more_clients_than_connections_each_keep_their_order(pooled):
    async def converse(app, name):
        session = await app.create_session(ECHO)
        return [await ask(session, f"{name}{number}") for number in range(3)]

    apps = await asyncio.gather(*(App.open(pooled, experts=[ECHO]) for _ in range(3)))
    try:
        answers = await asyncio.gather(*(converse(apps[n % 3], f"s{n}-") for n in range(12)))
    finally:
        await asyncio.gather(*(app.aclose() for app in apps))
    assert answers == [[f"S{n}-{number}" for number in range(3)] for n in range(12)]


async def test_deltas_cross_processes_given_a_way_around_the_pooler(pooled, postgres):
    talker = Expert("talker", model=ScriptedModel("word " * 30, delay=0.02))
    url = f"{pooled}&listen=127.0.0.1:{postgres.port}"
    async with App(url, experts=[talker]), App(url, drive=False) as front:
        listeners = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'"
        await until(lambda: int(postgres.sql(listeners)) >= 2)
        turn = await (await front.create_session(talker)).prompt("go")
        assert any([item.delta async for item in turn.subscribe_output()])


async def test_a_url_that_does_not_name_the_mode_is_told_to(bare):
    with pytest.raises(StorageError, match="pool_mode=transaction"):
        async with App(bare) as app:
            await app.run(ECHO, "hi")
    with pytest.raises(InvalidInput, match="pool_mode"):
        await App.open(f"{bare}&pool_mode=statement")


def test_the_way_around_keeps_the_user_and_may_name_another_database():
    url = "postgresql://u:p%40@pooler:6432/d?sslmode=require&pool_mode=transaction&listen="
    assert pooling_of(f"{url}a,b:1").listen == "postgresql://u:p%40@a,b:1/d?sslmode=require"
    assert pooling_of(f"{url}a/whole").listen == "postgresql://u:p%40@a/whole?sslmode=require"
