"""Where a database and its files are, from what a user wrote."""

import os
from importlib import import_module
from pathlib import Path

from retinue.core.errors import InvalidInput
from retinue.threads import to_thread


def is_postgres(database: str) -> bool:
    return database.lower().startswith(("postgresql://", "postgres://"))


def sqlite_paths(database: str) -> tuple[Path, Path]:
    """The file, and the folder beside it."""
    if "://" in database or "\0" in database or database.strip() in ("", ":memory:"):
        raise InvalidInput(
            'The database must be the path of a file, such as "retinue.db", or a URL that begins '
            "with postgresql://."
        )
    path = Path(database).expanduser().resolve()
    return path, path.with_name(f"{path.name}-files")


def shared_folder(given: str | os.PathLike[str] | None = None) -> Path | None:
    named = given or os.environ.get("RETINUE_FOLDER")
    return Path(named).expanduser().resolve() if named else None


async def require_cluster_extra() -> None:
    """Imports it off the event loop, since that takes most of a second."""
    try:
        for package in ("asyncpg", "pgqueuer"):
            await to_thread(import_module, package)
    except ModuleNotFoundError as error:
        raise InvalidInput(
            "PostgreSQL needs the cluster extra. In Retinue's clone: pip install '.[cluster]'",
            code="extra_missing",
        ) from error
