"""A folder that no path and no link leads out of, even while a command is changing it.

Paths are walked one name at a time, from descriptor to descriptor. The kernel is never asked to
follow a link: we read it, and follow it ourselves if it stays inside.
"""

import errno
import os
import posixpath
import stat
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path

from retinue.core.errors import InvalidInput
from retinue.core.resolver import ALIASES, is_within, unaliased
from retinue.store.ids import new_id

MOST_LINKS = 40
DEEPEST = 100


class PathRefused(InvalidInput):
    code = "path_refused"


MOVED = (FileNotFoundError, NotADirectoryError, PathRefused)
"""What looking for a path raises once a command has taken it away."""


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
    """`home` is the root's absolute path as commands see it. `hidden` paths are out of bounds.

    `tops` are absolute paths outside the root that can be reached too. They are kept in `system`,
    which stands for `/`.
    """

    root: Path
    home: str
    read_only: Sequence[str] = ()
    hidden: Sequence[str] = ()
    system: Path | None = None
    tops: Sequence[str] = ()

    @contextmanager
    def locate(self, path: str, *, write: bool = False, links: bool = True) -> Iterator[Spot]:
        """With `write`, it makes missing folders, and refuses what is read-only."""
        with closing(_Walk(self, path)) as walk:
            yield walk.to_the_end(write, MOST_LINKS if links else 0)

    def on_host(self, path: str) -> Path:
        """For a path with no link in it."""
        return self.system / path[1:] if self.system and path[0] == "/" else self.root / path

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


class _Walk:
    """The way down one path. Outside the root, `behind` begins with an empty name."""

    def __init__(self, tree: Tree, path: str) -> None:
        self._tree, self._given = tree, path
        self._folders: list[int] = []
        self._behind: list[str] = []
        self._ahead: deque[str] = deque()

    def close(self) -> None:
        while self._folders:
            os.close(self._folders.pop())

    def to_the_end(self, write: bool, links: int) -> Spot:
        tree, ahead, behind = self._tree, self._ahead, self._behind
        self._start_at(self._given)
        while ahead:
            name = ahead.popleft()
            spot = Spot(self._folders[-1], name, "/".join([*behind, name]))
            if name == "..":
                self._go_up()
            elif spot.path in ALIASES:
                self._start_at(spot.path)
            elif _is_among(spot, tree.hidden):
                raise PathRefused(f"{spot.path} is Retinue's own data, not part of the workspace.")
            elif (target := _link_at(spot)) is not None:
                if (links := links - 1) < 0:
                    raise PathRefused(f"{spot.path} is a link that cannot be followed.")
                self._start_at(target) if target.startswith("/") else self._add(target)
            elif not ahead:
                return self._checked(spot, write)
            elif len(behind) >= DEEPEST:
                raise PathRefused(f"The path is over {DEEPEST} folders deep.")
            else:
                self._go_down(spot, write)
        here = "/" if behind == [""] else "/".join(behind)
        return self._checked(Spot(self._folders[-1], ".", here), False)

    def _start_at(self, path: str) -> None:
        tree = self._tree
        relative = tree.relative(path)
        folder = tree.root if relative is not None else tree.system if tree.tops else None
        if "\0" in path or folder is None:
            raise self._outside()
        self.close()
        self._folders.append(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        self._behind[:] = [""] if relative is None else []
        self._add(path if relative is None else relative)

    def _add(self, path: str) -> None:
        self._ahead.extendleft(name for name in reversed(path.split("/")) if name not in ("", "."))

    def _go_up(self) -> None:
        if len(self._folders) == 1:
            self._start_at("/")
        else:
            self._behind.pop()
            os.close(self._folders.pop())

    def _go_down(self, spot: Spot, write: bool) -> None:
        on_the_way = any(path.startswith(f"{spot.path}/") for path in self._tree.tops)
        if not on_the_way:
            self._checked(spot, False)
        if write and ".." not in self._ahead and spot.info() is None:
            with suppress(FileExistsError):
                os.mkdir(
                    (spot if on_the_way else self._checked(spot, True)).name, dir_fd=spot.folder
                )
        self._folders.append(spot.open_folder())
        self._behind.append(spot.name)

    def _checked(self, spot: Spot, write: bool) -> Spot:
        is_at_a_top = any(f"{spot.path}/".startswith(f"{top}/") for top in self._tree.tops)
        if spot.path.startswith("/") and not is_at_a_top:
            raise self._outside()
        if write and _is_among(spot, self._tree.read_only):
            raise PathRefused(f"{spot.path} is read-only. Write to another path.")
        return spot

    def _outside(self) -> PathRefused:
        others = "".join(f", or in {top}" for top in self._tree.tops[:10])
        return PathRefused(
            f"{self._given!r:.300} leads out of the workspace. Use a path inside it{others}."
        )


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
            child = Spot(folder, entry.name, posixpath.join(spot.path, entry.name))
            if _is_among(child, hidden):
                continue
            if entry.is_file(follow_symlinks=False):
                yield child
            elif entry.is_dir(follow_symlinks=False) and entry.name != ".git" and depth:
                yield from _below(child, depth - 1, hidden)
    finally:
        os.close(folder)
