"""A retry of a flow goes on from what had finished, at any depth."""

import asyncio

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from retinue import App, Expert, Flow, StepFailed, TurnFailed, flow
from retinue.testing import ScriptedModel, call
from tests.flows.support import started


def failing_once(done):
    def ship():
        done.append("ship")
        if done.count("ship") == 1:
            raise OSError("down")

    return ship


async def retried(database, root):
    async with App(database) as app:
        _, turn = await started(app, root)
        with pytest.raises(TurnFailed):
            await turn.result()
        return await (await turn.retry()).result()


async def test_a_flow_within_a_flow_within_a_flow(database):
    done = []

    @flow
    async def order(flow: Flow):
        await flow.step("charge", done.append, "charge")
        await flow.step("ship", failing_once(done))

    def around(inner):
        @flow(id=f"around_{inner.id}", experts=[inner])
        async def outer(flow: Flow):
            await flow.run("inner", inner, "Go")

        return outer

    await retried(database, around(around(order)))
    assert done == ["charge", "ship", "ship"]


async def test_an_expert_sees_what_it_had_done(database):
    done, faults = [], [ModelHTTPError(401, "scripted")]

    def charge() -> str:
        done.append("charge")
        return "Charged"

    def script(request):
        if "Charged" not in repr(request.messages):
            return call("charge")
        if faults:
            raise faults.pop()
        return "Done"

    clerk = Expert("clerk", model=ScriptedModel(script), tools=[charge])

    @flow(experts=[clerk])
    async def root(flow: Flow):
        return await flow.run("charge", clerk, "Charge")

    assert (await retried(database, root), done) == ("Done", ["charge"])


@pytest.mark.parametrize("idempotent", [True, False])
async def test_a_step_that_was_stopped_runs_again_only_if_idempotent(database, idempotent):
    done, began = [], asyncio.Event()

    async def slow():
        done.append("slow")
        if not began.is_set():
            began.set()
            await asyncio.Event().wait()

    async def ship():
        await began.wait()
        failing_once(done)()

    @flow
    async def root(flow: Flow):
        await flow.gather(flow.step("slow", slow, idempotent=idempotent), flow.step("ship", ship))

    if idempotent:
        await retried(database, root)
    else:
        with pytest.raises(TurnFailed, match="'slow' was cut short"):
            await retried(database, root)
    assert done.count("slow") == 1 + idempotent


async def test_a_failure_that_the_flow_has_made_up_for_stands(database):
    done = []

    @flow
    async def order(flow: Flow):
        try:
            await flow.step("ship", failing_once(done))
        except StepFailed:
            await flow.step("refund", done.append, "refund")
            raise

    with pytest.raises(TurnFailed, match="down"):
        await retried(database, order)
    assert done == ["ship", "refund"]
