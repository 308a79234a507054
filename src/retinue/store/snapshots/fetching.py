"""Reading a session's snapshots from storage. Every byte is checked before it is used."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Iterator
from functools import partial
from hashlib import sha256

from retinue.core.facts import Snapshot
from retinue.store.snapshots import format
from retinue.store.snapshots.disk import to_the_end
from retinue.store.snapshots.format import Index, Piece
from retinue.store.storage.objects import Missing, Storage, lost

AT_ONCE = 8
GAP = 2**18  # bytes that are quicker to read and drop than to ask around


class Fetcher:
    def __init__(self, storage: Storage, session_id: str) -> None:
        self._storage = storage
        self._session_id = session_id

    async def index(self, snapshot: Snapshot | None, known: Index) -> Index:
        """Only the shards that `known` lacks are read."""
        if snapshot is None:
            return Index()
        data = await self._get(snapshot.id)
        self._check(snapshot.id, data, bytes.fromhex(snapshot.sha256))
        root = format.decode_root(data)
        shards = {known.root[number]: shard for number, shard in known.shards.items()}

        def keep(piece: Piece, data: bytes) -> None:
            shards[piece] = format.decode_shard(data)

        await self.pieces(set(root.values()) - shards.keys(), keep)
        return Index(root, {number: shards[piece] for number, piece in root.items()})

    async def pieces(self, wanted: Iterable[Piece], use: Callable[[Piece, bytes], None]) -> None:
        """`use` is called on threads. Neighbours in a pack share a request."""

        def hand_over(span: list[Piece], data: bytes) -> None:
            for piece in span:
                part = data[piece.start - span[0].start : piece.end - span[0].start]
                self._check(piece.pack, part, piece.sha256)
                use(piece, part)

        async def work() -> None:
            for span in spans:
                data = await self._get(span[0].pack, span[0].start, span[-1].end)
                await to_the_end(partial(hand_over, span, data))

        spans = _spans(wanted)
        await together(work, AT_ONCE)

    async def _get(self, name: str, start: int = 0, end: int | None = None) -> bytes:
        try:
            return await self._storage.get(self._key(name), start, end)
        except Missing:
            raise lost(self._storage, self._session_id, self._key(name), "missing") from None

    def _check(self, name: str, data: bytes, digest: bytes) -> None:
        if sha256(data).digest() != digest:
            raise lost(self._storage, self._session_id, self._key(name), "damaged")

    def _key(self, name: str) -> str:
        return f"{format.folder_of(self._session_id)}/{name}"


async def together(work: Callable[[], Coroutine[None, None, None]], times: int) -> None:
    """The first failure stops the others, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(times):
                tasks.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from failures.exceptions[0].__cause__


def _spans(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    span: list[Piece] = []
    for piece in sorted(pieces, key=lambda piece: (piece.pack, piece.start)):
        if span and (piece.pack != span[-1].pack or piece.start > span[-1].end + GAP):
            yield span
            span = []
        span.append(piece)
    if span:
        yield span
