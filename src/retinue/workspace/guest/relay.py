"""The sandbox's one way out: a port on its loopback, whose connections are carried to the host."""

from __future__ import annotations

import selectors
import socket
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from .frames import CHUNK, Kind

Send = Callable[[Kind, int, bytes], None]


class Relay:
    def __init__(self, selector: selectors.BaseSelector, send: Send) -> None:
        self.selector, self.send = selector, send
        self.connections: dict[int, _Connection] = {}
        self._numbers = count(1)
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._listener.setblocking(False)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        selector.register(self._listener, selectors.EVENT_READ, self._accept)

    def hear(self, kind: Kind, number: int, data: bytes) -> None:
        if connection := self.connections.get(number):
            connection.hear(kind, data)

    def _accept(self) -> None:
        with suppress(OSError):
            number = next(self._numbers)
            self.connections[number] = _Connection(self, number, self._listener.accept()[0])
            self.send(Kind.OPEN, number, b"")


class _Connection:
    def __init__(self, relay: Relay, number: int, client: socket.socket) -> None:
        self._relay, self._number, self._client = relay, number, client
        self._unsent = b""
        self._may_read = True
        client.setblocking(False)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._watch()

    def hear(self, kind: Kind, data: bytes) -> None:
        if kind == Kind.CLOSE:
            return self._close()
        if kind == Kind.ACK:
            self._may_read = True
        elif data:
            self._unsent = data
        else:
            with suppress(OSError):
                self._client.shutdown(socket.SHUT_WR)
        return self._move()

    def _move(self) -> None:
        send = self._relay.send
        if self._number not in self._relay.connections:
            return None
        try:
            with suppress(BlockingIOError):
                if self._unsent:
                    self._unsent = self._unsent[self._client.send(self._unsent) :]
                    if not self._unsent:
                        send(Kind.ACK, self._number, b"")
            with suppress(BlockingIOError):
                if self._may_read:
                    send(Kind.DATA, self._number, self._client.recv(CHUNK))
                    self._may_read = False
        except OSError:
            send(Kind.CLOSE, self._number, b"")
            return self._close()
        return self._watch()

    def _watch(self) -> None:
        selector = self._relay.selector
        with suppress(KeyError):
            selector.unregister(self._client)
        events = selectors.EVENT_READ * self._may_read | selectors.EVENT_WRITE * bool(self._unsent)
        if events:
            selector.register(self._client, events, self._move)

    def _close(self) -> None:
        self._may_read, self._unsent = False, b""
        self._watch()
        self._client.close()
        del self._relay.connections[self._number]
