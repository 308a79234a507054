"""From one machine to a cluster."""

from pathlib import Path

from retinue.core.errors import InvalidInput, Refused
from retinue.dispatch.presence import Presence
from retinue.service.location import is_postgres, require_cluster_extra, shared_folder, sqlite_paths

PATIENCE = 60.0


async def copy_to_postgres(source: str, url: str) -> tuple[dict[str, int], Path]:
    """How many rows each table had, and the folder that the files are now in.

    A session that was held comes across without a job, so the first worker recovers it.
    """
    if is_postgres(source) or not is_postgres(url):
        raise InvalidInput("Name the SQLite file first, and then the postgresql:// URL.")
    path, files = sqlite_paths(source)
    if not path.is_file():
        raise InvalidInput(f"There is no database at {path}.")
    if await Presence(files).is_anyone_alive():
        raise Refused(
            f"A process is using {path}. Stop it first, or its later work would be left behind.",
            code="database_in_use",
        )
    await require_cluster_extra()
    from retinue.store.postgres.copying import copy_database
    from retinue.store.postgres.installation import open_postgres

    db, shared = await open_postgres(url, shared_folder(), PATIENCE)
    try:
        return await copy_database(path, files, db, shared), shared
    finally:
        await db.close()
