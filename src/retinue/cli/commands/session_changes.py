"""The `sessions` commands that change something."""

import sys
from collections.abc import Awaitable, Callable

import typer

from retinue import App, Session
from retinue.cli.setup.opening import command, existing, look_up
from retinue.cli.ui.exits import Exit
from retinue.cli.ui.prompts import whoami
from retinue.cli.ui.stdin import ended_by_ctrl_c
from retinue.cli.ui.text import plain


async def answer(
    database: str,
    session_id: str,
    by: str | None,
    done: str,
    give: Callable[[Session, str | None], Awaitable[None]],
) -> None:
    async with look_up(database, session_id) as session:
        await give(session, by or whoami())
        if (await session.get_status()).waiting_for:
            resume = command(database, "resume", "FILE", "--session", session_id)
            done += f". Unless a server drives this session, go on with:\n  {resume}"
        else:
            done += "."
        typer.echo(plain(done), err=True)


async def branch_session(database: str, session_id: str, after_turn: str | None) -> None:
    async with look_up(database, session_id) as session:
        typer.echo((await session.branch(after_turn=after_turn)).id)


async def delete_session(database: str, session_id: str, confirmed: bool) -> Exit:
    async with App(existing(database), drive=False) as app:
        await app.get_session(session_id)
        question = f"Delete session {session_id} for good?"
        with ended_by_ctrl_c():
            if not confirmed and sys.stdin.isatty() and not typer.confirm(question, err=True):
                return Exit.FAILED
        await app.delete_session(session_id)
    return Exit.SUCCEEDED
