"""Opening a PostgreSQL database: migrating it, and making sure of where its files are."""

import os
from datetime import timedelta
from pathlib import Path

from retinue.core.errors import InvalidInput, Refused, StorageError
from retinue.store.database import Conflict, Statement
from retinue.store.ids import new_id
from retinue.store.migrations import MIGRATIONS
from retinue.store.postgres import dialect
from retinue.store.postgres.database import Postgres
from retinue.store.postgres.listener import PROBE
from retinue.store.postgres.pool import SCHEMA, Connection, exclusively
from retinue.store.sqlite_file import explain
from retinue.store.storage.folder import sync_folder
from retinue.store.storage.objects import Missing, Storage
from retinue.threads import to_thread

IN_FOLDER, IN_STORAGE = "cluster", "storage"  # how the name of a database's mark begins
COLLECT_EVERY = timedelta(hours=24)

_SURVEY = f"""SELECT to_regnamespace('{SCHEMA}') IS NOT NULL,
    to_regclass('installation') IS NOT NULL,
    EXISTS (SELECT FROM pg_tables WHERE schemaname = '{SCHEMA}'),
    current_setting('server_encoding')"""
_CREATE = """CREATE TABLE installation (version INTEGER NOT NULL, queue_version TEXT, folder TEXT);
    INSERT INTO installation (version) VALUES (0)"""
# What SQLite does without. A process that does not know of these is none the worse.
_FOR_CLUSTERS = """ALTER TABLE installation ADD COLUMN IF NOT EXISTS collected_at TIMESTAMPTZ;
    CREATE INDEX sessions_by_phase ON sessions (phase, tenant, key)"""


async def open_postgres(
    url: str, folder: Path | None, patience: float, storage: Storage | None = None
) -> tuple[Postgres, Path]:
    """A database of the current version, and its folder: with a `storage`, the one for caches."""
    db = Postgres(url, patience)
    try:
        async with db.pool.connection() as connection, exclusively(connection):
            await _migrate(connection)
            known = await connection.fetchval("SELECT folder FROM installation")
            name = known or new_id(IN_STORAGE if storage else IN_FOLDER, 16)
            folder = folder or _default_folder(name)
            if known is None:
                await (_mark(storage, name) if storage else to_thread(_mark_folder, folder / name))
                await connection.execute("UPDATE installation SET folder = $1", name)
        await (_check_storage(storage, name) if storage else _check_folder(folder, name))
        return db, folder
    except BaseException as error:
        await db.close()
        if isinstance(error, ValueError):  # asyncpg's own message may quote the password.
            raise InvalidInput(
                "The database URL is malformed. Write postgresql://user:password@host:5432/name, "
                "and percent-encode any punctuation in the password."
            ) from None
        raise


async def check_alone(db: Postgres) -> None:
    """Every open app listens, unless it is behind a pooler and has no way around it."""
    sql = """SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
        AND (query LIKE 'LISTEN "retinue%' OR query = ?)"""
    if (await db.read(sql, PROBE))[0][0]:
        raise Refused(
            "A process has the database open. Stop it first, or its files would be left behind.",
            code="database_in_use",
        )


async def move_to(db: Postgres, storage: Storage) -> None:
    """From now on the database opens only with this storage, which has all of its files."""
    await _mark(storage, name := new_id(IN_STORAGE, 16))
    await db.write([Statement("UPDATE installation SET folder = ?", (name,))])


async def claim_collection(db: Postgres) -> bool:
    """Whether it is time to collect garbage. Of all who ask, one is told so."""
    sql = """UPDATE installation SET collected_at = now()
        WHERE collected_at IS NULL OR collected_at < now() - ?::interval"""
    try:
        await db.write([Statement(sql, (COLLECT_EVERY,), guard=True)])
    except Conflict:
        return False
    return True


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
        await connection.execute(_CREATE)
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
    if await connection.fetchval("SELECT to_regclass('sessions_by_phase') IS NULL"):
        await connection.execute(_FOR_CLUSTERS)


def _default_folder(name: str) -> Path:
    if name.startswith(IN_STORAGE):
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "retinue" / name
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return data / "retinue" / name


async def _check_folder(folder: Path, name: str) -> None:
    """The first process leaves a mark in the folder. One that cannot see it has another folder."""
    if name.startswith(IN_STORAGE):
        raise StorageError(
            "This database keeps its files in storage. Give the URL that its other processes use "
            "as RETINUE_STORAGE, or as App(storage=).",
            code="wrong_storage",
        )
    if not await to_thread(os.path.exists, folder / name):
        raise StorageError(
            f"{folder} is not the folder that goes with this database. Mount the volume that its "
            "other processes share, and name it in RETINUE_FOLDER. If that volume is lost for "
            f"good, create the empty file {folder / name} to go on without its files.",
            code="wrong_folder",
        )


async def _check_storage(storage: Storage, name: str) -> None:
    if name.startswith(IN_FOLDER):
        raise StorageError(
            "This database keeps its files in a shared folder. Name no storage, or move them "
            "with `retinue db move-files`.",
            code="wrong_storage",
        )
    try:
        await storage.get(name)
    except Missing:
        raise StorageError(
            f"{storage.url} is not the storage that goes with this database. Name the one that its "
            "other processes use. If that is lost for good, create the empty object "
            f"{storage.url}/{name} to go on without its files.",
            code="wrong_storage",
        ) from None
    storage.mark = name


async def _mark(storage: Storage, name: str) -> None:
    await storage.put(name, b"")


def _mark_folder(path: Path) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch()
        sync_folder(path.parent)
    except OSError as error:
        raise explain(path.parent, error) from error
