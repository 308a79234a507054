"""Where the console is, for the request at hand. In someone else's app it may lie under a path."""

from contextvars import ContextVar
from typing import NamedTuple


class Mounting(NamedTuple):
    root: str = ""  # what comes before `/console` and `/v1` in every address
    signs_in: bool = True  # or else the app does


MOUNTING = ContextVar("mounting", default=Mounting())  # noqa: B039
