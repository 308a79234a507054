"""Connections to one provider, in pools that stay small.

An HTTP client goes over all of its connections as each request begins and ends. With a hundred of
them, that is a third of what a request costs it.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from ssl import SSLContext

import httpx2

POOL_SIZE = 6
KEPT_IDLE = 5.0  # seconds, after which httpx would not use a connection again


@dataclass
class _Pool:
    http: httpx2.AsyncClient
    busy: int = 0
    last_used: float = 0.0


class Pools:
    """The `first` is the SDK's client. Like it, the others take proxies from the environment."""

    def __init__(self, first: httpx2.AsyncClient) -> None:
        self._first = first
        self._pools = [_Pool(first)]

    @contextmanager
    def client(self) -> Iterator[httpx2.AsyncClient]:
        """For one request. The earliest with room, whose connections are likeliest to be open."""
        pool = next((each for each in self._pools if each.busy < POOL_SIZE), None)
        if pool is None:
            jar, hooks = self._first.cookies.jar, self._first.event_hooks
            pool = _Pool(httpx2.AsyncClient(verify=self._trust, cookies=jar, event_hooks=hooks))
            self._pools.append(pool)
        pool.busy += 1
        try:
            yield pool.http
        finally:
            pool.busy -= 1
            pool.last_used = time.monotonic()

    async def close_idle(self) -> None:
        """A client closes its old connections at its next request, and a burst's may have none."""
        while len(self._pools) > 1:
            last = self._pools[-1]
            if last.busy or time.monotonic() - last.last_used < KEPT_IDLE:
                return
            await self._pools.pop().http.aclose()

    async def aclose(self) -> None:
        while len(self._pools) > 1:
            await self._pools.pop().http.aclose()

    @cached_property
    def _trust(self) -> SSLContext:
        return httpx2.create_ssl_context()  # It takes 30 ms.
