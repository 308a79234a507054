"""A turn drawn as a tree of runs, each with what it is doing and what it has spent."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from retinue.cli.ui import display
from retinue.cli.ui.text import one_line
from retinue.core import output as o
from retinue.core.content import ToolCall, ToolResult
from retinue.core.run_tree import RunNode
from retinue.core.usage import Usage

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MARKS = {"succeeded": "✓", "failed": "✗", "interrupted": "■", "cancelled": "■", "awaiting": "?"}
_WORDS_KEPT = 400


@dataclass
class _Activity:
    task: str = ""
    words: str = ""  # the end of what it is saying, thinking or reporting
    calls: dict[str, ToolCall] = field(default_factory=dict)  # those without a result


class RunTree:
    """`root` gives the shape, statuses and usage; the turn's output says what each run is at."""

    def __init__(self, root: RunNode) -> None:
        self.root = root
        self._activities: dict[str, _Activity] = {}
        self._began = time.monotonic()

    def note(self, item: o.OutputItem) -> None:
        activity = self._activity(item.run_id)
        match item:
            case o.ProgressItem(delta=str(report)):
                activity.words = report[:_WORDS_KEPT]
            case _ if item.delta:
                activity.words = (activity.words + item.delta)[-_WORDS_KEPT:]
            case o.ToolItem(value=ToolCall() as call):
                activity.calls[call.id] = call
            case o.ToolItem(value=ToolResult() as result):
                activity.words = ""
                if started := activity.calls.pop(result.call_id, None):
                    self._note_task(started, result)
            case _:
                activity.words = ""

    def draw(self, width: int, height: int | None = None) -> RenderableType:
        """Past `height` rows, runs that have ended give way to those that have not."""
        rows = list(_rows(self.root))
        total = sum((node.usage for _, node in rows), Usage())
        summary = f"{display.spent(total)} · {time.monotonic() - self._began:.1f} s"
        if height is not None and len(rows) > height:
            kept = {node.id for _, node in sorted(rows, key=lambda row: _rank(row[1]))[:height]}
            kept.add(self.root.id)
            summary = f"{display.count(len(rows) - len(kept), 'more run')} · {summary}"
            rows = [row for row in rows if row[1].id in kept]
        table = Table.grid(padding=(0, 2), expand=True)
        table.add_column(no_wrap=True, max_width=width // 2)
        table.add_column(no_wrap=True, ratio=1)
        table.add_column(no_wrap=True, justify="right", style="dim")
        for branch, node in rows:
            table.add_row(_name(branch, node), self._doing(node), _spent(node.usage))
        return Group(table, Text(f"  {summary}", "dim", no_wrap=True, overflow="ellipsis"))

    def _activity(self, run_id: str) -> _Activity:
        return self._activities.setdefault(run_id, _Activity())

    def _note_task(self, call: ToolCall, result: ToolResult) -> None:
        if call.name in ("spawn_expert", "continue_expert") and not result.is_error:
            with suppress(ValueError, KeyError, TypeError):  # A user's tool may have the name.
                run_id = json.loads(result.text)["invocationId"]
                self._activity(run_id).task = call.arguments["task"]

    def _doing(self, node: RunNode) -> Text:
        activity = self._activity(node.id)
        calls = list(activity.calls.values())
        style = display.STATUS_STYLES.get(node.status, "dim")
        match node.status:
            case "succeeded":
                return Text(one_line(activity.task), "dim")
            case "joining":
                busy = [child.expert_id for child in node.children if not child.status.ended]
                what = f"waiting for {', '.join(dict.fromkeys(busy))}" if busy else "sleeping"
                return Text(one_line(what), style)
            case "awaiting":
                return Text(one_line(f"awaiting {', '.join(call.name for call in calls)}"), style)
            case "running" if calls:
                more = f" and {len(calls) - 1} more" if len(calls) > 1 else ""
                first = display.brief_call(calls[0].name, calls[0].arguments)
                return Text.assemble(first, more, (f" {one_line(activity.words)}", "dim"))
            case "running":
                words = one_line(activity.words, _WORDS_KEPT * 6)
                return Text(f"…{words[-40:]}" if len(words) > 40 else words or "working", "dim")
        detail = node.error.message if node.error and node.status == "failed" else activity.task
        return Text.assemble((f"{node.status}  ", style), (one_line(detail), "dim"))


def _rows(node: RunNode, branch: str = "", below: str = "") -> Iterator[tuple[str, RunNode]]:
    yield branch, node
    for child in node.children:
        own, under = ("└─ ", "   ") if child is node.children[-1] else ("├─ ", "│  ")
        yield from _rows(child, below + own, below + under)


def _rank(node: RunNode) -> tuple[bool, bool]:
    return node.status.ended, node.status == "queued"


def _name(branch: str, node: RunNode) -> Text:
    spinning = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]
    mark = spinning if node.status == "running" else _MARKS.get(node.status, "○")
    style = display.STATUS_STYLES.get(node.status, "dim")
    return Text.assemble((branch, "dim"), (f"{mark} ", style), (one_line(node.expert_id), "bold"))


def _spent(usage: Usage) -> Text:
    if not usage.requests:
        return Text()
    return Text(f"{display.tokens(usage)}  {display.cost(usage) if usage.cost else ''}".rstrip())
