"""Python's cycle collector, which goes over the whole heap again and again while that grows."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For brief work that makes many objects and keeps them all. Never await within it."""
    if not gc.isenabled():  # Whoever did that, perhaps on another thread, is the one to undo it.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
