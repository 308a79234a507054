"""A support bot whose large refunds wait for a person, in a FastAPI app under several workers.

    export RETINUE_MODEL=anthropic:claude-haiku-4-5
    uvicorn --app-dir examples/support_bot app:api --workers 4

The workers share nothing but the database, so any of them can take any request, and one finishes
the turn of another that has died. There is no sign-in: put yours in front of these routes.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any

import shop
from fastapi import Depends, FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from retinue import (
    App,
    Expert,
    NotFound,
    RetinueError,
    SessionExists,
    StorageError,
    ToolContext,
    Turn,
    tool,
)

LARGEST_UNAPPROVED_CENTS = 2000


@tool(idempotent=True)
def list_orders(context: ToolContext[shop.Shop]) -> list[dict[str, Any]]:
    """The customer's orders, with what was paid and what has been refunded."""
    return context.deps.orders(context.metadata["customer"])


def is_large(context: ToolContext[shop.Shop], arguments: dict[str, Any]) -> bool:
    return bool(arguments["cents"] > LARGEST_UNAPPROVED_CENTS)


@tool(approval=is_large, idempotent=True)
def refund(context: ToolContext[shop.Shop], order: str, cents: int) -> str:
    """Refund an order, in whole or in part. An order can be refunded once."""
    # A call keeps its id when it is retried after a crash, so the shop pays only once.
    context.deps.refund(context.metadata["customer"], order, cents, key=context.call_id)
    return f"Refunded {cents} cents."


support = Expert(
    "support",
    instructions="Help the customer with their orders. Look an order up before you refund it.",
    tools=[list_orders, refund],
)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, App]]:
    async with App(
        os.environ.get("RETINUE_DB", "support.db"),
        experts=[support],  # So this worker drives any support session that has no driver.
        model=os.environ["RETINUE_MODEL"],
        deps=shop.Shop(os.environ.get("SHOP_DB", "shop.db")),
        on_restart="continue",
    ) as app:
        yield {"app": app}


def current_app(request: Request) -> App:
    app: App = request.state.app
    return app


api = FastAPI(title="Support bot", lifespan=lifespan)
Retinue = Annotated[App, Depends(current_app)]


class Message(BaseModel):
    id: str  # The client's own, so that it can send a message again without repeating it.
    text: str


class Verdict(BaseModel):
    approved: bool
    by: str
    reason: str = ""


@api.post("/customers/{customer}/messages")
async def send(app: Retinue, customer: str, message: Message) -> dict[str, Any]:
    with suppress(SessionExists):
        await app.create_session(support, session_id=customer, metadata={"customer": customer})
    session = await app.resume_session(support, customer)
    return await settled(await session.prompt(message.text, request_id=message.id))


@api.get("/customers/{customer}/turns/{turn_id}")
async def poll(app: Retinue, customer: str, turn_id: str) -> dict[str, Any]:
    session = await app.get_session(customer)
    return await settled(await session.get_turn(turn_id))


@api.get("/approvals")
async def inbox(app: Retinue) -> list[dict[str, Any]]:
    tickets = await app.list_tickets()
    return [{"customer": each.session_id, "ticket": each.id, **each.arguments} for each in tickets]


@api.post("/customers/{customer}/approvals/{ticket}", status_code=204)
async def decide(app: Retinue, customer: str, ticket: str, verdict: Verdict) -> None:
    session = await app.get_session(customer)
    if verdict.approved:
        await session.approve(ticket, by=verdict.by)
    else:
        await session.deny(ticket, verdict.reason, by=verdict.by)


async def settled(turn: Turn) -> dict[str, Any]:
    status = await turn.settled()
    reply = await turn.result() if status == "succeeded" else None
    return {"turn": turn.id, "status": status, "reply": reply}


@api.exception_handler(RetinueError)
async def refuse(_: Request, error: RetinueError) -> JSONResponse:
    status = 404 if isinstance(error, NotFound) else 503 if isinstance(error, StorageError) else 400
    return JSONResponse({"code": error.code, "message": str(error)}, status)
