"""The `sessions` commands that change something."""

import sys
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
import typer

from retinue import App, InvalidInput, Session
from retinue.cli.setup.loading import load
from retinue.cli.setup.opening import command, existing, look_up
from retinue.cli.ui.exits import Exit
from retinue.cli.ui.prompts import whoami
from retinue.cli.ui.stdin import ended_by_ctrl_c
from retinue.cli.ui.text import plain


async def change_session(
    database: str,
    session_id: str,
    by: str | None,
    done: str,
    change: Callable[[Session, str | None], Awaitable[None]],
    file: str | None = None,
) -> None:
    loaded = await load(file, existing(database), None)
    async with App(database, experts=loaded.experts, model=loaded.model, drive=False) as app:
        session = await app.get_session(session_id)
        await change(session, by or whoami())
        if (await session.get_status()).waiting_for:
            resume = command(database, "resume", "FILE", "--session", session_id)
            done += f". Unless a server drives this session, go on with:\n  {resume}"
        else:
            done += "."
        typer.echo(plain(done), err=True)


def json_object(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        return msgspec.json.decode(text.encode(errors="replace"), type=dict)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidInput(f"--arguments must be a JSON object: {error}.") from None


async def retry_last(session: Session) -> None:
    if not (turns := await session.list_turns()):
        raise InvalidInput(f"Session {session.id} has no turn to retry.")
    await turns[-1].retry()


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
