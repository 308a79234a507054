"""What the workers run. Its tools write to a ledger that no commit can undo."""

import asyncio
import json
import os
import random
from contextlib import suppress
from pathlib import Path

from retinue import Expert, Flow, StepIndeterminate, Team, ToolContext, flow, tool, workspace_tools
from retinue.testing import ScriptedModel, call

NOTE = "echo {order} >>outputs/orders; sleep 0.2; cp outputs/orders {order}; cat outputs/orders"


async def _enter(context, name, order):
    """The pauses leave room for a fault before the effect, and after it."""
    await asyncio.sleep(random.uniform(0, 0.3))
    with Path(os.environ["RETINUE_LEDGER"]).open("a") as ledger:
        ledger.write(f"{context.session_id} {context.call_id} {name} {order}\n")
    await asyncio.sleep(random.uniform(0, 0.3))
    return "entered"


async def ship(context: ToolContext, order: str) -> str:
    """Ship an order."""
    return await _enter(context, "ship", order)


@tool(idempotent=True)
async def reserve(context: ToolContext, order: str) -> str:
    """Reserve an order's stock."""
    return await _enter(context, "reserve", order)


@tool(approval=True)
async def charge(context: ToolContext, order: str) -> str:
    """Take payment for an order."""
    return await _enter(context, "charge", order)


def _lead(asked):
    order = asked.prompt
    match [result.name for result in asked.results]:
        case []:
            return [
                call("spawn_expert", expertId="cashier", task=order),
                call("reserve", order=order),
                call("ship", order=order),
                call("bash", command=NOTE.format(order=order)),
            ]
        case ["spawn_expert", *_]:
            spawned = json.loads(asked.results[0].text)
            return call("wait_experts", invocationIds=[spawned["invocationId"]])
    return f"All done with {order}"


def _cashier(asked):
    return "That is paid for" if asked.results else call("charge", order=asked.prompt)


SHOP = Team(
    "shop",
    Expert(
        "lead",
        model=ScriptedModel(_lead, delay=0.05),
        tools=[reserve, ship, *workspace_tools("bash")],
    ),
    [Expert("cashier", model=ScriptedModel(_cashier, delay=0.05), tools=[charge])],
)

CLERK = Expert("clerk", model=ScriptedModel("x" * 40_000))  # It makes a blob.


@flow(experts=[CLERK])
async def stocktake(flow: Flow, shelf: str) -> str:
    with suppress(StepIndeterminate):  # It is given up after three crashes.
        await flow.step("reserve", _enter_step, "reserve", shelf, idempotent=True)
    await flow.run("count", CLERK, shelf)
    with suppress(StepIndeterminate):  # A crash leaves it unknown, and it is not repeated.
        await flow.step("ship", _enter_step, "ship", shelf)
    return "Taken."


async def _enter_step(context: ToolContext, name: str, shelf: str) -> str:
    return await _enter(context, name, shelf)


EXPERTS = [SHOP, stocktake]
