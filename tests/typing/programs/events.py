from typing import assert_type

from retinue import Event, Session, Status, Ticket, ToolCall, ToolResult, Turn, Usage
from retinue.events import Failure, TicketOpened
from retinue.output import TicketItem


async def follow(session: Session) -> None:
    async for event in session.subscribe_events():
        assert_type(event, Event)
        if event.type == "ticket.opened":
            assert_type(event, TicketOpened)
            await session.approve(event.ticket.id)
        elif event.type == "run.ended":
            assert_type(event.error, Failure | None)
        match event.type:
            case "call.finished":
                assert_type(event.result, ToolResult)
            case "model.replied" | "model.failed":
                assert_type(event.usage, Usage)


def mistaken(event: Event) -> object:
    if event.type == "run.started":
        return event.ticket  # type: ignore[attr-defined]
    return event.type == "run.begun"  # type: ignore[comparison-overlap]


async def show(turn: Turn) -> None:
    async for item in turn.subscribe_output():
        if item.channel == "ticket":
            assert_type(item, TicketItem)
            assert_type(item.value, Ticket)
        elif item.channel == "tool":
            assert_type(item.value, ToolCall | ToolResult)
        elif item.channel == "run":
            assert_type(item.value, Status)
