"""From a folder to the objects of a snapshot: only what the last one lacks."""

import errno
import os
import secrets
import stat
from collections.abc import Generator, Iterator, Mapping
from hashlib import sha256

from retinue.core.facts import Snapshot
from retinue.store.snapshots import format
from retinue.store.snapshots.disk import Disk, Stamp, changing, settled
from retinue.store.snapshots.format import PACK_BYTES, PIECE_BYTES, Entry, Index, Piece, shard_of

Object = tuple[str, bytes]


class Saving:
    """`stamps` say how the files of `base` looked on the disk, and `known` has its pieces.

    Once `objects` has ended, `index` and `stamps` are those of the new `snapshot`, which is None
    if nothing had changed.
    """

    def __init__(
        self,
        disk: Disk,
        number: int,
        base: Index,
        stamps: Mapping[bytes, Stamp | None],
        known: Mapping[bytes, Piece],
    ) -> None:
        self.index, self.stamps = base, stamps
        self.snapshot: Snapshot | None = None
        self.added: dict[bytes, Piece] = {}
        self._disk, self._known = disk, known
        self._id = f"{number}-{secrets.token_hex(8)}"
        self._pack, self._packs = bytearray(), 0

    def objects(self, *, even_if_same: bool) -> Generator[Object, None, None]:
        """It blocks, and holds one pack at a time."""
        now, found, before = self._disk.now(), self._disk.scan(), self.stamps
        if found == before and not even_if_same:
            return
        suspects = {path: stamp for path, stamp in found.items() if before.get(path) != stamp}
        changes: dict[bytes, Entry | None] = dict.fromkeys(before.keys() - found.keys())
        for path in sorted(suspects):
            changes[path] = None
            with changing():
                yield from self._read(path, suspects[path], changes)
        passed_over = {path: None for path in suspects if changes[path] is None}
        self.stamps = found | settled(suspects, now) | passed_over
        yield from self._write_index(changes, even_if_same)

    def _read(
        self, path: bytes, stamp: Stamp, changes: dict[bytes, Entry | None]
    ) -> Iterator[Object]:
        """Pipes, sockets and devices are left out."""
        mode, *_, first_name = stamp
        if stat.S_ISDIR(mode):
            changes[path] = Entry(mode)
            return
        folder, name = self._disk.locate(path)
        if stat.S_ISLNK(mode):
            changes[path] = Entry(mode, os.readlink(name, dir_fd=folder))
        elif stat.S_ISREG(mode):
            file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            try:
                if stat.S_ISREG((info := os.fstat(file)).st_mode):
                    pieces = []
                    for offset, data in _parts_of(file, info.st_size):
                        pieces.append((offset, self._keep(data)))
                        yield from self._flush(PACK_BYTES)
                    changes[path] = Entry(
                        mode, first_name, info.st_mtime_ns, info.st_size, (*pieces,)
                    )
            finally:
                os.close(file)

    def _write_index(
        self, changes: dict[bytes, Entry | None], even_if_same: bool
    ) -> Iterator[Object]:
        base, changed = self.index, dict[int, dict[bytes, Entry]]()
        for path, entry in changes.items():
            if entry != base.get(path):
                if (number := shard_of(path)) not in changed:
                    changed[number] = dict(base.shards.get(number, {}))
                if entry is None:
                    del changed[number][path]
                else:
                    changed[number][path] = entry
        if not changed and not even_if_same:
            return
        root = dict(base.root)
        for number, shard in changed.items():
            root[number] = self._keep(format.encode(shard))
            yield from self._flush(PACK_BYTES)
        yield from self._flush(1)
        yield self._id, (encoded := format.encode(root))
        self.index = Index(root, {**base.shards, **changed})
        self.snapshot = Snapshot(self._id, sha256(encoded).hexdigest())

    def _keep(self, data: bytes) -> Piece:
        digest = sha256(data).digest()
        if (piece := self._known.get(digest) or self.added.get(digest)) is None:
            pack, start = f"{self._id}-{self._packs + 1}", len(self._pack)
            piece = self.added[digest] = Piece(digest, pack, start, start + len(data))
            self._pack += data
        return piece

    def _flush(self, least: int) -> Iterator[Object]:
        if len(self._pack) >= least:
            self._packs += 1
            full, self._pack = bytes(self._pack), bytearray()
            yield f"{self._id}-{self._packs}", full


def _parts_of(file: int, size: int) -> Iterator[tuple[int, bytes]]:
    """Holes are not read, so a sparse file costs only what it holds."""
    offset = 0
    while offset < size:
        try:
            offset = os.lseek(file, offset, os.SEEK_DATA) // PIECE_BYTES * PIECE_BYTES
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        if offset >= size or not (data := os.pread(file, min(PIECE_BYTES, size - offset), offset)):
            return
        yield offset, data
        offset += PIECE_BYTES
