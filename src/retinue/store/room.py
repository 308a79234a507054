"""Room on the disk. Deleting is a write too, so some is set aside for it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

RESERVE_FILE = "reserve"
PROBE_BYTES = 2**18
AMPLE_ROOM = 2**30
# A file system compresses each record by itself, so noise may repeat after that. Making it is slow.
_LARGEST_RECORD = 2**20


def probe(folder: Path) -> None:
    """Raises `OSError` unless a file fits. A count of free bytes would not show a quota."""
    with TemporaryFile(dir=folder) as file:
        file.write(bytes(PROBE_BYTES))


class Reserve:
    """A file that only takes up room. All the processes of a database share it."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / RESERVE_FILE

    def fill(self, size: int) -> None:
        """Raises `OSError` if there is less room than that, and keeps what there was."""
        with self._path.open("ab") as file:
            noise = memoryview(os.urandom(min(max(size - file.tell(), 0), _LARGEST_RECORD)))
            while (missing := size - file.tell()) > 0:
                file.write(noise[:missing])

    def release(self) -> None:
        with suppress(OSError):
            os.truncate(self._path, 0)

    def release_if_needless(self) -> None:
        """A database that nobody has open keeps its reserve only on a disk that is filling up."""
        with suppress(OSError):
            if shutil.disk_usage(self._path).free > AMPLE_ROOM:
                self.release()
