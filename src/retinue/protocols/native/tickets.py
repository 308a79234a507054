"""Tickets: one session's, the tenant's inbox, and their answers."""

import json
from typing import Literal

from fastapi import Response
from pydantic import Field, JsonValue

from retinue.core.commands import Answer
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.paging import LongLimit
from retinue.server.responses import respond
from retinue.server.wire import Id, Wire
from retinue.service import commands

router = keyed_router("/v1/retinue", "retinue")

_TICKET = "/sessions/{session_id}/tickets/{ticket_id}"


class _Answer(Wire):
    by: Id | None = None


class Approval(_Answer):
    """`by` is recorded with the answer. By default it is the key's id.

    With `arguments`, the call runs with those in place of all of the ticket's.
    """

    arguments: dict[str, JsonValue] = Field(default_factory=dict)


class Denial(_Answer):
    reason: str = ""


class Result(_Answer):
    """The model reads a string as it is, and any other `content` as JSON."""

    content: JsonValue
    is_error: bool = False


class Answered(Wire):
    id: str
    outcome: Literal["approved", "denied", "submitted"]


@router.get("/tickets")
async def list_inbox(call: Caller, limit: LongLimit = 100, page: str | None = None) -> Response:
    """The open tickets of every session, oldest first."""
    tickets = await call.tenancy.list_tickets(page or None, limit)
    return respond({"data": list(tickets), "next_page": tickets.next_cursor})


@router.get("/sessions/{session_id}/tickets")
async def list_tickets(call: Caller, session_id: str) -> Response:
    tickets = (await call.session(session_id)).tickets()
    return respond({"data": tickets, "next_page": None})


@router.post(f"{_TICKET}/approve")
async def approve(
    call: Caller, session_id: str, ticket_id: str, body: Approval | None = None
) -> Answered:
    body = body or Approval()
    by = body.by or call.key.id
    changed = body.arguments if "arguments" in body.model_fields_set else None
    answer = commands.verdict(ticket_id, True, None, by, call.server.limits, changed)
    return await _answer(call, session_id, answer)


@router.post(f"{_TICKET}/deny")
async def deny(
    call: Caller, session_id: str, ticket_id: str, body: Denial | None = None
) -> Answered:
    body = body or Denial()
    by = body.by or call.key.id
    answer = commands.verdict(ticket_id, False, body.reason, by, call.server.limits)
    return await _answer(call, session_id, answer)


@router.post(f"{_TICKET}/result")
async def submit_result(call: Caller, session_id: str, ticket_id: str, body: Result) -> Answered:
    by, given = body.by or call.key.id, body.content
    text = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    answer = commands.result(ticket_id, text, body.is_error, by, call.server.limits)
    return await _answer(call, session_id, answer)


async def _answer(call: Call, session_id: str, answer: Answer) -> Answered:
    response = Answered(id=answer.ticket_id, outcome=answer.outcome)
    await (await call.session(session_id)).submit([answer], call.also(lambda _: response))
    return response
