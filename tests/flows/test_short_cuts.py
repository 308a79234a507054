"""What the short cuts on a step's way must not change."""

import asyncio
import gc
import weakref
from contextvars import ContextVar

import pytest

from retinue import App, Flow, TurnFailed, flow
from retinue.app.edge import wiring_of
from tests.flows.support import run


async def test_a_result_is_kept_though_its_task_is_cancelled_as_it_commits(database):
    ran = []

    async def careless(n):
        ran.append(n)
        asyncio.current_task().cancel()
        return n

    @flow
    async def twice(flow: Flow):
        return [await flow.step(str(n), careless, n) for n in range(2)]

    async with App(database) as app, asyncio.timeout(20):
        store, append = wiring_of(app).store, wiring_of(app).store.append

        async def slow_to_send(commit):
            await asyncio.sleep(0)
            await append(commit)

        store.append = slow_to_send
        assert await run(app, twice) == ran == [0, 1]


async def test_a_session_is_due_in_every_step_and_not_afterwards(database):
    async def due():
        return len(await wiring_of(app).store.sessions.due(0))

    @flow
    async def looking(flow: Flow):
        return [await flow.step(str(n), due) for n in range(3)]

    async with App(database) as app:
        assert (await run(app, looking), await due()) == ([1, 1, 1], 0)


async def test_context_variables_pass_neither_to_a_step_nor_from_one(tmp_path):
    variable = ContextVar("variable", default="unset")

    async def swap():
        before = variable.get()
        variable.set("by a step")
        return before

    @flow
    async def setting(flow: Flow):
        variable.set("by the flow")
        return [await flow.step(str(n), swap) for n in range(2)]

    async with App(tmp_path / "flows.db") as app:
        assert await run(app, setting) == ["unset", "unset"]


async def test_a_steps_function_is_not_kept_alive(tmp_path):
    functions = []

    @flow
    async def closing_over(flow: Flow):
        async def function():
            return 1

        functions.append(weakref.ref(function))
        return await flow.step("one", function)

    async with App(tmp_path / "flows.db") as app:
        assert await run(app, closing_over) == 1
    gc.collect()
    assert [function() for function in functions] == [None]


async def test_an_argument_in_the_place_of_a_keyword_is_refused(tmp_path):
    async def pay(*, amount):
        return amount

    @flow
    async def paying(flow: Flow):
        return await flow.step("pay", pay, 5)

    async with App(tmp_path / "flows.db") as app:
        with pytest.raises(TurnFailed, match="too many positional arguments"):
            await run(app, paying)
