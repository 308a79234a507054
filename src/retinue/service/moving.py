"""From one machine to a cluster, and from a shared folder to storage."""

from pathlib import Path

from retinue.catalog.sealing import require_key_variable
from retinue.core.errors import InvalidInput
from retinue.service.location import (
    is_postgres,
    require_cluster_extra,
    shared_folder,
    sqlite_paths,
    storage_at,
)
from retinue.store.moving import Moved, move_files
from retinue.threads import to_thread

TIMEOUT = 60.0


async def copy_to_postgres(source: str, url: str) -> tuple[dict[str, int], Path]:
    """How many rows each table had, and the folder that the files are now in.

    A session that was held comes across without a job, so the first worker recovers it.
    """
    if is_postgres(source) or not is_postgres(url):
        raise InvalidInput("Name the SQLite file first, and then the postgresql:// URL.")
    path, files = sqlite_paths(source)
    if not path.is_file():
        raise InvalidInput(f"There is no database at {path}.")
    await require_cluster_extra()
    from retinue.store.postgres.copying import check_unused, copy_database
    from retinue.store.postgres.installation import open_postgres

    await to_thread(check_unused, path)
    db, shared = await open_postgres(url, shared_folder(), TIMEOUT)
    try:
        return await copy_database(path, files, db, shared), shared
    finally:
        await db.close()


async def move_to_storage(url: str, storage_url: str) -> tuple[Moved, Path]:
    """What was moved, and the folder that is no longer needed."""
    if not is_postgres(url) or (storage := storage_at(storage_url.strip() or "-")) is None:
        raise InvalidInput("Storage is for PostgreSQL. Use `retinue db copy` first.")
    await require_cluster_extra()
    from retinue.store.postgres.installation import check_alone, move_to, open_postgres

    db, folder = await open_postgres(url, shared_folder(), TIMEOUT)
    try:
        require_key_variable(former=folder)
        if Path(storage.url).resolve() == folder:
            raise InvalidInput("The storage must be another folder than the one that it replaces.")
        await check_alone(db)
        moved = await move_files(db, folder, storage)
        await check_alone(db)
        await move_to(db, storage)
        return moved, folder
    finally:
        await db.close()
