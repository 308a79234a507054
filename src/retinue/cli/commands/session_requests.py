"""`retinue sessions show --requests`."""

import textwrap
from datetime import datetime

from retinue import SentRequest
from retinue.cli.setup.opening import look_up
from retinue.cli.ui import display, records
from retinue.views.request_text import sections_of


async def show_requests(database: str, session_id: str, turn_id: str | None, json: bool) -> None:
    async with look_up(database, session_id) as session:
        turns = [await session.get_turn(turn_id)] if turn_id else await session.list_turns()
        for turn in turns:
            for request in await turn.list_requests():
                if json:
                    usage = records.usage(request.usage)
                    records.emit({"turn_id": turn.id, **dict(request), "usage": usage})
                else:
                    _print(turn.id, request)


def _print(turn_id: str, request: SentRequest) -> None:
    console, began = display.terminal(), datetime.fromtimestamp(request.began_at)
    display.say(console, f"── {turn_id} · {request.expert_id} · {request.model}", "bold")
    for label, text in sections_of(request):
        display.say(console, label, "red" if label == "Fault" else "cyan")
        display.prose(console, textwrap.indent(text, "  "))
    took = f"{began:%H:%M:%S}, {request.ended_at - request.began_at:.2f} s"
    display.say(console, f"{took} · {display.spent(request.usage)}", "dim")
    console.print()
