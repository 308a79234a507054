"""How statuses, usage, calls and tickets look in a terminal."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from retinue.cli.ui.text import one_line, plain
from retinue.core.facts import Ticket
from retinue.core.usage import Usage

STATUS_STYLES = {
    "running": "cyan",
    "joining": "blue",
    "awaiting": "yellow",
    "succeeded": "green",
    "failed": "red",
    "interrupted": "magenta",
}


def terminal(*, stderr: bool = False) -> Console:
    """A console that reads nothing into the strings that it is given."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(console: Console, text: str, style: str = "") -> None:
    """Leaves wrapping to the terminal, so that what is printed can be copied."""
    console.print(Text(plain(text), style), soft_wrap=True)


def prose(console: Console, text: str, style: str = "") -> None:
    """Breaks lines between words on a terminal, and nowhere else."""
    console.print(Text(plain(text), style), soft_wrap=not console.is_terminal)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tokens(usage: Usage) -> str:
    total = usage.total_tokens
    if total < 1000:
        return count(total, "token")
    return f"{total / 1e3:.1f}k tokens" if total < 999_950 else f"{total / 1e6:.2f}M tokens"


def cost(usage: Usage) -> str:
    if usage.cost is None:
        return "cost unknown"
    return f"${usage.cost:.4f}" if 0 < usage.cost < 1 else f"${usage.cost:,.2f}"


def spent(usage: Usage) -> str:
    return f"{count(usage.requests, 'model call')} · {tokens(usage)} · {cost(usage)}"


def brief_call(name: str, arguments: dict[str, Any]) -> str:
    listed = ", ".join(f"{key}={one_line(_json(value), 80)}" for key, value in arguments.items())
    return one_line(f"{name}({listed})")


def ticket_panel(ticket: Ticket) -> RenderableType:
    """Shows every argument whole: what a person approves is what runs."""
    body = Text.assemble((one_line(ticket.tool), "bold"))
    for key, value in ticket.arguments.items():
        body.append(f"\n  {plain(_json(key)[1:-1])}: ", "cyan")
        lines = isinstance(value, str) and "\n" in value
        body.append(plain(f"\n{value}".replace("\n", "\n    ") if lines else _json(value)))
    wants = "approval" if ticket.kind == "approval" else "a result"
    title = Text(f"{one_line(ticket.expert_id)} needs {wants}")
    return Panel(body, title=title, title_align="left", border_style="yellow", expand=False)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def print_table(heads: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    table = Table(*heads, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(one_line(x, 400)) if isinstance(x, str) else x for x in row))
    console = terminal()
    console.width = 1000  # An id that is cut short or wrapped cannot be copied.
    console.print(table)
