"""A support bot as a team would deploy it, in a FastAPI app under several workers.

    export SUPPORT_MODELS=anthropic:claude-haiku-4-5,openai:gpt-5.4
    uvicorn --app-dir examples/support_bot app:api --workers 4

The workers share nothing but the database, so any of them can take any request, and one finishes
the turn of another that has died. There is no sign-in: put yours in front of these routes.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from shop import Shop
from support import HouseRules, team

from retinue import App, NotFound, RetinueError, Session, StorageError, Ticket, Turn

app = App(
    os.environ.get("RETINUE_DB", "support.db"),
    experts=[team],  # So this worker drives any support session that has no driver.
    hooks=[HouseRules()],
    deps=Shop(os.environ.get("SHOP_DB", "shop.db")),
    on_restart="continue",
    retention=timedelta(days=30),
)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with app:
        yield


api = FastAPI(title="Support bot", lifespan=lifespan)


class Message(BaseModel):
    id: str  # The client's own, so that it can send a message again without repeating it.
    text: str


class Verdict(BaseModel):
    approved: bool
    by: str
    arguments: dict[str, Any] | None = None  # Such as a lower amount.
    reason: str = ""


async def conversation(customer: str) -> Session:
    return await app.open_session(team, customer, metadata={"customer": customer})


@api.post("/customers/{customer}/messages")
async def send(customer: str, message: Message) -> dict[str, Any]:
    session = await conversation(customer)
    return await settled(
        await session.prompt(message.text, request_id=message.id, on_busy="interrupt")
    )


@api.get("/customers/{customer}/turns/{turn_id}")
async def poll(customer: str, turn_id: str) -> dict[str, Any]:
    return await settled(await (await conversation(customer)).get_turn(turn_id))


@api.get("/approvals")
async def inbox() -> list[Ticket]:
    return await app.list_tickets()


@api.post("/approvals/{session_id}/{ticket}", status_code=204)
async def decide(session_id: str, ticket: str, verdict: Verdict) -> None:
    session = await app.get_session(session_id)
    if verdict.approved:
        await session.approve(ticket, by=verdict.by, arguments=verdict.arguments)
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
