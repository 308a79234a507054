"""Reading what a person types, and putting tickets to them."""

import asyncio
import getpass
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import typer
from rich.console import Console

from retinue import Session, Ticket, TicketError
from retinue.cli.ui import display
from retinue.cli.ui.progress import View
from retinue.cli.ui.stdin import decoded
from retinue.core.output import TicketItem

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession


class CtrlC(Exception):
    """Ctrl-C was pressed at a prompt."""


class Keyboard:
    """Lines with editing and history at a terminal, and as they come from a pipe."""

    def __init__(self) -> None:
        self.is_terminal = sys.stdin.isatty() and (sys.stdout.isatty() or sys.stderr.isatty())
        self._editor: PromptSession[str] | None = None

    async def read(self, prompt: str) -> str:
        """Raises `EOFError` at the end of input or at `/exit`, and `CtrlC`."""
        if (line := await self._line(prompt)).strip() in ("/exit", "/quit"):
            raise EOFError
        return line

    async def _line(self, prompt: str) -> str:
        if not self.is_terminal:
            if line := await asyncio.to_thread(sys.stdin.buffer.readline):
                return decoded(line).rstrip("\r\n")
            raise EOFError
        self._editor = self._editor or _editor()
        return await self._editor.prompt_async([("bold ansicyan", prompt)], handle_sigint=False)

    def discard_typeahead(self) -> None:
        """What was typed before a question appeared is no answer to it."""
        if self.is_terminal:
            import termios

            from prompt_toolkit.input.typeahead import clear_typeahead

            termios.tcflush(sys.stdin, termios.TCIFLUSH)
            if self._editor:
                clear_typeahead(self._editor.input)


def _editor() -> "PromptSession[str]":
    from prompt_toolkit import PromptSession
    from prompt_toolkit.key_binding import KeyBindings
    from prompt_toolkit.output import create_output

    keys = KeyBindings()
    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    output = create_output(always_prefer_tty=True)
    return PromptSession(key_bindings=keys, output=output, interrupt_exception=CtrlC)


async def attend(view: View, session: Session, console: Console, keyboard: Keyboard) -> None:
    """Shows a turn to its end, asking about each ticket. `EOFError` leaves one open."""
    while isinstance(item := await view.follow(lambda i: i.channel == "ticket"), TicketItem):
        await ask_about(item.value, view, session, console, keyboard)


async def ask_about(
    ticket: Ticket, view: View, session: Session, console: Console, keyboard: Keyboard
) -> None:
    with view.paused():
        console.print(display.ticket_panel(ticket))
        keyboard.discard_typeahead()
        try:
            await _answer(ticket, session, keyboard)
        except CtrlC:
            await view.turn.interrupt()
        except TicketError as error:
            display.say(console, str(error), "yellow")


async def _answer(ticket: Ticket, session: Session, keyboard: Keyboard) -> None:
    async def ask(question: str) -> str:
        while (line := await keyboard.read(question)).strip() in ("/help", "/usage"):
            typer.echo("Answer first. /exit leaves, and Ctrl-C interrupts the turn.", err=True)
        return line

    if ticket.kind == "result":
        return await session.submit_result(ticket.id, await ask("Result: "), by=whoami())
    while not (answer := (await ask("Approve? [y]es, [n]o, or say why not: ")).strip()):
        pass
    if answer.lower() in ("y", "yes"):
        return await session.approve(ticket.id, by=whoami())
    reason = "" if answer.lower() in ("n", "no") else answer
    return await session.deny(ticket.id, reason, by=whoami())


def whoami() -> str | None:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return None
