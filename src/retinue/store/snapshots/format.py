"""How a snapshot is stored.

Content is cut into pieces, which are known by their SHA-256 and kept in packs. Paths are spread by
hash over shards, which are pieces too, and a root lists the shards. So a snapshot writes the pieces
and shards that changed and a root, and points into its forerunners' packs for the rest.

A snapshot's id is its number in the session and a random part. Its root is the object of that name,
and its packs add `-1`, `-2` and so on.
"""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from retinue.store.storage.objects import session_folder

PIECE_BYTES = 2**20
PACK_BYTES = 8 * 2**20
SHARDS = 256


class Piece(Struct, frozen=True, array_like=True, gc=False):
    sha256: bytes
    pack: str
    start: int
    end: int


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """A file, a folder or a symbolic link, as `mode` says.

    `target` is what a link says or, for a file, the first of its other names. A file's `pieces`
    each come after their offset, and what none covers is a hole.
    """

    mode: int
    target: bytes = b""
    modified_ns: int = 0
    size: int = 0
    pieces: tuple[tuple[int, Piece], ...] = ()


Shard = Mapping[bytes, Entry]
Root = Mapping[int, Piece]


@dataclass(frozen=True)
class Index:
    """A whole snapshot but for its files' content. Successive ones share unchanged shards."""

    root: Root = field(default_factory=dict)
    shards: Mapping[int, Shard] = field(default_factory=dict)

    def get(self, path: bytes) -> Entry | None:
        return self.shards.get(shard_of(path), {}).get(path)

    def entries(self) -> Iterator[tuple[bytes, Entry]]:
        for shard in self.shards.values():
            yield from shard.items()


def shard_of(path: bytes) -> int:
    return zlib.crc32(path) % SHARDS


def folder_of(session_id: str) -> str:
    return f"{session_folder(session_id)}/snapshots"


def id_of(name: str) -> str:
    """Of the snapshot that wrote an object."""
    return "-".join(name.split("-")[:2])


def encode(value: Shard | Root) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(value))


def decode_shard(data: bytes) -> Shard:
    return msgspec.msgpack.decode(zlib.decompress(data), type=dict[bytes, Entry])


def decode_root(data: bytes) -> Root:
    return msgspec.msgpack.decode(zlib.decompress(data), type=dict[int, Piece])
