"""A folder that no path and no link leads out of, even while a command is changing it.

Paths are walked one name at a time, from descriptor to descriptor. The kernel is never asked to
follow a link: we read it, and follow it ourselves if it stays inside.
"""

import errno
import os
import stat
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path

from retinue.core.errors import InvalidInput
from retinue.core.resolver import is_within, unaliased
from retinue.store.ids import new_id

MOST_LINKS = 40
DEEPEST = 100


class PathRefused(InvalidInput):
    code = "path_refused"


@dataclass(frozen=True)
class Spot:
    """A name in an open folder. `path` is where that is, from the root, with no link in it."""

    folder: int
    name: str
    path: str

    def info(self) -> os.stat_result | None:
        with suppress(FileNotFoundError):
            return os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)
        return None

    def open(self) -> BufferedReader:
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(self.name, flags, dir_fd=self.folder)
        if not stat.S_ISREG(mode := os.fstat(descriptor).st_mode):
            os.close(descriptor)
            what = "a folder" if stat.S_ISDIR(mode) else "not a plain file"
            raise PathRefused(f"{self.path or '.'} is {what}.")
        return os.fdopen(descriptor, "rb")

    def open_folder(self) -> int:
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        return os.open(self.name, flags, dir_fd=self.folder)

    def write(self, data: bytes) -> None:
        """Whole or not at all. A file that is replaced keeps its mode."""
        draft, old = new_id(".draft"), self.info()
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            with os.fdopen(os.open(draft, flags, 0o666, dir_fd=self.folder), "wb") as file:
                if old is not None and stat.S_ISREG(old.st_mode):
                    os.fchmod(file.fileno(), old.st_mode & 0o777)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.rename(draft, self.name, src_dir_fd=self.folder, dst_dir_fd=self.folder)
            os.fsync(self.folder)
        except OSError:
            with suppress(OSError):
                os.unlink(draft, dir_fd=self.folder)
            raise


@dataclass(frozen=True)
class Tree:
    """`home` is the root's absolute path as commands see it. `hidden` paths are out of bounds."""

    root: Path
    home: str
    read_only: Sequence[str] = ()
    hidden: Sequence[str] = ()

    @contextmanager
    def locate(self, path: str, *, write: bool = False, links: bool = True) -> Iterator[Spot]:
        """With `write`, it makes missing folders, and refuses what is read-only."""
        folders = [os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)]
        try:
            yield self._descend(path, folders, write, MOST_LINKS if links else 0)
        finally:
            for folder in folders:
                os.close(folder)

    def files(self, path: str, *, links: bool = True) -> Iterator[Spot]:
        """The plain files at or below a path, in order, less `.git`. Use each before the next."""
        with self.locate(path, links=links) as spot:
            if (info := spot.info()) is None:
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
            if stat.S_ISDIR(info.st_mode):
                yield from _below(spot, DEEPEST, self.hidden)
            elif stat.S_ISREG(info.st_mode):
                yield spot

    def relative(self, path: str) -> str | None:
        if f"{path}/".startswith(f"{self.home}/"):
            return path.removeprefix(self.home).lstrip("/")
        return unaliased(path)

    def _descend(self, path: str, folders: list[int], write: bool, links: int) -> Spot:
        ahead = deque(self._names(path, path))
        behind: list[str] = []
        while ahead:
            name = ahead.popleft()
            spot = Spot(folders[-1], name, "/".join([*behind, name]))
            if name == "..":
                if not behind:
                    raise _outside(path)
                behind.pop()
                os.close(folders.pop())
            elif _is_among(spot, self.hidden):
                raise PathRefused(f"{spot.path} is Retinue's own data, not part of the workspace.")
            elif (target := _link_at(spot)) is not None:
                if (links := links - 1) < 0:
                    raise PathRefused(f"{spot.path} is a link that cannot be followed.")
                ahead.extendleft(reversed(self._names(target, path)))
                if target.startswith("/"):
                    ahead.extendleft([".."] * len(behind))
            elif not ahead:
                return self._writable(spot) if write else spot
            elif len(behind) >= DEEPEST:
                raise PathRefused(f"The path is over {DEEPEST} folders deep.")
            else:
                if write and ".." not in ahead and spot.info() is None:
                    with suppress(FileExistsError):
                        os.mkdir(self._writable(spot).name, dir_fd=spot.folder)
                folders.append(spot.open_folder())
                behind.append(name)
        return Spot(folders[-1], ".", "/".join(behind))

    def _names(self, path: str, given: str) -> list[str]:
        if "\0" in path or (relative := self.relative(path)) is None:
            raise _outside(given)
        return [name for name in relative.split("/") if name not in ("", ".")]

    def _writable(self, spot: Spot) -> Spot:
        if _is_among(spot, self.read_only):
            raise PathRefused(f"{spot.path} is read-only. Write to another path.")
        return spot


def _outside(path: str) -> PathRefused:
    return PathRefused(f"{path!r:.300} leads out of the workspace. Use a path inside it.")


def _is_among(spot: Spot, paths: Sequence[str]) -> bool:
    return any(is_within(spot.path, path) for path in paths)


def _link_at(spot: Spot) -> str | None:
    try:
        return os.readlink(spot.name, dir_fd=spot.folder)
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOENT):
            return None
        raise


def _below(spot: Spot, depth: int, hidden: Sequence[str]) -> Iterator[Spot]:
    try:
        folder = spot.open_folder()
    except OSError:  # It is unreadable, or has just been taken away.
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            child = Spot(folder, entry.name, f"{spot.path}/{entry.name}".lstrip("/"))
            if _is_among(child, hidden):
                continue
            if entry.is_file(follow_symlinks=False):
                yield child
            elif entry.is_dir(follow_symlinks=False) and entry.name != ".git" and depth:
                yield from _below(child, depth - 1, hidden)
    finally:
        os.close(folder)
