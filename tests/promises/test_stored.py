"""Data that was stored with a release opens, whole, in every later one."""

import json
import re
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from importlib.resources import files
from typing import get_args

import pytest
from msgspec import Struct

from retinue import App, Listener, Scope, SessionExists
from retinue.core import facts
from tests.promises import cast
from tests.promises.reading import lacking, read_library
from tests.promises.record import STORED
from tests.support.postgres import programs
from tests.support.server import ServerProcess

VERSIONS = sorted(folder.name for folder in STORED.iterdir())


def what_was_read(version, engine):
    with tarfile.open(STORED / version / f"{engine}.tar.xz") as tar:
        return json.load(tar.extractfile("./read.json"))


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def then(version, database_engine):
    return what_was_read(version, database_engine)


@pytest.fixture
def stored(version, database_engine, request, tmp_path, monkeypatch):
    """A copy of the stored database."""
    with tarfile.open(STORED / version / f"{database_engine}.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.setenv("RETINUE_SECRET_KEY", cast.SECRET_KEY)
    if database_engine == "sqlite":
        return str(tmp_path / "retinue.db")
    server = request.getfixturevalue("postgres")
    name = server.create()
    request.addfinalizer(lambda: server.drop(name))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    psql = [programs() / "psql", "-Xq", "--set=ON_ERROR_STOP=1", "--dbname", server.url(name)]
    subprocess.run([*psql, "--file", tmp_path / "dump.sql"], check=True, stdout=subprocess.PIPE)
    return server.url(name)


def number_in(version):
    return int(re.match(r"\d+", version)[0])


def format_of(engine, folder):
    """As the copy has it, with no help from the code under test."""
    if engine == "sqlite":
        with closing(sqlite3.connect(folder / "retinue.db")) as connection:
            return connection.execute("PRAGMA user_version").fetchone()[0]
    dump = (folder / "dump.sql").read_text()
    return int(re.search(r"COPY retinue.installation \(version,.*\n(\d+)", dump)[1])


def test_each_format_since_the_first_release_is_stored():
    newest = len(list(files("retinue.store").joinpath("schema").glob("*.sql")))
    assert sorted({*map(number_in, VERSIONS)}) == list(range(4, newest + 1))


def test_a_database_has_the_format_that_its_name_says(stored, version, database_engine, tmp_path):
    assert format_of(database_engine, tmp_path) == number_in(version)


@pytest.mark.parametrize("version", VERSIONS[-1:])
async def test_the_newest_holds_every_kind_of_fact(stored):
    async with App(stored, drive=False) as app:
        sessions = [await app.get_session(info.id) for info in await app.list_sessions()]
        held = {type(fact) for session in sessions for fact in await session.list_events()}
    structs = (x for x in vars(facts).values() if isinstance(x, type) and issubclass(x, Struct))
    declared = {x for x in structs if x.__struct_config__.tag and x.__module__ == facts.__name__}
    assert held == declared == set(get_args(facts.Fact))
    assert facts.FlowAdvanced in held


async def test_the_library_reads_what_it_did(stored, then, tmp_path):
    async with App(stored, drive=False) as app:
        assert {"team", "crashed", "steered"} <= then["library"]["sessions"].keys()
        assert lacking(then["library"], await read_library(app)) == []
        await app.files.save((await app.files.list())[0].id, tmp_path / "guide.txt")
        assert (tmp_path / "guide.txt").read_bytes() == "Città\0\n".encode()
        assert await app.credentials.reencrypt() >= 2  # It has to decrypt them first.


def test_the_server_reads_what_it_did(stored, then, provider, tmp_path):
    with (
        ServerProcess(stored, provider, tmp_path, secret_key=cast.SECRET_KEY) as server,
        server.http(then["key"]) as http,
    ):
        assert (
            lacking(then["server"], {path: http.get(path).json() for path in then["server"]}) == []
        )


async def test_its_sessions_go_on(stored):
    async with App(stored, heartbeat_timeout=1) as app:
        team = await app.resume_session(cast.office(), "team")
        first, _, waiting = await team.list_turns()
        assert (await team.prompt("spawn Rome", request_id="first")).id == first.id
        await team.approve((await team.list_tickets())[0].id)
        assert await waiting.result() == "Booked in Oslo."

        member, _ = await team.get_message_history(Scope.expert("clerk"))
        assert await (await team.prompt(f"continue {member.thread_id} recall")).result() == "Rome"

        [crashed] = await (await app.resume_session(cast.reader, "crashed")).list_turns()
        assert await crashed.result() == "In short: words."
        with pytest.raises(SessionExists):
            await app.create_session(cast.reader, session_id="deleted")


async def test_its_flow_schedule_and_listener_go_on(stored, version):
    heard = []
    crm = Listener("crm", lambda id, event: heard.append(id), types=["ticket.opened"])
    async with App(stored, experts=[cast.errand], listeners=[crm], heartbeat_timeout=1) as app:
        if str(version) == "4":
            assert await app.schedules.list() == []
            return
        assert (await app.schedules.resume("yearly")).timezone == "Europe/Oslo"
        [run] = await app.schedules.list_runs("yearly")
        session = await app.get_session(run.session_id)
        await session.submit_result((await session.list_tickets())[0].id, 2)
        assert await (await session.get_turn(run.turn_id)).result() == "ROMEROME"
        await app.listeners.resend("crm")
    assert session.id in heard


def test_a_loss_is_found_and_an_addition_is_not():
    then = {"events": [{"text": "Hi", "by": None}]}
    assert lacking(then, {"events": [{"text": "Hi", "by": None, "new": 1}]}) == []
    for now in [], [{"text": "Hi"}], [{"text": "Ho", "by": None}]:
        assert lacking(then, {"events": now})
