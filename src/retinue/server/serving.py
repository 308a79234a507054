"""One server process, from its socket to its drain."""

import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import uvicorn
from fastapi import APIRouter

from retinue.core.errors import InvalidInput
from retinue.server.context import Server
from retinue.server.factory import create_api
from retinue.server.settings import Settings

REQUEST_GRACE = 5
"""Seconds that requests under way get to finish when the server drains."""

KEEP_ALIVE = 75
"""Longer than clients and proxies keep an idle connection, so that it is they who close it."""


async def serve(
    server: Server,
    listener: socket.socket,
    routers: Sequence[APIRouter],
    ready: Callable[[Server, str], Awaitable[None]],
) -> None:
    """Until SIGTERM or SIGINT. `ready` gets the URL, before the first request is answered."""
    config = uvicorn.Config(
        create_api(server, routers),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE,
        timeout_graceful_shutdown=REQUEST_GRACE,
    )
    http = uvicorn.Server(config)
    with _stopping_on_signals(http):
        await ready(server, _url(listener))
        await http.serve([listener])


def listen(settings: Settings) -> socket.socket:
    """It comes before the app opens, so that a server that cannot listen takes no session."""
    _allow_many_sockets()
    host, port = settings.host, settings.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InvalidInput(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def _stopping_on_signals(http: uvicorn.Server) -> Iterator[None]:
    """uvicorn raises the signal again once it has stopped, which must not cut the drain short."""
    stops = signal.SIGINT, signal.SIGTERM
    before = {number: signal.signal(number, http.handle_exit) for number in stops}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _allow_many_sockets() -> None:
    """The usual soft limit, 1,024 files, is less than one key's streams."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
