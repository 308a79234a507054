"""Seeing one turn through, and reporting it to a person or to a script."""

import asyncio
import sys
from contextlib import aclosing, redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from typing import TextIO

import typer
from rich.console import Console

from retinue import InvalidInput, Status, Ticket, Turn, TurnNotFound
from retinue.cli.setup.opening import Opened, Target, command, open_session
from retinue.cli.ui import display, records
from retinue.cli.ui.exits import Exit, complain
from retinue.cli.ui.progress import View, interrupted_by_ctrl_c
from retinue.cli.ui.prompts import Keyboard, ask_about
from retinue.cli.ui.stdin import decoded, ended_by_ctrl_c
from retinue.cli.ui.text import plain
from retinue.core.acceptance import accept_name, accept_prompt
from retinue.core.errors import LimitExceeded
from retinue.core.facts import Failure
from retinue.core.rules.scheduling import has_work
from retinue.core.usage import Usage
from retinue.service.limits import default_limits


@dataclass(frozen=True)
class Reporting:
    """`stdout` is kept for the report. What the user's own code prints goes to stderr."""

    json: bool
    timeout: float | None
    stdout: TextIO = field(default_factory=lambda: sys.stdout)


@dataclass(frozen=True)
class TurnReport:
    """What `--json` prints."""

    session_id: str
    turn_id: str
    status: Status
    output: object
    error: Failure | None
    usage: Usage
    tickets: list[Ticket]

    @property
    def exit(self) -> Exit:
        if self.status == "succeeded":
            return Exit.SUCCEEDED
        if self.error is None:
            return Exit.AWAITING
        failed = self.status == "failed" or self.error.code == "timeout"
        return Exit.FAILED if failed else Exit.INTERRUPTED


async def run_turn(target: Target, prompt: str, request_id: str | None, how: Reporting) -> Exit:
    content = accept_prompt(_standard_input() if prompt == "-" else prompt, default_limits())
    if request_id is not None:
        accept_name(request_id, "request id")
        if target.session_id is None:
            raise InvalidInput("A request id belongs to a session. Pass --session too.")
    with redirect_stdout(sys.stderr):
        async with open_session(target) as opened:
            parts = [*content, *opened.prompt_files]
            turn = await opened.session.prompt(parts, request_id=request_id)
            return await _see_through(target, opened, turn, how)


async def resume_turn(target: Target, how: Reporting) -> Exit:
    with redirect_stdout(sys.stderr):
        async with open_session(target, create=False) as opened:
            session = opened.session
            if not (turns := await session.list_turns()):
                raise TurnNotFound(f"Session {session.id} has no turn yet. Start one with `run`.")
            return await _see_through(target, opened, turns[-1], how)


def _standard_input() -> str:
    limit = default_limits().prompt_bytes
    with ended_by_ctrl_c():
        data = sys.stdin.buffer.read(limit + 1)
    if len(data) > limit:
        raise LimitExceeded(f"The prompt is over {limit:,} bytes (Limits.prompt_bytes).")
    return decoded(data)


async def _see_through(target: Target, opened: Opened, turn: Turn, how: Reporting) -> Exit:
    session, reader, _ = opened
    console, timed_out = display.terminal(stderr=True), False
    async with interrupted_by_ctrl_c(turn), View.open(turn, reader, console, speaks=False) as view:
        stay = partial(_stay_for_harness, target, opened, view, console, set())
        try:
            await asyncio.wait_for(view.settle(stay), how.timeout)
        except TimeoutError:
            timed_out = await turn.interrupt() != "already_terminal"
    if console.is_terminal:
        view.print_tree()
        display.say(console, f"  session {session.id}\n", "dim")

    status, error = await turn.get_status(), (await turn.get_run_tree()).error
    if timed_out:
        error = Failure("timeout", f"The turn took over {how.timeout:g} s, and was interrupted.")
    outcome = TurnReport(
        session.id,
        turn.id,
        status,
        await turn.result() if status == "succeeded" else None,
        error,
        await turn.get_usage(),
        [] if status.ended else await session.list_tickets(),
    )
    with redirect_stdout(how.stdout):
        if how.json:
            records.emit({**vars(outcome), "usage": records.usage(outcome.usage)})
        else:
            if view.tree.root.status == "queued":
                display.say(console, "This prompt is queued behind a turn that awaits an answer.")
            _tell(outcome, target, console)
    if status.ended:
        await target.save_outputs(session)
    return outcome.exit


async def _stay_for_harness(
    target: Target, opened: Opened, view: View, console: Console, shown: set[str]
) -> bool:
    """Leaving would end a harness that is in mid-step, and revoke its tickets."""
    session, reader, _ = opened
    state, keyboard = reader.state, Keyboard()
    if has_work(state) or view.turn.id not in state.turns:
        return True  # It has moved on already.
    if not any(run.in_step for run in state.active()):
        return False
    tickets = list(state.tickets())
    if keyboard.is_terminal:
        try:
            await ask_about(tickets[0], view, session, console, keyboard)
        except EOFError:
            await view.turn.interrupt()
        return True
    for ticket in tickets:
        if ticket.id not in shown:
            shown.add(ticket.id)
            show_ticket(ticket, target.database, console)
            display.say(console, "A harness is in mid-step, so this command waits for the answer.")
    async with aclosing(reader.follow(state.head, deltas=False)) as commits:
        await anext(commits, None)
    return True


def _tell(outcome: TurnReport, target: Target, console: Console) -> None:
    if outcome.error:
        complain(f"{outcome.error.message} ({outcome.error.code})")
        if outcome.error.code == "budget_reached":
            again = target.command("run", outcome.session_id)
            display.say(console, f'Raise it with:\n  {again} --budget AMOUNT "Go on"')
    elif outcome.status != "succeeded":
        for ticket in outcome.tickets:
            show_ticket(ticket, target.database, console)
        display.say(console, f"Then go on with:\n  {target.command('resume', outcome.session_id)}")
    elif isinstance(outcome.output, str):
        typer.echo(plain(outcome.output).removesuffix("\n"))
    else:
        records.emit(outcome.output)


def show_ticket(ticket: Ticket, database: str, console: Console) -> None:
    console.print(display.ticket_panel(ticket))
    display.say(console, "Answer with:")
    ways = [["approve"], ["deny", "--reason", "WHY"]]
    for verb, *rest in ways if ticket.kind == "approval" else [["submit", "RESULT"]]:
        line = command(database, "sessions", verb, ticket.session_id, ticket.id, *rest)
        display.say(console, f"  {line}")
