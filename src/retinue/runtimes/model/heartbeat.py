"""Any byte from a provider is a sign of life.

While a model thinks unseen, its stream holds only pings and comments, which the SDKs drop. So this
listens beneath them, on their HTTP client.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import httpx2

from retinue.runtimes.model.servers import http_client_of

_listener: ContextVar[Callable[[], None] | None] = ContextVar("listener", default=None)


@contextmanager
def listening(sdks: list[object], heard: Callable[[], None]) -> Iterator[None]:
    """Calls `heard` as this task's responses arrive. Others' requests are left as they are."""
    for sdk in sdks:
        if (http := http_client_of(sdk)) and _tap not in http.event_hooks["response"]:
            http.event_hooks["response"].append(_tap)
    token = _listener.set(heard)
    try:
        yield
    finally:
        _listener.reset(token)


async def _tap(response: httpx2.Response) -> None:
    if (heard := _listener.get()) and isinstance(response.stream, httpx2.AsyncByteStream):
        heard()
        response.stream = _Tapped(response.stream, heard)


class _Tapped(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, heard: Callable[[], None]) -> None:
        self._stream, self._heard = stream, heard

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for data in self._stream:
            self._heard()
            yield data

    async def aclose(self) -> None:
        await self._stream.aclose()
