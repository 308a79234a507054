"""Notices over NOTIFY.

They are sent after the commits that they speak of, not inside them: PostgreSQL commits notifying
transactions one at a time, which would end group commit.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from retinue.core.errors import StorageError
from retinue.dispatch.notices import Fragment, Moved, Notice
from retinue.store.ids import new_id
from retinue.store.postgres.listener import notify
from retinue.store.postgres.pool import Pool

CHANNEL = "retinue_notices"
PAUSE = 0.02
PAYLOAD_BYTES = 7999
PIECE = 1000  # characters, each at most 6 bytes of JSON: with the longest ids, one payload

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Notice).decode


class Broadcast:
    """A payload is the sender's name, then one notice to a line."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._sender = new_id("from")
        self._outbox: dict[str, list[Notice]] = {}
        self._filled = asyncio.Event()

    def tell(self, notice: Notice) -> None:
        waiting = self._outbox.setdefault(notice.session_id, [])
        if waiting and (joined := _joined(waiting[-1], notice)):
            waiting[-1] = joined
        else:
            waiting.append(notice)
        self._filled.set()

    async def run(self) -> None:
        """A notice goes at once, and those that follow within the pause go together."""
        while True:
            await self._filled.wait()
            await self.flush()
            await asyncio.sleep(PAUSE)

    async def flush(self) -> None:
        outbox, self._outbox = self._outbox, {}
        self._filled.clear()
        lines = (_encode(p) for each in outbox.values() for notice in each for p in _pieces(notice))
        if payloads := list(_packed(self._sender.encode(), lines)):
            try:
                await notify(self._pool, CHANNEL, payloads)
            except StorageError:
                pass
            except asyncio.CancelledError:  # The app is closing, and will flush once more.
                self._outbox = outbox | self._outbox
                raise

    def receive(self, payload: str, hear: Callable[[Notice], None]) -> None:
        sender, *lines = payload.split("\n")
        if sender == self._sender:
            return
        for line in lines:
            with suppress(msgspec.DecodeError):  # From another version, in mid-upgrade.
                hear(_decode(line))


def _joined(first: Notice, second: Notice) -> Notice | None:
    if isinstance(first, Moved) or isinstance(second, Moved):
        return first if first == second else None
    a, b = first.delta, second.delta
    if (a.run_id, first.attempt, a.channel) != (b.run_id, second.attempt, b.channel) or a.call_id:
        return None
    return replace(first, delta=replace(a, text=a.text + b.text))


def _pieces(notice: Notice) -> Iterator[Notice]:
    """Long text goes in pieces. A tool's report of progress is one message, and is cut short."""
    if not isinstance(notice, Fragment) or len(text := notice.delta.text) <= PIECE:
        yield notice
        return
    for start in range(0, PIECE if notice.delta.call_id else len(text), PIECE):
        delta = replace(notice.delta, text=text[start : start + PIECE])
        yield replace(notice, offset=notice.offset + start, delta=delta)


def _packed(sender: bytes, lines: Iterable[bytes]) -> Iterator[str]:
    payload = sender
    for line in lines:
        if len(payload) + 1 + len(line) > PAYLOAD_BYTES:
            yield payload.decode()
            payload = sender
        payload += b"\n" + line
    if payload != sender:
        yield payload.decode()
