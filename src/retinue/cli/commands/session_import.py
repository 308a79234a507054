"""`retinue sessions import`."""

import sys
from pathlib import Path

import typer

from retinue import App, InvalidInput
from retinue.cli.setup.loading import load
from retinue.cli.setup.opening import ASSISTANT
from retinue.cli.ui.stdin import ended_by_ctrl_c
from retinue.cli.ui.text import plain
from retinue.service.limits import default_limits
from retinue.transcripts.acceptance import accept_history
from retinue.transcripts.export import read_export


async def import_session(database: str, path: str, file: str | None, id: str | None) -> None:
    export = read_export(_read(path), "standard input" if path == "-" else path)
    # Checked before the database is opened, or given what a team file names.
    history = accept_history(export.history, default_limits(), export.root.runtime)
    if file is None and export.root.expert_id != ASSISTANT.id:
        raise InvalidInput(
            f"The export is of the expert {export.root.expert_id!r:.80}. After it, name the FILE "
            "of the expert or team that is to go on: a session is bound to one for good."
        )
    loaded = await load(file, database, None)
    expert = ASSISTANT if file is None else loaded.root
    async with App(database, model=loaded.model, drive=False) as app:
        options = loaded.session_options
        session = await app.create_session(expert, session_id=id, history=history, **options)
    typer.echo(plain(session.id))


def _read(path: str) -> bytes:
    try:
        with ended_by_ctrl_c():
            return sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
