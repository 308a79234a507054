"""A session's folder, which commands may be changing. No link in it is ever followed."""

import asyncio
import errno
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from retinue.threads import to_tool_thread

T = TypeVar("T")

KEPT = (b"workspace", b"system", b"homes", b"mounted.json")
LONGEST_PATH = 4096
CLOCK = "snapshot.clock"

Stamp = tuple[int, int, int, int, bytes]
"""A path's mode, inode, size and time of change, and the first other name of its file.

A command cannot set the time of change, so a file with the same stamp has the same content.
"""

_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO)


class Disk:
    """Every method blocks. Until `close`, what its owner may not use has the rights in `needs`."""

    def __init__(self, folder: Path, needs: int) -> None:
        self.folder = folder
        self.widened: dict[bytes, int] = {}  # with the modes to give them in the end
        self._needs = needs
        self._open: tuple[bytes, int] | None = None

    def now(self) -> int:
        """By the file system's clock. A file that changed in this tick may change again unseen."""
        os.utime(self.folder / CLOCK)
        return (self.folder / CLOCK).stat().st_ctime_ns

    def scan(self) -> dict[bytes, Stamp]:
        found: dict[bytes, Stamp] = {}
        linked: dict[int, list[bytes]] = defaultdict(list)
        folders, is_root = [b""], os.geteuid() == 0
        while folders:
            folder = folders.pop()
            prefix = folder and folder + b"/"
            for name, info in self._children(folder):
                path, mode = prefix + name, info.st_mode
                if len(path) > LONGEST_PATH:
                    continue
                if stat.S_ISDIR(mode):
                    found[path], needs = (mode, 0, 0, 0, b""), self._needs
                    folders.append(path)
                else:
                    found[path] = mode, info.st_ino, info.st_size, info.st_ctime_ns, b""
                    needs = stat.S_IRUSR
                    if info.st_nlink > 1 and stat.S_ISREG(mode):
                        linked[info.st_ino].append(path)
                if mode & needs != needs and not is_root:
                    self._widen(path, mode, needs)
        for first, *others in map(sorted, linked.values()):
            found |= {path: (*found[path][:4], first) for path in others}
        return found

    def locate(self, path: bytes) -> tuple[int, bytes]:
        """Its folder, open until the next call, and its name there."""
        folder, _, name = path.rpartition(b"/")
        return self._enter(folder), name

    def close(self) -> None:
        try:
            for path in sorted(self.widened, reverse=True):
                with changing():
                    self._chmod(path, self.widened.pop(path))
        finally:
            self._leave()

    def _children(self, folder: bytes) -> list[tuple[bytes, os.stat_result]]:
        children = []
        with changing():
            descriptor = self._enter(folder)
            names = os.listdir(descriptor) if folder else KEPT  # noqa: PTH208
            for name in map(os.fsencode, names):
                try:  # noqa: SIM105 (`suppress` is slow for so hot a loop.)
                    children.append((name, os.lstat(name, dir_fd=descriptor)))
                except FileNotFoundError:
                    pass
        return children

    def _widen(self, path: bytes, mode: int, needs: int) -> None:
        with changing():
            self._chmod(path, mode | needs)
            self.widened[path] = mode

    def _chmod(self, path: bytes, mode: int) -> None:
        folder, name = self.locate(path)
        with suppress(NotImplementedError, ValueError):  # It has become a link.
            os.chmod(name, stat.S_IMODE(mode), dir_fd=folder, follow_symlinks=False)

    def _enter(self, folder: bytes) -> int:
        if self._open is None or self._open[0] != folder:
            self._leave()
            flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
            descriptor = os.open(self.folder, flags)
            for name in folder.split(b"/") if folder else ():
                try:
                    child = os.open(name, flags, dir_fd=descriptor)
                finally:
                    os.close(descriptor)
                descriptor = child
            self._open = folder, descriptor
        return self._open[1]

    def _leave(self) -> None:
        if self._open is not None:
            os.close(self._open[1])
            self._open = None


@contextmanager
def changing() -> Iterator[None]:
    """Pass over a path that has just gone, or become something else."""
    try:
        yield
    except OSError as error:
        if error.errno not in _GONE:
            raise


def settled(stamps: dict[bytes, Stamp], now: int) -> dict[bytes, Stamp | None]:
    """None stands for a stamp that a later write could leave as it is."""
    return {path: stamp if stamp[3] < now else None for path, stamp in stamps.items()}


async def to_the_end(work: Callable[[], T]) -> T:
    """On a thread. A cancellation waits for it, so that nothing is left at work on the folder."""
    running = asyncio.ensure_future(to_tool_thread(work))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise
