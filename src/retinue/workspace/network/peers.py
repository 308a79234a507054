"""One end of an HTTP/1.1 connection. h11 reads and writes it, and this moves the bytes."""

from collections.abc import AsyncIterator, Iterable

import h11
from anyio import EndOfStream
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteStream

Headers = list[tuple[bytes, bytes]]

_OF_ONE_HOP = (
    *(b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection"),
    *(b"expect", b"te", b"trailer", b"upgrade"),
)


class Peer:
    """`role` is ours."""

    def __init__(self, stream: ByteStream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=2**17)
        self._stream = stream

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            if self.http.they_are_waiting_for_100_continue:
                await self.send(h11.InformationalResponse(status_code=100, headers=[]))
            try:
                self.http.receive_data(await self._stream.receive())
            except EndOfStream:
                self.http.receive_data(b"")
        return event

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self.receive(), h11.Data):
            yield bytes(event.data)

    async def send(self, event: h11.Event) -> None:
        if data := self.http.send(event):
            await self._stream.send(data)

    async def send_body(self, chunks: AsyncIterator[bytes]) -> None:
        async for chunk in chunks:
            if chunk:
                await self.send(h11.Data(chunk))
        await self.send(h11.EndOfMessage())

    async def answer(self, status: int, reason: str, text: str) -> None:
        """The proxy's own answer, and its last on this connection."""
        if self.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        body = f"{text}\n".encode()
        headers = [("Content-Length", str(len(body))), ("Connection", "close")]
        headers.append(("Content-Type", "text/plain; charset=utf-8"))
        await self.send(h11.Response(status_code=status, reason=reason, headers=headers))
        await self.send(h11.Data(body))

    def detach(self) -> BufferedByteStream:
        """The stream after a CONNECT, with whatever was read ahead."""
        stream = BufferedByteStream(self._stream)
        stream.feed_data(self.http.trailing_data[0])
        return stream


def passed_on(message: h11.Request | h11.Response) -> Headers:
    return without(message.headers.raw_items(), *_OF_ONE_HOP)


def without(headers: Iterable[tuple[bytes, bytes]], *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


def header(headers: Headers, name: bytes) -> bytes:
    return b",".join(value for each, value in headers if each.lower() == name).lower()
