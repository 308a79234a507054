from fastapi import FastAPI

from retinue import Event, Session, ThreadHistory, Ticket, Turn, Usage


def routes(session: Session) -> FastAPI:
    api = FastAPI()

    @api.get("/events")
    async def events() -> list[Event]:
        return await session.list_events()

    @api.get("/tickets")
    async def tickets() -> list[Ticket]:
        return await session.list_tickets()

    @api.get("/turns")
    async def turns() -> list[Turn[str]]:
        return await session.list_turns()

    @api.get("/usage")
    async def usage() -> Usage:
        return await session.get_usage()

    @api.get("/history")
    async def history() -> list[ThreadHistory]:
        return await session.get_message_history()

    return api
