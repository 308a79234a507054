"""The `sessions` commands that read."""

import textwrap
from collections.abc import Iterator
from contextlib import aclosing
from datetime import datetime

import msgspec
from rich.text import Text

from retinue import App, Scope, SessionInfo, ThreadHistory
from retinue.cli.commands.turns import show_ticket
from retinue.cli.setup.opening import existing, look_up
from retinue.cli.ui import display, records
from retinue.cli.ui.text import one_line, plain
from retinue.core import content as c
from retinue.core import facts as f
from retinue.core.status import SessionPhase

PAGE = 100


async def list_sessions(database: str, status: SessionPhase | None, limit: int, json: bool) -> None:
    found: list[SessionInfo] = []
    async with App(existing(database), drive=False) as app:
        after = None
        while len(found) < limit and (after or not found):
            size = min(PAGE, limit - len(found))
            if not (page := await app.list_sessions(status=status, after=after, limit=size)):
                break
            found += page
            after = page.next_cursor
    if json:
        for info in found:
            records.emit({**msgspec.structs.asdict(info), "usage": records.usage(info.usage)})
    elif found:
        _print_table(found)
    else:
        display.say(display.terminal(stderr=True), "No sessions.")


def _print_table(found: list[SessionInfo]) -> None:
    rows: list[list[str | Text]] = []
    for info in found:
        status = Text(info.status, display.STATUS_STYLES.get(info.status, ""))
        created = f"{datetime.fromtimestamp(info.created_at):%Y-%m-%d %H:%M}"
        spent = display.cost(info.usage) if info.usage.cost else display.tokens(info.usage)
        rows.append([info.id, info.expert_id, status, created, spent])
    display.print_table(["SESSION", "EXPERT", "STATUS", "CREATED", "SPENT"], rows)


async def show_session(database: str, session_id: str, members: bool, json: bool) -> None:
    async with look_up(database, session_id) as session:
        status, usage = await session.get_status(), await session.get_usage()
        threads = await session.get_message_history(Scope.all() if members else Scope.root())
        turns, tickets = await session.list_turns(), await session.list_tickets()
    if json:
        return records.emit(
            {
                "id": session.id,
                "expert_id": session.expert_id,
                "status": str(status),
                "metadata": session.metadata,
                "usage": records.usage(usage),
                "turn_ids": [turn.id for turn in turns],
                "tickets": tickets,
                "threads": threads,
            }
        )
    console = display.terminal()
    for thread in threads:
        display.say(console, f"── {thread.expert_id} · {thread.thread_id}", "bold")
        for text, style in _lines(thread):
            display.prose(console, text, style)
        console.print()
    waiting = f", waiting for {status.waiting_for}" if status.waiting_for else ""
    summary = [f"{status}{waiting}", display.count(len(turns), "turn"), display.spent(usage)]
    display.say(console, " · ".join(summary), "bold")
    if turns:
        display.say(console, f"last turn: {turns[-1].id}", "dim")
    for ticket in tickets:
        show_ticket(ticket, database, console)
    return None


def _lines(thread: ThreadHistory) -> Iterator[tuple[str, str]]:
    for message in thread.messages:
        for part in message.parts:
            match part:
                case c.Text() if message.role == "user":
                    yield f"\n{textwrap.indent(plain(part.text), '> ')}", "cyan"
                case c.Text() if message.role == "summary":
                    yield f"\n(Summary) {part.text}", "dim"
                case c.Text():
                    yield part.text, ""
                case c.ToolCall():
                    yield f"  → {display.brief_call(part.name, part.arguments)}", "dim"
                case c.ToolResult():
                    yield f"  ← {one_line(part.text, 160)}", "red" if part.is_error else "dim"
                case c.Image() | c.Document():
                    yield f"> ({part.media_type}, {display.count(len(part.data), 'byte')})", "cyan"


async def tail_session(database: str, session_id: str, after: int, wait: bool, json: bool) -> None:
    console = display.terminal()

    def show(fact: f.Fact) -> None:
        if json:
            return records.emit(records.event(fact))
        where = f"{fact.cursor:>4} {datetime.fromtimestamp(fact.at):%H:%M:%S} {fact.run_id[-6:]:6} "
        line = Text.assemble((where, "dim"), (fact.type, "bold"), f" {one_line(_gist(fact))}")
        return console.print(line, soft_wrap=True)

    async with look_up(database, session_id) as session:
        if wait:
            async with aclosing(session.subscribe_events(after=after)) as facts:
                async for fact in facts:
                    show(fact)
        while not wait and (page := await session.list_events(after=after, limit=PAGE)):
            for fact in page:
                show(fact)
            after = page[-1].cursor


def _gist(fact: f.Fact) -> str:
    match fact:
        case f.ThreadOpened():
            return fact.thread.expert_id
        case f.ExpertDefined():
            return fact.model
        case f.RunQueued():
            return f"{fact.expert_id}: {c.text_of(fact.content)}"
        case f.RunMoved():
            return fact.status
        case f.RunEnded():
            return f"{fact.status} {fact.error.message if fact.error else ''}"
        case f.ModelReplied():
            calls = (display.brief_call(call.name, call.arguments) for call in fact.calls)
            return " ".join([fact.message.text, *calls])
        case f.ModelFailed():
            return fact.error.message
        case f.CallStarted():
            return fact.call_id
        case f.CallFinished():
            return f"{fact.result.name} {fact.result.outcome}: {fact.result.text}"
        case f.TicketOpened(ticket=ticket):
            return f"{ticket.id} {display.brief_call(ticket.tool, ticket.arguments)}"
        case f.TicketClosed():
            return f"{fact.ticket_id} {fact.outcome}{f' by {fact.by}' if fact.by else ''}"
        case f.SteerAccepted():
            return fact.instruction
        case f.HookRuled():
            return f"{fact.hook} {fact.point} {fact.verdict} {fact.reason}"
        case f.HandedOff():
            return f"{fact.to} {fact.reason}"
        case f.Rewound():
            return fact.before
    return ""
