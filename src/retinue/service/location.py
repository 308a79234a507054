"""Where a database and its files are, from what a user wrote."""

import os
import re
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote

from retinue.core.errors import InvalidInput, needs_extra
from retinue.store.storage.folder import Folder
from retinue.store.storage.objects import Storage
from retinue.threads import to_thread

BUCKETS = ("s3", "gs", "az")
_PLACE = re.compile(r"[\w.-]+(/[^?#]*)?")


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


def storage_at(given: str | None = None) -> Storage | None:
    """A URL may hold a password, so no message repeats one that is refused."""
    if not (url := (given or os.environ.get("RETINUE_STORAGE", "")).strip()):
        return None
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    if scheme == "file" and rest.startswith("/") and "%00" not in rest and "\0" not in rest:
        return Folder(Path(unquote(rest)))
    if scheme not in BUCKETS or not _PLACE.fullmatch(rest) or not rest.isprintable():
        raise InvalidInput(
            "The storage must be s3://bucket/prefix, gs://bucket/prefix, az://container/prefix or "
            "file:///folder. Give its endpoint and credentials in variables, such as AWS_ENDPOINT."
        )
    try:
        from retinue.store.storage.bucket import Bucket
    except ModuleNotFoundError as error:
        raise _needs_extra("A bucket") from error

    return Bucket(f"{scheme}://{rest}")


async def require_cluster_extra() -> None:
    """Imports it off the event loop, since that takes most of a second."""
    try:
        for package in ("asyncpg", "pgqueuer"):
            await to_thread(import_module, package)
    except ModuleNotFoundError as error:
        raise _needs_extra("PostgreSQL") from error


def _needs_extra(what: str) -> InvalidInput:
    return InvalidInput(needs_extra(what, "cluster"), code="extra_missing")
