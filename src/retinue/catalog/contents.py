"""Copying the bytes of a file or a skill, within a limit."""

import os
from hashlib import sha256
from pathlib import Path
from typing import IO

from retinue.core.errors import LimitExceeded
from retinue.store.sqlite_file import explain
from retinue.store.storage.folder import remove_now, sync_folder

CHUNK = 2**20


def too_large(what: str, limit: int, setting: str) -> LimitExceeded:
    return LimitExceeded(f"{what} is over the limit of {limit:,} bytes (Limits.{setting}).")


def copy(source: IO[bytes], target: IO[bytes], limit: int) -> tuple[int, str]:
    """The size and SHA-256 of what was copied. It stops as soon as the size is past `limit`."""
    size, digest = 0, sha256()
    while size <= limit and (chunk := source.read(CHUNK)):
        size += len(chunk)
        digest.update(chunk)
        target.write(chunk)
    return size, digest.hexdigest()


def keep(source: IO[bytes], path: Path, limit: int) -> tuple[int, str]:
    """As `copy`, to a new file, durably. No record names the path until this has returned."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as target:
            kept = copy(source, target, limit)
            target.flush()
            os.fsync(target.fileno())
        for folder in path.parents[:3]:
            sync_folder(folder)
    except BaseException as error:
        remove_now(path)
        if isinstance(error, OSError):
            raise explain(path, error) from error
        raise
    return kept
