import asyncio
import sys

import pytest

from retinue import App, Expert, InvalidInput, StorageError
from retinue.app.edge import wiring_of
from retinue.store.migrations import MIGRATIONS
from retinue.store.postgres import dialect
from retinue.testing import ScriptedModel
from tests.support.postgres import free_port

GREETER = Expert("greeter", model=ScriptedModel("hello"))


async def refusal(database, **options):
    with pytest.raises((StorageError, InvalidInput)) as caught:
        await App.open(database, **options)
    return caught.value


async def test_apps_that_start_together_migrate_once(blank, postgres):
    apps = await asyncio.gather(*(App.open(blank) for _ in range(6)))
    assert [await app.run(GREETER, "hi") for app in apps] == ["hello"] * 6
    assert len({wiring_of(app).store.folder for app in apps}) == 1
    await asyncio.gather(*(app.aclose() for app in apps))
    assert postgres.sql("SELECT version FROM installation", blank) == str(len(MIGRATIONS))


async def test_a_migration_that_fails_leaves_the_last_version(url, sql, monkeypatch):
    later = (*MIGRATIONS, "CREATE TABLE half (n INTEGER); CREATE TABLE sessions (n INTEGER)")
    monkeypatch.setattr("retinue.store.postgres.installation.MIGRATIONS", later)
    assert "already exists" in str(await refusal(url))
    assert sql("SELECT version, to_regclass('half') FROM installation") == f"{len(MIGRATIONS)}|"


async def test_an_older_queue_is_upgraded(url, sql):
    sql("UPDATE installation SET queue_version = '1.0.0'; ALTER TABLE pgqueuer DROP attempts")
    async with App(url) as app:
        assert await app.run(GREETER, "hi") == "hello"
    assert sql("SELECT count(attempts) FROM pgqueuer") == "0"


async def test_a_newer_database_is_refused(url, sql):
    sql("UPDATE installation SET version = 999")
    assert (await refusal(url)).code == "database_too_new"


async def test_an_application_may_keep_its_own_tables_beside_ours(blank, postgres, monkeypatch):
    postgres.sql("CREATE TABLE public.sessions (own TEXT); CREATE TABLE public.pgqueuer ()", blank)
    monkeypatch.setenv("PGQUEUER_PREFIX", "theirs_")
    async with App(blank) as app:
        assert await app.run(GREETER, "hi") == "hello"
    assert postgres.sql("SELECT count(*) FROM public.sessions", blank) == "0"


async def test_a_schema_that_is_not_ours_is_left_alone(blank, postgres):
    postgres.sql("CREATE SCHEMA retinue; CREATE TABLE retinue.knights ()", blank)
    assert (await refusal(blank)).code == "not_a_retinue_database"
    assert postgres.sql("SELECT to_regclass('installation')", blank) == ""


async def test_a_process_without_the_shared_folder_is_refused(url, tmp_path, monkeypatch):
    large = "x" * 100_000
    async with App(url, folder=tmp_path / "shared") as app:
        session = await app.create_session(GREETER)
        await (await session.prompt(large)).result()
    assert (await refusal(url, folder=tmp_path / "other")).code == "wrong_folder"
    assert (await refusal(url)).code == "wrong_folder"

    monkeypatch.setenv("RETINUE_FOLDER", str(tmp_path / "shared"))
    async with App(url) as app:
        [root] = await (await app.get_session(session.id)).get_message_history()
    assert root.messages[0].text == large


@pytest.mark.parametrize(
    "address",
    [
        "postgres:hunter2@127.0.0.1:{closed}/postgres",
        "postgres:hunter2@127.0.0.1:{port}/absent",
        "nobody:hunter2@127.0.0.1:{port}/postgres",
        "postgres:hunter2@127.0.0.1:{port}/postgres?sslmode=maybe",
        "postgres:hunter2@127.0.0.1:hunter2/postgres",
    ],
)
async def test_a_bad_url_is_explained_without_its_password(postgres, address):
    url = "postgresql://" + address.format(port=postgres.port, closed=free_port())
    message = str(await refusal(url))
    assert "URL" in message
    assert "hunter2" not in message


async def test_the_missing_extra_is_named(url, monkeypatch):
    monkeypatch.setitem(sys.modules, "pgqueuer", None)
    assert "[cluster]" in str(await refusal(url))


@pytest.mark.parametrize("timeout", [0, -1, "15", float("nan"), float("inf")])
def test_a_heartbeat_timeout_must_be_seconds(timeout):
    with pytest.raises(InvalidInput, match="heartbeat_timeout"):
        App("unused.db", heartbeat_timeout=timeout)


async def test_a_sqlite_file_takes_no_other_folder(tmp_path):
    assert "PostgreSQL" in str(await refusal(tmp_path / "a.db", folder=tmp_path))


def test_translation_leaves_names_strings_and_comments_alone():
    script = "blob BLOB DEFAULT 'REAL', -- a TEXT's\n n INTEGER"
    assert dialect.schema(script) == "blob BYTEA DEFAULT 'REAL', -- a TEXT's\n n BIGINT"
    assert dialect.numbered("? -- isn't it?\n'?''?' ?") == "$1 -- isn't it?\n'?''?' $2"
