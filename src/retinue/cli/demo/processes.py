"""The demo's two processes. The first begins a turn and is killed; the second finishes it."""

import os
import signal
import sys
from pathlib import Path

import typer
from rich.console import Console

from retinue import App, Session, Team, Turn
from retinue.app.edge import reader_of
from retinue.cli.demo.team import PROMPT, survey_team
from retinue.cli.setup.loading import Loaded
from retinue.cli.setup.readiness import require_models
from retinue.cli.ui import display
from retinue.cli.ui.exits import Exit, complain, execute
from retinue.cli.ui.progress import View, interrupted_by_ctrl_c
from retinue.cli.ui.prompts import Keyboard, attend
from retinue.cli.ui.text import guard_stdout
from retinue.core import facts as f
from retinue.core.output import OutputItem, RunItem, TicketItem


async def run_half(half: str, database: str, session_id: str, folder: str, model: str) -> Exit:
    console = display.terminal()
    doing = "takes the prompt" if half == "begin" else "opens the same database, and goes on"
    display.say(console, f"\nProcess {os.getpid()} {doing}.", "bold cyan")
    team = survey_team(Path.cwd(), Path(folder), model or None, paced=console.is_terminal)
    await require_models(Loaded([team]))
    async with App(database, on_restart="continue") as app:
        return await (_begin if half == "begin" else _finish)(app, team, session_id, console)


async def _begin(app: App, team: Team, session_id: str, console: Console) -> Exit:
    session = await app.create_session(team, session_id=session_id)
    display.say(console, f"> {PROMPT}")
    turn = await session.prompt(PROMPT)

    def is_halfway(item: OutputItem) -> bool:
        is_done = isinstance(item, RunItem) and item.value.ended and item.run_id != turn.id
        return isinstance(item, TicketItem) or (is_done and item.value == "succeeded")

    reader = await reader_of(app, session_id)
    async with interrupted_by_ctrl_c(turn), View.open(turn, reader, console, speaks=True) as view:
        view.logs_calls = True
        halfway = await view.follow(is_halfway)
    view.print_tree()
    if halfway:
        sys.stdout.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    if (code := await _verdict(turn)) is Exit.SUCCEEDED:
        display.say(console, "The model answered by itself, before there was anything to crash.")
    return code


async def _finish(app: App, team: Team, session_id: str, console: Console) -> Exit:
    before = await (await app.get_session(session_id)).list_events()
    session = await app.resume_session(team, session_id)
    [turn] = await session.list_turns()
    keyboard = Keyboard()
    reader = await reader_of(app, session_id)
    async with interrupted_by_ctrl_c(turn), View.open(turn, reader, console, speaks=True) as view:
        view.logs_calls = True
        view.logged = {fact.result.call_id for fact in before if isinstance(fact, f.CallFinished)}
        if keyboard.is_terminal:
            try:
                await attend(view, session, console, keyboard)
            except EOFError:
                await turn.interrupt()
        else:
            await _approve_all(view, session, console)
    console.print()
    view.print_tree()
    if (code := await _verdict(turn)) is Exit.SUCCEEDED:
        display.prose(console, f"\n{_audit(before, await session.list_events())}", "bold green")
    return code


async def _approve_all(view: View, session: Session, console: Console) -> None:
    while isinstance(item := await view.follow(lambda i: i.channel == "ticket"), TicketItem):
        console.print(display.ticket_panel(item.value))
        display.say(console, "There is no terminal to ask at, so the demo approves this itself.")
        await session.approve(item.value.id, by="demo")


async def _verdict(turn: Turn) -> Exit:
    root = await turn.get_run_tree()
    if root.error is None:
        return Exit.SUCCEEDED
    complain(root.error.message)
    return Exit.FAILED if root.status == "failed" else Exit.INTERRUPTED


def _audit(before: list[f.Fact], whole: list[f.Fact]) -> str:
    finished = [fact.result.call_id for fact in before if isinstance(fact, f.CallFinished)]
    replies = sum(isinstance(fact, f.ModelReplied) for fact in before)
    again = {fact.call_id for fact in whole[len(before) :] if isinstance(fact, f.CallStarted)}
    repeated = len(again.intersection(finished))
    return (
        f"The turn survived. {replies} model replies and {len(finished)} tool results came through "
        f"the crash; {repeated} of those calls ran again."
    )


if __name__ == "__main__":
    guard_stdout()
    try:
        execute(run_half(*sys.argv[1:]))
    except typer.Exit as ending:
        sys.exit(ending.exit_code)
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)
