"""Calling users' functions, sync or async, without letting them block or end the event loop."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from retinue.catalog.redaction import mask_passwords
from retinue.core.content import storable


async def call_user(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Raises only `Exception`s, and cancellation that was really meant for the caller."""
    try:
        if inspect.iscoroutinefunction(function):
            return await function(*args, **kwargs)
        result = await _on_a_thread(partial(function, *args, **kwargs))
        return await result if inspect.isawaitable(result) else result
    except SystemExit as stop:
        raise RuntimeError(f"it tried to exit with {stop.code!r}") from stop
    except asyncio.CancelledError as cancelled:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("something that it awaited was cancelled") from cancelled
    except (Exception, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as odd:  # Such as `pytest.fail`, or a group that holds a cancellation.
        raise RuntimeError(describe(odd)) from odd


def describe(error: BaseException) -> str:
    """Its type and text, less the passwords of any connection strings in it."""
    name = type(error).__name__
    with suppress(Exception):  # Its `__str__` is a user's code too.
        return mask_passwords(storable(f"{name}: {error}".removesuffix(": ")))
    return name


def _on_a_thread(function: Callable[[], Any]) -> asyncio.Future[Any]:
    """A daemon thread each: a pool would make calls queue, and a hung one would block exit."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(function())
        except StopIteration as stop:  # An asyncio future refuses to carry it.
            outcome.set_exception(RuntimeError(describe(stop)))
        except BaseException as error:
            outcome.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), name="retinue-tool", daemon=True).start()
    return asyncio.wrap_future(outcome)
