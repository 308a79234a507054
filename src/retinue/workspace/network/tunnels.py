"""Connections from inside a sandbox, which come as frames, as streams of bytes."""

import asyncio
from collections.abc import Callable, Coroutine

from anyio import BrokenResourceError, EndOfStream
from anyio.abc import ByteStream

from retinue.workspace.guest.frames import CHUNK, Kind

MOST_CONNECTIONS = 256  # of one sandbox, each of which may hold a socket of the host's

Send = Callable[[Kind, int, bytes], None]


class Tunnel(ByteStream):
    def __init__(self, number: int, send: Send) -> None:
        self._number, self._send = number, send
        self._arrived: asyncio.Queue[bytes] = asyncio.Queue(maxsize=1)  # More is a violation.
        self._unread = b""
        self._acknowledged = asyncio.Event()
        self._at_end = self._is_closed = False

    def hear(self, kind: Kind, data: bytes) -> None:
        if kind == Kind.DATA:
            self._arrived.put_nowait(data)
        elif kind == Kind.ACK:
            self._acknowledged.set()

    async def receive(self, max_bytes: int = 65536) -> bytes:
        if not self._unread and not self._at_end:
            self._unread = await self._arrived.get()
            if self._unread:
                self._send(Kind.ACK, self._number, b"")
        if not self._unread:
            self._at_end = True
            raise EndOfStream
        data, self._unread = self._unread[:max_bytes], self._unread[max_bytes:]
        return data

    async def send(self, item: bytes) -> None:
        for start in range(0, len(item), CHUNK):
            if self._is_closed:
                raise BrokenResourceError
            self._acknowledged.clear()
            self._send(Kind.DATA, self._number, item[start : start + CHUNK])
            await self._acknowledged.wait()

    async def send_eof(self) -> None:
        self._send(Kind.DATA, self._number, b"")

    async def aclose(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._send(Kind.CLOSE, self._number, b"")


class Tunnels:
    def __init__(self, serve: Callable[[ByteStream], Coroutine[None, None, None]]) -> None:
        self._serve = serve
        self._open: dict[int, tuple[Tunnel, asyncio.Task[None]]] = {}

    def hear(
        self, kind: Kind, number: int, data: bytes, send: Send, tasks: asyncio.TaskGroup
    ) -> None:
        if found := self._open.get(number):
            tunnel, task = found
            if kind == Kind.CLOSE:
                task.cancel()
            tunnel.hear(kind, data)
        elif kind == Kind.OPEN and len(self._open) >= MOST_CONNECTIONS:
            send(Kind.CLOSE, number, b"")
        elif kind == Kind.OPEN:
            tunnel = Tunnel(number, send)
            task = tasks.create_task(self._serve(tunnel))
            task.add_done_callback(lambda _: self._open.pop(number))
            self._open[number] = tunnel, task

    def close(self) -> None:
        for _, task in self._open.values():
            task.cancel()
