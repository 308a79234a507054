"""Moving a SQLite database, and its folder, to PostgreSQL."""

import os
import shutil
import sqlite3
import sys
from collections.abc import AsyncIterator
from contextlib import closing
from pathlib import Path

from retinue.core.errors import Refused
from retinue.store.database import Row
from retinue.store.postgres.database import Postgres
from retinue.store.postgres.pool import Connection
from retinue.store.room import RESERVE_FILE
from retinue.store.sqlite_file import connect, explain, open_writer
from retinue.threads import to_thread

PAGE = 200
COPY_TIMEOUT = 7 * 86400

_TABLES = """SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'scrubs'
    AND name NOT LIKE 'sqlite_%' AND name NOT LIKE 'derived_%' ORDER BY rowid"""
_IDENTITIES = """SELECT table_name, column_name FROM information_schema.columns
    WHERE table_schema = current_schema() AND is_identity = 'YES' AND table_name = ANY($1)"""


async def copy_database(path: Path, source: Path, db: Postgres, target: Path) -> dict[str, int]:
    """Every row, in one transaction that commits once the files are there. Counts by table."""
    try:
        with closing(await to_thread(open_writer, path, source)) as writer:
            await to_thread(_keep_others_out, writer, path)
            tables = [name for (name,) in writer.execute(_TABLES)]
            async with db.pool.connection() as connection, connection.transaction():
                await connection.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                await _claim(connection, tables)
                counts = {table: await _copy(writer, connection, table) for table in tables}
                await _carry_on(connection, tables)
                await to_thread(_copy_files, source, target)
    except (sqlite3.Error, OSError) as error:
        raise explain(path, error) from error
    return counts


def check_unused(path: Path) -> None:
    """Ask before a migration, which would stop an older process from committing."""
    try:
        with closing(connect(path)) as db:
            _keep_others_out(db, path)
    except sqlite3.Error as error:
        raise explain(path, error) from error


def _keep_others_out(db: sqlite3.Connection, path: Path) -> None:
    """In WAL mode, every connection that has read holds a shared lock for as long as it is open."""
    try:
        db.executescript("PRAGMA busy_timeout = 0; PRAGMA locking_mode = EXCLUSIVE")
        db.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise
        raise Refused(
            f"A process has {path} open. Stop it first, or its later work would be left behind.",
            code="database_in_use",
        ) from None


async def _claim(connection: Connection, tables: list[str]) -> None:
    for table in tables:
        await connection.execute(f'LOCK TABLE "{table}" IN EXCLUSIVE MODE')
        if await connection.fetchval(f'SELECT EXISTS (SELECT FROM "{table}")'):
            raise Refused(
                f"The PostgreSQL database already has rows in {table}. Copy into an empty one. "
                "Nothing was changed.",
                code="database_not_empty",
            )


async def _copy(reader: sqlite3.Connection, connection: Connection, table: str) -> int:
    cursor = reader.execute(f'SELECT * FROM "{table}"')

    async def rows() -> AsyncIterator[Row]:
        while page := await to_thread(cursor.fetchmany, PAGE):
            for row in page:
                yield row

    columns = [name for name, *_ in cursor.description]
    status = await connection.copy_records_to_table(
        table, records=rows(), columns=columns, timeout=COPY_TIMEOUT
    )
    await connection.execute(f'ANALYZE "{table}"')
    return int(status.split()[-1])


async def _carry_on(connection: Connection, tables: list[str]) -> None:
    """New keys must follow the copied ones."""
    for table, column in await connection.fetch(_IDENTITIES, tables):
        await connection.execute(
            f'SELECT setval(pg_get_serial_sequence($1, $2), max("{column}")) FROM "{table}"',
            table,
            column,
        )


def _copy_files(source: Path, target: Path) -> None:
    try:
        if not source.samefile(target):
            local = {source / name for name in ("drivers", "open.lock", RESERVE_FILE)}
            _copy_into(source, target, skip={*local, target})
            if sys.platform != "win32":
                os.sync()
    except OSError as error:
        raise explain(Path(error.filename or target), error) from error


def _copy_into(source: Path, target: Path, skip: set[Path]) -> None:
    """Unlike `copytree`, this writes over an earlier attempt's links and read-only files, and
    leaves out the pipes and sockets that commands left in workspaces."""
    for path in set(source.iterdir()) - skip:
        copy = target / path.name
        if path.is_dir() and not path.is_symlink():
            copy.mkdir(exist_ok=True)
            copy.chmod(0o700)
            _copy_into(path, copy, skip)
            shutil.copystat(path, copy)
        elif path.is_symlink() or path.is_file():
            copy.unlink(missing_ok=True)
            shutil.copy2(path, copy, follow_symlinks=False)
