"""A FastAPI app with its own users, whose chat page talks to Retinue. No key goes to a browser.

npm install --prefix examples/chat && npm run build --prefix examples/chat
RETINUE_MODEL=anthropic:claude-haiku-4-5 uvicorn --app-dir examples/chat app:api
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import users
from fastapi import FastAPI, Request
from fastapi.staticfiles import StaticFiles

from retinue import App, Expert, ToolContext, tool
from retinue.asgi import Access, router


@tool(approval=True)
def book_table(context: ToolContext, restaurant: str, guests: int) -> str:
    """Book a table for tonight."""
    return f"Booked {restaurant} for {guests}, in the name of {context.metadata['user']}."


concierge = Expert("concierge", instructions="Help guests plan an evening.", tools=[book_table])

app = App(
    os.environ.get("RETINUE_DB", "chat.db"),
    experts=[concierge],
    model=os.environ.get("RETINUE_MODEL"),
    on_restart="continue",
)


def authorize(request: Request) -> Access | None:
    name = users.signed_in(request)
    return Access(name) if name else None


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with app:
        yield


api = FastAPI(title="Concierge", lifespan=lifespan)
api.include_router(users.routes)
api.mount("/retinue", router(app, authorize=authorize))
api.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
