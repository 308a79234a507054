"""Server-sent events, for every route that streams."""

import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from fastapi import Response
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from retinue.core.errors import RetinueError
from retinue.server.context import Call
from retinue.server.responses import encode

log = logging.getLogger(__name__)

STALLED_FOR = 60
"""Seconds that a client may leave a full socket unread before it is cut off."""

COMMENT_PING = ServerSentEvent(comment="ping", sep="\n")
"""For a protocol whose clients take any data for one of its events."""

STREAMING: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"text/event-stream": {}}}},
}
"""For the decorator of a route that streams."""


def frame(type: str | None, data: object, id: str | None = None) -> bytes:
    """`type` and `id` are ours. What others wrote is in `data`, which as JSON is one line."""
    fields = (f"{name}: {value}\n" for name, value in (("event", type), ("id", id)) if value)
    return b"%sdata: %s\n\n" % ("".join(fields).encode(), encode(data))


class EventStream(EventSourceResponse):
    """Sends frames, and pings between them. It counts against the key's open streams.

    It ends with `frames`, or when the client leaves, the server drains or access is lost.
    """

    def __init__(
        self,
        call: Call,
        frames: AsyncGenerator[bytes],
        ping: ServerSentEvent | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._call = call
        ping = ping or ServerSentEvent('{"type":"ping"}', event="ping", sep="\n")
        super().__init__(
            self._while_allowed(frames),
            headers=headers,
            ping=call.server.settings.ping_interval,
            ping_message_factory=lambda: ping,
            send_timeout=STALLED_FOR,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._call.server.quotas.open_stream(self._call.key):
            try:
                await super().__call__(scope, receive, send)
            except* TimeoutError:
                log.info("Cut off a stream that nobody was reading")

    async def _while_allowed(self, frames: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
        try:
            async with aclosing(frames):
                async for chunk in frames:
                    await self._call.check_if_due()
                    yield chunk
        except (RetinueError, HTTPException) as error:  # The client reconnects, and learns why.
            log.info("A stream ended early: %s", error)
