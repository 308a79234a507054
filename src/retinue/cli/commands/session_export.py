"""`retinue sessions export`."""

import re
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import typer

from retinue import InvalidInput, Scope, Session
from retinue.cli.setup.opening import look_up
from retinue.cli.ui import display, records
from retinue.cli.ui.text import plain
from retinue.core import content as c

PAGE = 500


async def export_session(
    database: str, session_id: str, format: str | None, output: Path | None
) -> None:
    is_jsonl = format == "jsonl" if format else bool(output and output.suffix.lower() == ".jsonl")
    async with look_up(database, session_id) as session:
        lines = _events(session) if is_jsonl else _markdown(session)
        if output is None:
            async for line in lines:
                typer.echo(line)
            return
        try:
            with output.open("w", encoding="utf-8") as file:
                async for line in lines:
                    file.write(f"{line}\n")
        except OSError as error:
            raise InvalidInput(f"Cannot write {output}: {error.strerror}.") from None


async def _events(session: Session) -> AsyncIterator[str]:
    after = 0
    while page := await session.list_events(after=after, limit=PAGE):
        for fact in page:
            yield records.line(records.event(fact))
        after = page[-1].cursor


async def _markdown(session: Session) -> AsyncIterator[str]:
    yield f"# Session {_inline(session.id)}\n\n{display.spent(await session.get_usage())}"
    for thread in await session.get_message_history(Scope.all()):
        yield f"\n## {_inline(thread.expert_id)} ({thread.thread_id})"
        for message in thread.messages:
            for heading, text in _sections(message):
                yield f"\n### {heading}\n\n{_fenced(text)}"


def _sections(message: c.Message) -> Iterator[tuple[str, str]]:
    for part in message.parts:
        match part:
            case c.Text():
                yield message.role.capitalize(), part.text
            case c.Thinking() if part.text:
                yield "Thinking", part.text
            case c.ToolCall():
                yield f"Call to {_inline(part.name)}", part.arguments_json
            case c.ProviderToolUse():
                yield f"The provider's {_inline(part.name)}: {part.step}", part.text
            case c.ToolResult():
                yield f"Result of {_inline(part.name)}: {part.outcome}", part.text
            case c.Image() | c.Document():
                yield "Attachment", f"{part.media_type}, {display.count(len(part.data), 'byte')}"


def _fenced(text: str) -> str:
    """Whatever a model wrote stays text: no link, image or HTML of its making is rendered."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{plain(text)}\n{fence}"


def _inline(name: str) -> str:
    return f"`{' '.join(plain(name).replace('`', ' ').split())}`"
