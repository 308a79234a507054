"""Turns: prompting, their usage, run trees and requests, steering, interrupts and going back."""

from typing import Annotated, Any, Literal

from fastapi import Response
from pydantic import Field, JsonValue

from retinue.core.acceptance import accept_prompt
from retinue.core.commands import Interrupt
from retinue.core.facts import Fact, RunEnded
from retinue.core.rules.scheduling import turn_status
from retinue.core.run_tree import RunNode, turn_usage
from retinue.core.status import Delivery, OnBusy
from retinue.core.usage import Usage
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.paging import Limit, position
from retinue.server.responses import respond
from retinue.server.wire import Id, Wire
from retinue.service import commands
from retinue.service.session import SessionService

router = keyed_router("/v1/retinue/sessions/{session_id}/turns", "retinue")


class NewRetry(Wire):
    """The same `request_id` gives the same turn."""

    request_id: Id | None = None


class NewTurn(NewRetry):
    """Tools, hooks and instructions read `context` as `context.turn`."""

    content: Annotated[str, Field(min_length=1)]
    context: dict[str, JsonValue] | None = None
    on_busy: OnBusy = "queue"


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
    session = await call.session(session_id)
    turns = await session.turns()
    numbers, start = range(len(turns)), position(page)
    wanted = numbers[start:] if order == "asc" else numbers[start::-1]
    data = [await _shown(session, turns[n].id) for n in wanted[:limit]]
    return respond({"data": data, "next_page": str(wanted[limit]) if wanted[limit:] else None})


@router.post("")
async def create_turn(call: Caller, session_id: str, body: NewTurn) -> Outcome:
    """Send a prompt. With `on_busy: steer`, the turn may be the one that was under way."""
    session, limits = await call.session(session_id), call.server.limits
    prompt = commands.prompt(accept_prompt(body.content, limits), body.request_id)
    prompt = commands.with_options(prompt, body.context, body.on_busy, limits)
    turn = await session.prompt(prompt, may_repeat=True, also=call.also(_accepted))
    return _accepted(turn.id)


@router.get("/{turn_id}")
async def get_turn(call: Caller, session_id: str, turn_id: str) -> Response:
    return respond(await _shown(await _session_with(call, session_id, turn_id), turn_id))


@router.get("/{turn_id}/requests")
async def list_requests(
    call: Caller, session_id: str, turn_id: str, limit: Limit = 20, page: str | None = None
) -> Response:
    """What each of the turn's attempts sent to a model, and what came back."""
    start = position(page) or 0
    requests = await (await call.session(session_id)).requests(turn_id)
    data, more = requests[start : start + limit], start + limit < len(requests)
    next_page = str(start + limit) if more else None
    return respond({"data": list(map(dict, data)), "next_page": next_page})


@router.post("/{turn_id}/retry")
async def retry_turn(
    call: Caller, session_id: str, turn_id: str, body: NewRetry | None = None
) -> Outcome:
    """A new turn goes on from where the session's last one failed or was interrupted."""
    session = await _session_with(call, session_id, turn_id)
    new = commands.prompt((), body.request_id if body else None)
    return _accepted((await session.retry(turn_id, new, call.also(_accepted))).id)


@router.post("/{turn_id}/rewind")
async def rewind_turn(call: Caller, session_id: str, turn_id: str) -> Outcome:
    """Hide this turn and later ones from the model. The log keeps them."""
    response = _accepted(turn_id)
    await (await call.session(session_id)).rewind(turn_id, call.also(lambda _: response))
    return response


@router.post("/{turn_id}/steer")
async def steer_turn(call: Caller, session_id: str, turn_id: str, body: Steering) -> Outcome:
    session = await _session_with(call, session_id, turn_id)
    steer = commands.steer(turn_id, body.instruction, body.delivery, call.server.limits)
    response = _accepted(turn_id)
    await session.submit([steer], call.also(lambda _: response))
    return response


@router.post("/{turn_id}/interrupt")
async def interrupt_turn(call: Caller, session_id: str, turn_id: str) -> Outcome:
    """A turn that has not begun is cancelled."""
    session = await _session_with(call, session_id, turn_id)

    def show(facts: list[Fact]) -> Outcome:
        ends = (x.status.value for x in facts if isinstance(x, RunEnded) and x.run_id == turn_id)
        return Outcome.model_validate({"id": turn_id, "outcome": next(ends, "already_terminal")})

    return show(await session.submit([Interrupt(turn_id)], call.also(show)))


def usage_fields(usage: Usage) -> dict[str, Any]:
    """The stored form leaves out what is zero. `cost` is dollars, as a decimal string, or null."""
    return {name: getattr(usage, name) for name in (*usage.__struct_fields__, "total_tokens")}


async def _session_with(call: Call, session_id: str, turn_id: str) -> SessionService:
    session = await call.session(session_id)
    await session.find_turn(turn_id)
    return session


def _accepted(turn_id: str) -> Outcome:
    return Outcome(id=turn_id, outcome="accepted")


async def _shown(session: SessionService, turn_id: str) -> dict[str, Any]:
    state = session.state
    turn = await session.turn_state(turn_id, state)
    return {
        "id": turn_id,
        "request_id": turn.request_id,
        "status": turn.root.status if turn.root.status.ended else turn_status(state, turn),
        "usage": usage_fields(turn_usage(turn)),
        "run_tree": _node(await session.run_tree(turn_id, state)),
    }


def _node(run: RunNode) -> dict[str, Any]:
    fields = {name: getattr(run, name) for name in run.__struct_fields__}
    return fields | {"usage": usage_fields(run.usage), "children": list(map(_node, run.children))}
