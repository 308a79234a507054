"""Reading standard input."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from retinue.core.errors import InvalidInput


def decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f"Standard input is not UTF-8, at byte {error.start}.") from None


@contextmanager
def ended_by_ctrl_c() -> Iterator[None]:
    """For a read that blocks the event loop. asyncio would only cancel the task, and read on."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
