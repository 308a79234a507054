"""Opening a PostgreSQL database: migrating it, and making sure of the folder that goes with it."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from retinue.core.errors import InvalidInput, StorageError
from retinue.store.blobs import sync_folder
from retinue.store.ids import new_id
from retinue.store.migrations import MIGRATIONS
from retinue.store.postgres import dialect
from retinue.store.postgres.database import Postgres
from retinue.store.postgres.pool import SCHEMA, Connection
from retinue.store.sqlite_file import APPLICATION_ID, explain
from retinue.threads import to_thread

_SURVEY = f"""SELECT to_regnamespace('{SCHEMA}') IS NOT NULL,
    to_regclass('installation') IS NOT NULL,
    EXISTS (SELECT FROM pg_tables WHERE schemaname = '{SCHEMA}'),
    current_setting('server_encoding')"""
_FOUND = """CREATE TABLE installation (version INTEGER NOT NULL, queue_version TEXT, folder TEXT);
    INSERT INTO installation (version) VALUES (0)"""


async def open_postgres(url: str, folder: Path | None, patience: float) -> tuple[Postgres, Path]:
    """A database of the current version, and its folder."""
    db = Postgres(url, patience)
    try:
        async with db.pool.connection() as connection, exclusively(connection):
            await _migrate(connection)
            return db, await _folder(connection, folder)
    except BaseException as error:
        await db.close()
        if isinstance(error, ValueError):  # asyncpg's own message may quote the password.
            raise InvalidInput(
                "The database URL is malformed. Write postgresql://user:password@host:5432/name, "
                "and percent-encode any punctuation in the password."
            ) from None
        raise


@asynccontextmanager
async def exclusively(connection: Connection) -> AsyncIterator[None]:
    """A transaction that processes which start together take turns at."""
    async with connection.transaction():
        await connection.execute(f"SELECT pg_advisory_xact_lock({APPLICATION_ID})")
        yield


async def _migrate(connection: Connection) -> None:
    [(has_schema, is_ours, has_tables, encoding)] = await connection.fetch(_SURVEY)
    if encoding != "UTF8":
        raise StorageError(f"The database's encoding is {encoding}. Create it with UTF8.")
    if has_tables and not is_ours:
        raise StorageError(
            f"The schema {SCHEMA} holds tables that are not Retinue's. Choose another database. "
            "Nothing was changed.",
            code="not_a_retinue_database",
        )
    if not has_schema:
        await connection.execute(f"CREATE SCHEMA {SCHEMA}")
    if not is_ours:
        await connection.execute(_FOUND)
    version = await connection.fetchval("SELECT version FROM installation")
    if version > len(MIGRATIONS):
        raise StorageError(
            f"The database has format {version}, and this Retinue reads up to {len(MIGRATIONS)}. "
            "Upgrade Retinue. Nothing was changed.",
            code="database_too_new",
        )
    for script in MIGRATIONS[version:]:
        await connection.execute(
            f"{dialect.schema(script)};\nUPDATE installation SET version = version + 1"
        )


async def _folder(connection: Connection, given: Path | None) -> Path:
    """The first process leaves a mark in the folder. One that cannot see it has another folder."""
    known = await connection.fetchval("SELECT folder FROM installation")
    name = known or new_id("cluster", 16)
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    folder = given or data / "retinue" / name
    if known is None:
        await to_thread(_mark, folder / name)
        await connection.execute("UPDATE installation SET folder = $1", name)
    elif not await to_thread(os.path.exists, folder / name):
        raise StorageError(
            f"{folder} is not the folder that goes with this database. Mount the volume that its "
            "other processes share, and name it in RETINUE_FOLDER. If that volume is lost for "
            f"good, create the empty file {folder / name} to go on without its files.",
            code="wrong_folder",
        )
    return folder


def _mark(path: Path) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch()
        sync_folder(path.parent)
    except OSError as error:
        raise explain(path.parent, error) from error
