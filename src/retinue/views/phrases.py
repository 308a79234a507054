"""Tickets and events in a line of text, for a protocol that has nothing better to show them in."""

import json

from retinue.core.facts import Ticket
from retinue.views import events as e


def question(ticket: Ticket) -> str:
    asks = "asks to run" if ticket.kind == "approval" else "needs the result of"
    arguments = json.dumps(ticket.arguments, ensure_ascii=False)
    return f"{ticket.expert_id} {asks} {ticket.tool} with {arguments}."


def activity_in(event: e.Event) -> str | None:
    """What a tool is at."""
    match event:
        case e.CallMade():
            return f"{event.expert_id} calls {event.call.name}"
        case e.Progressed():
            return event.text
    return None
