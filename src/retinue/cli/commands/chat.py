"""The loop of `retinue chat`."""

from contextlib import suppress

from retinue import InvalidInput, Rejected, Turn
from retinue.cli.setup.opening import Opened, Target, open_session
from retinue.cli.ui import display
from retinue.cli.ui.exits import Exit
from retinue.cli.ui.progress import View, interrupted_by_ctrl_c
from retinue.cli.ui.prompts import CtrlC, Keyboard, attend
from retinue.cli.ui.text import one_line

RECALLED = 4
HELP = """\
/usage     What this session has spent
/exit      Leave; so does Ctrl-D. The session is kept.
Ctrl-C     Interrupt the turn
Alt-Enter  Start a new line"""


async def converse(target: Target) -> Exit:
    async with open_session(target) as opened:
        session, chat = opened.session, _Chat(opened)
        with suppress(EOFError):
            await chat.catch_up()
            while True:
                with suppress(CtrlC):
                    await chat.take_line()
        await target.save_outputs(session)
        chat.note(f"To come back: {target.command('chat', session.id)}")
        return Exit.AWAITING if await session.list_tickets() else Exit.SUCCEEDED


class _Chat:
    def __init__(self, opened: Opened) -> None:
        self._session, self._reader, self._prompt_files = opened
        self._keyboard = Keyboard()
        self._console = display.terminal()
        self._notes = display.terminal(stderr=True)

    def note(self, text: str, style: str = "dim") -> None:
        display.say(self._notes, text, style)

    async def catch_up(self) -> None:
        """Recalls the last few messages, and sees unfinished turns through."""
        session = self._session
        if self._keyboard.is_terminal:
            self.note(f"{session.expert_id} · session {session.id} · /help")
            [root] = await session.get_message_history()
            said = [m for m in root.messages if m.role in ("user", "assistant") and m.text]
            for message in said[-RECALLED:]:
                self.note(f"{'>' if message.role == 'user' else ' '} {one_line(message.text)}")
            self.note("")
        turns, pending = await session.list_turns(), list[Turn]()
        while turns and await session.get_status() != "idle":
            if not (await (turn := turns.pop()).get_status()).ended:
                pending.append(turn)
            elif await turn.get_status() != "cancelled":  # Every turn before it has ended too.
                break
        for turn in reversed(pending):
            await self._watch(turn)

    async def take_line(self) -> None:
        match (line := await self._keyboard.read("> ")).strip():
            case "":
                pass
            case "/help":
                self.note(f"{HELP}\n")
            case "/usage":
                self.note(f"{display.spent(await self._session.get_usage())}\n")
            case word if word.startswith("/") and word[1:].isalpha():
                self.note(f"There is no command {word}. Try /help.\n", "yellow")
            case _:
                try:
                    turn = await self._session.prompt([line, *self._prompt_files])
                except (InvalidInput, Rejected) as error:
                    return self.note(str(error), "red")
                self._prompt_files = []
                await self._watch(turn)
        return None

    async def _watch(self, turn: Turn) -> None:
        async with (
            interrupted_by_ctrl_c(turn),
            View.open(turn, self._reader, self._console, speaks=True) as view,
        ):
            await attend(view, self._session, self._console, self._keyboard)
        root = view.tree.root
        if root.error:
            self.note(root.error.message, display.STATUS_STYLES.get(root.status, "dim"))
        if self._console.is_terminal:
            if root.children:
                self._console.print()
                view.print_tree()
            else:
                self.note(f"  {display.spent(root.usage)}")
            self._console.print()
