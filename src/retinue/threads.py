"""Threads for blocking work, apart from asyncio's default pool, which any async tool can fill."""

import asyncio
import contextvars
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_WIDE = 4096  # Threads start only as they are needed.


async def to_thread(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """`asyncio.to_thread` for Retinue's own work, which must never wait for a tool."""
    return await _submit("retinue", partial(function, *args, **kwargs))


async def to_tool_thread(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """`asyncio.to_thread` for a built-in tool, whose work is as long as a model makes it."""
    return await _submit("retinue-builtin", partial(function, *args, **kwargs))


def new_event_loop() -> asyncio.AbstractEventLoop:
    """For when the loop is ours. asyncio looks up host names on the default pool, so it is wide."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(_WIDE, "asyncio"))
    return loop


def _submit(pool: str, work: Callable[[], R]) -> asyncio.Future[R]:
    executor, context = _executor(pool, os.getpid()), contextvars.copy_context()
    return asyncio.get_running_loop().run_in_executor(executor, context.run, work)


@cache
def _executor(name: str, pid: int) -> ThreadPoolExecutor:
    """One for each process: a fork inherits a pool without its threads."""
    return ThreadPoolExecutor(thread_name_prefix=name)
