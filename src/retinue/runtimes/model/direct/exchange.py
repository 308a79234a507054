"""One request on the direct path. Its response is kept, so that pydantic-ai can read it anew."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import httpx2
import msgspec
from pydantic_ai import messages as ai

from retinue.runtimes.model.direct.format import Channel, Reader, Show, Unusual, expect

_EVENT = re.compile(rb"(?:event: ?([\w.]+)\n)?data: ?(.+)")
_COMMENTS = re.compile(rb"(?::.*\n)*(?::.*)?")
_LONGEST_DRAIN = 1.0  # seconds


class Exchange(httpx2.AsyncByteStream):
    """`heard` is called after each read from the network."""

    def __init__(
        self, http: httpx2.AsyncClient, request: httpx2.Request, heard: Callable[[], None]
    ) -> None:
        self._http, self._request, self._heard = http, request, heard
        self._response: httpx2.Response | None = None
        self._rest: AsyncIterator[bytes] | None = None
        self._received: list[bytes] = []
        self._error: Exception | None = None

    @property
    def answered(self) -> bool:
        return self._response is not None

    async def read(self, reader: Reader) -> ai.ModelResponse:
        """Send the request, and read an ordinary reply. Otherwise raises `Unusual`."""
        try:
            self._response = await self._http.send(self._request, stream=True)
            self._rest = self._response.aiter_bytes()
            self._heard()
            expect(self._response.status_code == 200)
            await self._read_events(self._rest, reader)
        except (Unusual, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise Unusual from None
        except Exception as error:  # What it means is for the SDK to say.
            self._error = error
            raise Unusual from None
        return reader.whole()

    async def _read_events(self, stream: AsyncIterator[bytes], reader: Reader) -> None:
        pending = bytearray()
        async for data in stream:
            self._received.append(data)
            expect(b"\r" not in data)
            searched = max(len(pending) - 1, 0)
            pending += data
            if (end := pending.rfind(b"\n\n", searched)) >= 0:
                events = bytes(pending[:end]).split(b"\n\n")
                del pending[: end + 2]
                for event in events:
                    if not (fields := _EVENT.fullmatch(event)):
                        expect(_COMMENTS.fullmatch(event))
                    elif fields[2] == b"[DONE]" and reader.ends_with_done:
                        reader.whole()  # Or else it is to be read again, and not drained.
                        self._heard()
                        await _drain(stream)
                        return
                    else:
                        reader.read(*fields.groups())
            self._heard()
        expect(not pending)

    async def again(self, request: httpx2.Request) -> httpx2.Response:
        """The response from its start, or the error that came in its place."""
        if (response := self._response) is None:
            assert self._error is not None
            raise self._error
        headers = response.headers.copy()
        headers.pop("content-encoding", None)
        return httpx2.Response(
            response.status_code,
            headers=headers,
            stream=self,
            request=request,
            extensions=response.extensions,
        )

    async def __aiter__(self) -> AsyncIterator[bytes]:
        assert self._rest is not None
        for data in self._received:
            yield data
        if self._error is not None:
            raise self._error
        async for data in self._rest:
            self._heard()
            yield data

    async def aclose(self) -> None:
        if self._response is not None:
            await self._response.aclose()


async def _drain(stream: AsyncIterator[bytes]) -> None:
    """A connection is only used again if its response was read to the end."""
    with suppress(Exception):  # The reply is whole, whatever becomes of the connection.
        async with asyncio.timeout(_LONGEST_DRAIN):
            async for _ in stream:
                pass


class Shown:
    """Counts what is shown, so that a reply that is read again is not shown twice."""

    def __init__(self, show: Show) -> None:
        self._show = show
        self._characters = {"message": 0, "thought": 0}

    def first(self, channel: Channel, text: str) -> None:
        self._characters[channel] += len(text)
        self._show(channel, text)

    def again(self, channel: Channel, text: str) -> None:
        known = self._characters[channel]
        self._characters[channel] = max(known - len(text), 0)
        if new := text[known:]:
            self._show(channel, new)
