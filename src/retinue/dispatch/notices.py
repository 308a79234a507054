"""What one process tells the others. Any of it may be lost: the store is the only authority."""

from msgspec import Struct

from retinue.core.output import Delta


class Moved(Struct, frozen=True, array_like=True, tag="m"):
    """The session has new facts or a new driver, or is gone."""

    session_id: str


class Fragment(Struct, frozen=True, array_like=True, tag="f"):
    """A delta, placed: the log's head, its run's step, and the characters that came before it."""

    session_id: str
    head: int
    attempt: int
    offset: int
    delta: Delta


Notice = Moved | Fragment
