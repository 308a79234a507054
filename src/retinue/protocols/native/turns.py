"""Turns: their usage and run trees, steering and interrupts."""

from typing import Annotated, Any, Literal

from fastapi import Response
from pydantic import Field

from retinue.app.session import Session
from retinue.app.turn import Turn
from retinue.core.acceptance import accept_prompt
from retinue.core.commands import Interrupt, Steer
from retinue.core.content import text_of
from retinue.core.facts import Fact, RunEnded
from retinue.core.run_tree import RunNode
from retinue.core.status import Delivery
from retinue.core.usage import Usage
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.paging import Limit, position
from retinue.server.responses import respond
from retinue.server.wire import Wire

router = keyed_router("/v1/retinue/sessions/{session_id}/turns", "retinue")


class Steering(Wire):
    instruction: Annotated[str, Field(min_length=1)]
    delivery: Delivery


class Outcome(Wire):
    id: str
    outcome: Literal["accepted", "interrupted", "cancelled", "already_terminal"]


@router.get("")
async def list_turns(
    call: Caller,
    session_id: str,
    order: Literal["asc", "desc"] = "asc",
    limit: Limit = 20,
    page: str | None = None,
) -> Response:
    """Each with its `status`, `usage` and `run_tree`."""
    turns = await (await handle(call, session_id)).list_turns()
    numbers, start = range(len(turns)), position(page)
    wanted = numbers[start:] if order == "asc" else numbers[start::-1]
    data = [await _shown(turns[n]) for n in wanted[:limit]]
    return respond({"data": data, "next_page": str(wanted[limit]) if wanted[limit:] else None})


@router.get("/{turn_id}")
async def get_turn(call: Caller, session_id: str, turn_id: str) -> Response:
    return respond(await _shown(await _turn(call, session_id, turn_id)))


@router.post("/{turn_id}/steer")
async def steer_turn(call: Caller, session_id: str, turn_id: str, body: Steering) -> Outcome:
    await _turn(call, session_id, turn_id)
    instruction = text_of(accept_prompt(body.instruction, call.server.limits, "instruction"))
    steer = Steer(turn_id, instruction, body.delivery)
    response = Outcome(id=turn_id, outcome="accepted")
    await (await call.session(session_id)).submit([steer], call.also(lambda _: response))
    return response


@router.post("/{turn_id}/interrupt")
async def interrupt_turn(call: Caller, session_id: str, turn_id: str) -> Outcome:
    """A turn that has not begun is cancelled."""
    await _turn(call, session_id, turn_id)

    def show(facts: list[Fact]) -> Outcome:
        ends = (x.status.value for x in facts if isinstance(x, RunEnded) and x.run_id == turn_id)
        return Outcome.model_validate({"id": turn_id, "outcome": next(ends, "already_terminal")})

    session = await call.session(session_id)
    return show(await session.submit([Interrupt(turn_id)], call.also(show)))


def usage_fields(usage: Usage) -> dict[str, Any]:
    """The stored form leaves out what is zero. `cost` is dollars, as a decimal string, or null."""
    return {name: getattr(usage, name) for name in (*usage.__struct_fields__, "total_tokens")}


async def handle(call: Call, session_id: str) -> Session[Any]:
    live = await call.tenancy.current(session_id)
    return Session(call.tenancy, live, None, await call.tenancy.inputs.manifest(live))


async def _turn(call: Call, session_id: str, turn_id: str) -> Turn[Any]:
    return await (await handle(call, session_id)).get_turn(turn_id)


async def _shown(turn: Turn[Any]) -> dict[str, Any]:
    tree = await turn.get_run_tree()
    return {
        "id": turn.id,
        "request_id": turn.request_id,
        "status": tree.status if tree.status.ended else await turn.get_status(),
        "usage": usage_fields(_total(tree)),
        "run_tree": _node(tree),
    }


def _total(run: RunNode) -> Usage:
    return sum(map(_total, run.children), run.usage)


def _node(run: RunNode) -> dict[str, Any]:
    fields = {name: getattr(run, name) for name in run.__struct_fields__}
    return fields | {"usage": usage_fields(run.usage), "children": list(map(_node, run.children))}
