"""Getting from a command's arguments to a session that this process drives."""

import os
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from retinue import App, Expert, NotFound, Session, SessionExists
from retinue.cli.loading import load
from retinue.cli.options import DEFAULT_DATABASE
from retinue.cli.readiness import require_models
from retinue.core.status import RestartPolicy

ASSISTANT = Expert("assistant")
DRAIN_TIMEOUT = 5


@dataclass(frozen=True)
class Target:
    file: str | None
    database: str
    model: str | None
    session_id: str | None
    on_restart: RestartPolicy = "interrupt"

    def command(self, verb: str, session_id: str) -> str:
        """The command line that comes back to the session."""
        words = [verb, *([self.file] if self.file else []), "--session", session_id]
        if self.model and self.model != os.environ.get("RETINUE_MODEL"):
            words += ["--model", self.model]
        return command(self.database, *words)


def command(database: str, *words: str) -> str:
    """A command line to suggest. It names the database unless that would be found anyway."""
    if database == os.environ.get("RETINUE_DB", DEFAULT_DATABASE):
        return shlex.join(["retinue", *words])
    shown = "URL" if "://" in database else database  # A URL may hold a password.
    return shlex.join(["retinue", *words, "--db", shown])


def existing(database: str) -> str:
    """Keeps a mistyped path from leaving an empty database behind."""
    if "://" not in database and not Path(database).expanduser().exists():
        raise NotFound(f"There is no database at {database}. Name one with --db or RETINUE_DB.")
    return database


@asynccontextmanager
async def open_session(target: Target, *, create: bool = True) -> AsyncIterator[Session]:
    database = target.database if create else existing(target.database)
    loaded = await load(target.file, database, target.model)
    if target.file is None:
        loaded = replace(loaded, experts=(ASSISTANT,))
    expert, session = loaded.root, None
    await require_models(loaded)
    async with App(
        database, model=loaded.model, on_restart=target.on_restart, drain_timeout=DRAIN_TIMEOUT
    ) as app:
        if create:
            with suppress(SessionExists):
                session = await app.create_session(
                    expert, session_id=target.session_id, **loaded.session_options
                )
        yield session or await app.resume_session(expert, target.session_id or "")


@asynccontextmanager
async def look_up(database: str, session_id: str) -> AsyncIterator[Session]:
    """A session that this process does not drive."""
    async with App(existing(database), drive=False) as app:
        yield await app.get_session(session_id)
