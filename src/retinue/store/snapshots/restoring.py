"""Making a folder agree with a snapshot: only what differs is written. It all blocks."""

import os
import shutil
import stat
from collections import defaultdict
from collections.abc import Mapping

from retinue.store.snapshots.disk import CLOCK, Disk, Stamp, settled
from retinue.store.snapshots.format import Entry, Index, Piece

DRAFTS = "restoring"


class Restoring:
    """`plan`, then `write` each of `pieces`, then `finish`, which alone changes what is in use."""

    def __init__(self, disk: Disk, wanted: Mapping[bytes, Entry]) -> None:
        self.pieces: dict[Piece, list[tuple[str, int]]] = defaultdict(list)  # and where each goes
        self._disk = disk
        self._wanted = wanted
        self._found: dict[bytes, Stamp] = {}
        self._drafts: dict[bytes, str] = {}

    def plan(self, base: Index, stamps: Mapping[bytes, Stamp | None]) -> None:
        """`stamps` say how the files of `base` looked, so that any change since then is undone."""
        drafts = self._disk.folder / DRAFTS
        shutil.rmtree(drafts, ignore_errors=True)
        drafts.mkdir(parents=True)
        (self._disk.folder / CLOCK).touch()
        self._found = found = self._disk.scan()
        for path, entry in sorted(self._wanted.items()):
            intact = path in found and found[path] == stamps.get(path) and base.get(path) == entry
            first_name = self._first_name(entry)
            if stat.S_ISDIR(entry.mode) or (intact and first_name not in self._drafts):
                continue
            draft = self._drafts[path] = f"{drafts}/{len(self._drafts)}"
            if stat.S_ISLNK(entry.mode):
                os.symlink(entry.target, draft)  # noqa: PTH211
            elif first_name is None:
                for offset, piece in entry.pieces:
                    self.pieces[piece].append((draft, offset))
                file = os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600)
                try:
                    os.ftruncate(file, entry.size)
                finally:
                    os.close(file)

    def write(self, piece: Piece, data: bytes) -> None:
        for draft, offset in self.pieces[piece]:
            with open(draft, "r+b") as file:  # noqa: PTH123
                file.seek(offset)
                file.write(data)

    def finish(self) -> dict[bytes, Stamp | None]:
        disk = self._disk
        for path in sorted(self._found, reverse=True):
            entry, mode = self._wanted.get(path), self._found[path][0]
            if entry is None or stat.S_IFMT(entry.mode) != stat.S_IFMT(mode):
                self._remove(path, mode)
        for path, entry in sorted(self._wanted.items()):
            if stat.S_ISDIR(entry.mode):
                self._make_folder(path, entry)
            elif path in self._drafts:
                disk.widened.pop(path, None)
                self._move_in(path, entry)
        shutil.rmtree(disk.folder / DRAFTS)  # Renaming a file onto its other name leaves both.
        disk.close()
        now = disk.now()
        return settled(disk.scan(), now)

    def _first_name(self, entry: Entry) -> bytes | None:
        first = self._wanted.get(entry.target) if stat.S_ISREG(entry.mode) else None
        return entry.target if first and stat.S_ISREG(first.mode) and not first.target else None

    def _remove(self, path: bytes, mode: int) -> None:
        folder, name = self._disk.locate(path)
        if stat.S_ISDIR(mode):
            shutil.rmtree(os.fsdecode(name), dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)
        self._disk.widened.pop(path, None)
        del self._found[path]

    def _make_folder(self, path: bytes, entry: Entry) -> None:
        if path not in self._found:
            folder, name = self._disk.locate(path)
            os.mkdir(name, 0o700, dir_fd=folder)
        if path not in self._found or self._found[path][0] != entry.mode:
            self._disk.widened[path] = entry.mode

    def _move_in(self, path: bytes, entry: Entry) -> None:
        draft = self._drafts[path]
        if (first_name := self._first_name(entry)) is not None:
            folder, name = self._disk.locate(first_name)
            os.link(name, draft, src_dir_fd=folder, follow_symlinks=False)
        elif stat.S_ISREG(entry.mode):
            os.chmod(draft, stat.S_IMODE(entry.mode))  # noqa: PTH101
            os.utime(draft, ns=(entry.modified_ns, entry.modified_ns))
        folder, name = self._disk.locate(path)
        os.rename(draft, name, dst_dir_fd=folder)
