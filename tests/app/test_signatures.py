"""Tools as people really write them."""

from __future__ import annotations

import functools
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from retinue import App, ToolContext, tool
from retinue.testing import call
from tests.app.support import begin, caller

pytestmark = pytest.mark.sqlite


class Trip(BaseModel):
    day: date
    nights: Annotated[int, Field(gt=0)] = 1


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments, **options):
        return function(*arguments, **options)

    return wrapper


def one_model(trip: Trip) -> str:
    return f"{trip.day.year} {trip.nights}"


def every_kind(context: ToolContext[None], a: int, /, b: Literal["x"] = "x", *, c: date) -> str:
    return f"{a} {b} {c.year}"


def open_ended(**labels: str) -> str:
    return ",".join(labels)


def awkward(function: str, args: str, self: str) -> str:
    return function + args + self


@logged
async def decorated(context: ToolContext, a: int) -> int:
    return a


def scaled(factor: int, a: int) -> int:
    return factor * a


class Desk:
    rate = 3

    async def __call__(self, a: int) -> int:
        return self.rate * a

    def plain(self, a: int) -> int:
        return self.rate * a

    @tool(approval=True)
    async def guarded(self, context: ToolContext, a: int) -> int:
        return self.rate * a


@pytest.mark.parametrize(
    ("function", "arguments", "answer"),
    [
        (one_model, {"day": "2030-01-02"}, "2030 1"),
        (every_kind, {"a": 1, "c": "2030-01-02"}, "1 x 2030"),
        (open_ended, {"p": "1", "q": "2"}, "p,q"),
        (awkward, {"function": "a", "args": "b", "self": "c"}, "abc"),
        (decorated, {"a": 1}, "1"),
        (functools.partial(scaled, 3), {"a": 2}, "6"),
        (Desk(), {"a": 2}, "6"),
        (Desk().plain, {"a": 2}, "6"),
    ],
)
async def test_a_callable_gets_its_arguments(database, function, arguments, answer):
    async with App(database) as app:
        assert (
            await app.run(caller(call("t", **arguments), tool(name="t")(function)), "Go") == answer
        )


async def test_a_method_keeps_its_policy_and_its_instance(database):
    desk = Desk()
    desk.rate = 5
    async with App(database) as app:
        session, turn = await begin(app, caller(call("guarded", a=2), desk.guarded))
        assert await turn.settled() == "awaiting"
        await session.approve((await session.list_tickets())[0].id)
        assert await turn.result() == "10"
    assert await desk.guarded(None, 1) == 5


async def test_a_model_cannot_override_what_a_partial_has_fixed(database):
    fixed = tool(name="t")(functools.partial(scaled, factor=3))
    async with App(database) as app:
        answer = await app.run(caller([call("t", a=2), call("t", a=2, factor=9)], fixed), "Go")
        assert answer.startswith("6|Invalid arguments. factor")
        loose = tool(name="t")(functools.partial(lambda **labels: labels["user"], user="mine"))
        assert await app.run(caller(call("t", user="theirs"), loose), "Go") == "mine"
