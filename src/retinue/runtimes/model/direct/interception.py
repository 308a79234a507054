"""Answering an SDK's next request ourselves: to see what it would send, or to have it read a
response that has already come."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

import httpx2

_Answer = Callable[[httpx2.Request], Awaitable[httpx2.Response]]

_answers: ContextVar[list[_Answer] | None] = ContextVar("answers", default=None)


def make_interceptable(http: httpx2.AsyncClient) -> None:
    """Only for a client that nobody else has."""

    async def send(request: httpx2.Request, **options: Any) -> httpx2.Response:
        if answers := _answers.get():
            return await answers.pop()(request)
        return await type(http).send(http, request, **options)

    cast(Any, http).send = send


@contextmanager
def answering(answer: _Answer) -> Iterator[None]:
    """This task's next request gets that answer. Any later one is really sent."""
    token = _answers.set([answer])
    try:
        yield
    finally:
        _answers.reset(token)
