"""Which of a server's settings are secrets. Hiding them all would garble its results."""

import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, urlsplit

from retinue.definitions.mcp import MCPServer

_SECRET_NAME = re.compile("(auth|authorization|cookie|key|password|secret|token)s?$", re.IGNORECASE)
_SHORTEST = 6
_LONG_HEADER = 20  # Headers have all sorts of names, and the settings among them are short.


def secrets_of(server: MCPServer) -> Iterator[str]:
    query = parse_qsl(urlsplit(server.url or "").query)
    for name, value in *server.env.items(), *query:
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST:
            yield value
    for name, value in server.headers.items():
        if len(value) >= (_SHORTEST if _SECRET_NAME.search(name) else _LONG_HEADER):
            yield value
            # A server may repeat only what follows `Bearer`, or a cookie's name.
            parts = re.findall(r"(?:^\w+ +|[\w.-]+=)([^\s;]+)", value)
            yield from (part for part in parts if len(part) >= _SHORTEST)
