"""Connections to one provider, in pools that stay small.

An HTTP client goes over all of its connections as each request begins and ends. With a hundred of
them, that is a third of what a request costs it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from ssl import SSLContext

import httpx2

POOL_SIZE = 6


class Pools:
    """The `first` is the SDK's client. Like it, the others take proxies from the environment."""

    def __init__(self, first: httpx2.AsyncClient) -> None:
        self._first = first
        self._busy = {first: 0}

    @contextmanager
    def client(self) -> Iterator[httpx2.AsyncClient]:
        """For one request. The earliest with room, whose connections are likeliest to be open."""
        client = next((each for each, busy in self._busy.items() if busy < POOL_SIZE), None)
        if client is None:
            jar, hooks = self._first.cookies.jar, self._first.event_hooks
            client = httpx2.AsyncClient(verify=self._trust, cookies=jar, event_hooks=hooks)
        self._busy[client] = self._busy.get(client, 0) + 1
        try:
            yield client
        finally:
            self._busy[client] -= 1

    async def aclose(self) -> None:
        for client in list(self._busy)[1:]:
            await client.aclose()

    @cached_property
    def _trust(self) -> SSLContext:
        return httpx2.create_ssl_context()  # It takes 30 ms.
