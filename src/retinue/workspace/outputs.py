"""What experts left under `outputs/`: plain files only, and never what a link points to."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import IO

from msgspec import Struct

from retinue.catalog.contents import too_large
from retinue.core.content import storable
from retinue.core.errors import LimitExceeded, NotFound
from retinue.core.limits import Limits
from retinue.core.resolver import OUTPUTS
from retinue.workspace.layout import Layout
from retinue.workspace.tree import PathRefused


class OutputFile(Struct, frozen=True):
    """A file that a session produced. `path` is from `outputs/`."""

    path: str
    size: int
    modified_at: float


class Outputs:
    """Every method blocks."""

    def __init__(self, layout: Layout, limits: Limits) -> None:
        self._layout, self._limits = layout, limits

    def list_all(self) -> list[OutputFile]:
        found: list[OutputFile] = []
        if self._layout.read_ledger() is None:
            return found
        limit = self._limits.outputs_per_session
        with suppress(FileNotFoundError, PathRefused):
            for spot in self._layout.tree.files(OUTPUTS, links=False):
                path = spot.path.partition("/")[2]
                if path and storable(path) == path and (info := spot.info()):
                    found.append(OutputFile(path, info.st_size, info.st_mtime))
                if len(found) > limit:
                    raise LimitExceeded(
                        f"{OUTPUTS}/ holds over {limit:,} files (Limits.outputs_per_session)."
                    )
        return found

    def open(self, path: str) -> IO[bytes]:
        missing = NotFound(f"The session has no output {path!r:.300}. List its outputs.")
        if not isinstance(path, str) or ".." in path.split("/"):
            raise missing
        try:
            with self._layout.tree.locate(f"{OUTPUTS}/{path}", links=False) as spot:
                file = spot.open()
        except (OSError, PathRefused, UnicodeError):
            raise missing from None
        if os.fstat(file.fileno()).st_size > self._limits.file_bytes:
            file.close()
            raise too_large(f"The output {path!r}", self._limits.file_bytes, "file_bytes")
        return file

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def save(self, folder: Path) -> list[Path]:
        targets = {output.path: folder / output.path for output in self.list_all()}
        if folder.resolve() != self._layout.root / OUTPUTS:  # A local workspace may be there.
            for path, target in targets.items():
                target.parent.mkdir(parents=True, exist_ok=True)
                with self.open(path) as source, target.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
        return list(targets.values())
