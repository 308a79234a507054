import asyncio
import socket
from urllib.parse import unquote

import pytest

from retinue import App, InvalidInput, StorageError
from retinue.app.edge import wiring_of
from retinue.store.postgres.address import parse
from tests.app.support import ECHO, ask
from tests.support.postgres import Server

pytestmark = pytest.mark.postgres


@pytest.mark.parametrize(
    "query",
    [
        "keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3",
        "channel_binding=prefer&gssencmode=disable&sslsni=1&sslcompression=0&client_encoding=utf8",
        "target_session_attrs=read-write&load_balance_hosts=random&tcp_user_timeout=9000",
        "hostaddr=127.0.0.1&fallback_application_name=mine&connect_timeout=5",
    ],
)
async def test_libpqs_parameters_are_taken(database, query):
    async with App(f"{database}&{query}") as app:
        assert await app.run(ECHO, "hi") == "HI"


async def test_a_name_and_options_reach_the_server(database):
    async with App(f"{database}&application_name=a%20b&options=-c%20work_mem%3D7MB") as app:
        sql = "SELECT current_setting('application_name'), current_setting('work_mem')"
        assert await wiring_of(app).store.db.read(sql) == [("a b", "7MB")]


@pytest.mark.parametrize(
    "query", ["gssencmode=require", "require_auth=gss", "channel_binding=yes", "connect_timeout=x"]
)
async def test_what_cannot_be_honoured_is_refused(database, query):
    with pytest.raises(InvalidInput, match="URL"):
        await App.open(f"{database}&{query}")


async def test_required_channel_binding_never_settles_for_an_unproven_server(database):
    with pytest.raises(StorageError, match="SSL"):
        await App.open(f"{database}&channel_binding=require")


@pytest.mark.parametrize(
    ("url", "places"),
    [
        ("u:p@a:1,[::1]:2,b/d", ["port=1&host=a", "port=2&host=[::1]", "port=5432&host=b"]),
        ("u:p@/d?host=a,b&port=7", ["port=7&host=a", "port=7&host=b"]),
        ("u:p@a/d?port=7&host=/run/pg", ["port=7&host=/run/pg"]),
        ("u:p@%2Frun%2Fpg/d", ["port=5432&host=/run/pg"]),
    ],
)
def test_hosts_are_read_as_libpq_reads_them(url, places, monkeypatch):
    for name in ("PGPORT", "PGAPPNAME"):
        monkeypatch.delenv(name, raising=False)
    expected = [f"postgresql://u:p@/d?application_name=retinue&{place}" for place in places]
    assert [unquote(each) for each in parse(f"postgresql://{url}").urls] == expected


async def test_a_silent_host_is_passed_over(database):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        first = f"@127.0.0.1:{silent.getsockname()[1]},"
        async with App(database.replace("@", first) + "&connect_timeout=0.3") as app:
            assert await app.run(ECHO, "hi") == "HI"


async def test_connections_that_have_become_read_only_are_replaced(database):
    async with App(database) as app:
        session = await app.create_session(ECHO)
        async with wiring_of(app).store.db.pool.connection() as connection:
            await connection.execute("SET default_transaction_read_only = on")
        for _ in range(3):
            assert await ask(session, "hi") == "HI"


async def test_work_moves_to_a_standby_once_it_is_promoted(tmp_path):
    with Server() as primary:
        await (await App.open(primary.url(), folder=tmp_path)).aclose()
        with primary.standby() as standby:
            both = primary.url().replace("@", f"@127.0.0.1:{standby.port},")
            async with App(both, folder=tmp_path) as app:
                session = await app.create_session(ECHO)
                assert await ask(session, "one") == "ONE"
                await asyncio.to_thread(primary.stop)
                with pytest.raises(StorageError, match="standby"):
                    await wiring_of(app).store.check_writable()
                standby.sql("SELECT pg_promote()")
                assert await ask(session, "two") == "TWO"
                assert len(await session.list_turns()) == 2
