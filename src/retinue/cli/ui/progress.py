"""Showing a turn as it happens."""

import asyncio
import math
import signal
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from retinue import Scope, Turn
from retinue.cli.ui import display
from retinue.cli.ui.text import one_line, plain
from retinue.cli.ui.tree import RunTree
from retinue.core import output as o
from retinue.core.content import ToolCall, ToolResult
from retinue.definitions.team import SIX_TOOLS
from retinue.service.reading import SessionReader
from retinue.views.events import Retrying

FRAME = 0.1
FINAL_ROWS = 40


class View:
    """A log of tool calls that scrolls up, above a run tree that is redrawn in place.

    With `speaks`, the root's words stream into the log too. Off a terminal they are all of it.
    """

    def __init__(self, turn: Turn, tree: RunTree, console: Console, *, speaks: bool) -> None:
        self.turn = turn
        self.tree = tree
        self.logs_calls = console.is_terminal
        self.logged: set[str] = set()  # the ids of calls that the log is not to repeat
        self._console = console
        self._speaks = speaks
        self._output = turn.subscribe_output(Scope.all())
        self._said = ""  # as much of the root's message as is in the log
        self._line = ""  # and the rest, until its line is whole
        self._live = Live()

    @classmethod
    @asynccontextmanager
    async def open(
        cls, turn: Turn, reader: SessionReader, console: Console, *, speaks: bool
    ) -> AsyncIterator[Self]:
        view = cls(turn, RunTree(await turn.get_run_tree()), console, speaks=speaks)
        chores = [
            asyncio.create_task(each) for each in (view._animate(), view._note_retries(reader))
        ]
        view._start()
        try:
            yield view
        finally:
            for chore in chores:
                chore.cancel()
            view._live.stop()
            await asyncio.gather(*chores, view._output.aclose(), return_exceptions=True)
        view._end_line()
        view.tree.root = await turn.get_run_tree()

    async def follow(self, until: Callable[[o.OutputItem], bool]) -> o.OutputItem | None:
        """Shows output up to the next item that `until` accepts, or to the turn's end (None)."""
        async for item in self._output:
            self._show(item)
            if until(item):
                return item
        return None

    async def settle(self, stay: Callable[[], Awaitable[bool]]) -> None:
        """Shows output until the turn has ended, or is awaiting and `stay` gives False."""
        following = asyncio.create_task(self.follow(lambda _: False))
        try:
            while not (await self.turn.settled()).ended:
                if self._console.is_terminal:
                    await asyncio.wait([following], timeout=FRAME)  # For the last items to show.
                if not await stay():
                    return
            await following
        finally:
            following.cancel()
            await asyncio.gather(following, return_exceptions=True)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Clears the tree away, to leave the terminal to a question."""
        self._live.stop()
        yield
        self._start()

    def print_tree(self) -> None:
        self._console.print(self.tree.draw(self._console.width, FINAL_ROWS))

    def _start(self) -> None:
        """A `Live` that is started twice erases what was printed in between."""
        if self._console.is_interactive:
            self._live = Live(
                console=self._console,
                get_renderable=self._draw,
                auto_refresh=False,
                transient=True,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._live.start()

    def _show(self, item: o.OutputItem) -> None:
        heard = self._speaks and item.run_id == self.turn.id
        if not (heard and item.channel == "message"):
            self.tree.note(item)
        match item:
            case o.MessageItem(delta=str(delta)) if heard:
                lines, newline, self._line = (self._line + delta).rpartition("\n")
                if newline:
                    self._said += lines + newline
                    display.prose(self._console, lines.removesuffix("\r"))
            case o.MessageItem(value=str(whole)) if heard:
                self._line = whole.removeprefix(self._said).rstrip("\n")
                self._end_line()
            case o.ResetItem() if heard and (self._said or self._line):
                self._end_line()
                display.say(self._console, "(That reply was cut off, and is not kept.)", "dim")
            case o.ToolItem(value=ToolCall() as call) if call.name not in SIX_TOOLS:
                self._log(item, call.id, display.brief_call(call.name, call.arguments), "dim")
            case o.ToolItem(value=ToolResult(is_error=True) as result):
                self._log(item, result.call_id, one_line(f"{result.name}: {result.text}"), "red")

    def _end_line(self) -> None:
        line, self._said, self._line = self._line, "", ""
        if self._live.is_started:
            self._live.refresh()
        if line:
            display.prose(self._console, line)

    def _log(self, item: o.OutputItem, call_id: str, text: str, style: str) -> None:
        if self.logs_calls and call_id not in self.logged:
            line = Text.assemble((f"  {one_line(item.expert_id)} ", "dim bold"), (text, style))
            self._console.print(line, no_wrap=True, overflow="ellipsis")

    def _draw(self) -> RenderableType:
        width, height = self._console.size
        tree = self.tree.draw(width, max(height // 2, 1))
        if not self._line:
            return tree
        return Group(Text(plain(self._line[-width * height // 3 :])), tree)

    async def _note_retries(self, reader: SessionReader) -> None:
        """Says why nothing is happening, since the turn's output does not."""
        if not (self._console.is_terminal and (turn := reader.state.turns.get(self.turn.id))):
            return
        async with aclosing(reader.follow_turn(turn.id, turn.root.cursor)) as events:
            async for event in events:
                if isinstance(event, Retrying) and event.retry_at > time.time():
                    wait = math.ceil(event.retry_at - event.at)
                    note = f"  Trying again in {wait} s: {one_line(event.error.message)}"
                    display.say(self._console, note, "yellow")

    async def _animate(self) -> None:
        while self._console.is_interactive:
            self.tree.root = await self.turn.get_run_tree()
            if self._live.is_started:
                self._live.refresh()
            await asyncio.sleep(FRAME)


@asynccontextmanager
async def interrupted_by_ctrl_c(turn: Turn) -> AsyncIterator[None]:
    """Inside this, Ctrl-C interrupts the turn, not the program."""
    loop = asyncio.get_running_loop()
    interrupts = []
    before = signal.getsignal(signal.SIGINT)
    loop.add_signal_handler(
        signal.SIGINT, lambda: interrupts.append(loop.create_task(turn.interrupt()))
    )
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGINT)
        signal.signal(signal.SIGINT, before)
        await asyncio.gather(*interrupts)
