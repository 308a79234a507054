"""Getting from a command's arguments to a session that this process drives."""

import os
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import typer

from retinue import (
    App,
    Document,
    Expert,
    Image,
    NotFound,
    Repository,
    Session,
    SessionExists,
    SessionNotFound,
    StorageError,
    Team,
)
from retinue.app.edge import reader_of, wiring_of
from retinue.cli.setup.attachments import Attachments, attach_anew
from retinue.cli.setup.budgets import read_budget
from retinue.cli.setup.loading import load
from retinue.cli.setup.options import DEFAULT_DATABASE
from retinue.cli.setup.readiness import require_models
from retinue.cli.ui.text import one_line
from retinue.core.status import RestartPolicy
from retinue.service.reading import SessionReader

ASSISTANT = Expert("assistant")
DRAIN_TIMEOUT = 5


@dataclass(frozen=True)
class Target:
    file: str | None
    database: str
    model: str | None
    session_id: str | None
    outputs: Path | None = None
    budget: str | None = None
    on_restart: RestartPolicy = "interrupt"
    attachments: Attachments = field(default_factory=Attachments)

    def command(self, verb: str, session_id: str) -> str:
        """The command line that comes back to the session."""
        words = [verb, *([self.file] if self.file else []), "--session", session_id]
        if self.model and self.model != os.environ.get("RETINUE_MODEL"):
            words += ["--model", self.model]
        if self.outputs:
            words += ["--outputs", str(self.outputs)]
        return command(self.database, *words)

    async def save_outputs(self, session: Session) -> None:
        if self.outputs:
            try:
                saved = await session.save_outputs(self.outputs)
            except OSError as error:
                raise StorageError(f"Cannot write to {self.outputs}: {error.strerror}.") from None
            for line in [f"Saved {path}" for path in saved] or ["There is nothing in outputs/."]:
                typer.echo(one_line(line, 1000), err=True)


class Opened(NamedTuple):
    """`prompt_files` are attached files that are to go with the next prompt."""

    session: Session
    reader: SessionReader
    prompt_files: list[Image | Document]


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
async def open_session(target: Target, *, create: bool = True) -> AsyncIterator[Opened]:
    database = target.database if create else existing(target.database)
    budget = None if target.budget is None else read_budget(target.budget)
    loaded = await load(target.file, database, target.model)
    if target.file is None:
        loaded = replace(loaded, experts=(ASSISTANT,))
    expert, options = loaded.root, dict(loaded.session_options)
    await require_models(loaded)
    attachments, prompt_files = target.attachments.split(loaded)
    inputs = await attachments.inputs(database)
    # Files are attached once the session exists, when it is known which inputs they replace.
    repositories = [input for input in inputs if isinstance(input, Repository)]
    options["inputs"] = [*options.get("inputs", ()), *repositories]
    if target.budget is not None:
        options["budget"] = budget
    async with App(
        database,
        model=loaded.model,
        on_restart=target.on_restart,
        drain_timeout=DRAIN_TIMEOUT,
        model_limits=loaded.model_limits,
    ) as app:
        id = target.session_id
        if create and not await _exists(app, id):
            id = await _create(app, expert, id, options)
        session = await app.get_session(id or "")
        if session.expert_id == expert.id:  # These go in first: resuming starts the work.
            await attach_anew(session, inputs)
            if target.budget is not None and budget != await session.get_budget():
                await (await wiring_of(app).loader.load(expert)).check_budget(budget)
                await session.set_budget(budget)
        session = await app.resume_session(expert, session.id)
        yield Opened(session, await reader_of(app, session.id), prompt_files)


async def _exists(app: App, id: str | None) -> bool:
    with suppress(SessionNotFound):
        return id is not None and bool(await app.get_session(id))
    return False


async def _create(app: App, expert: Expert | Team, id: str | None, options: dict[str, Any]) -> str:
    try:
        return (await app.create_session(expert, session_id=id, **options)).id
    except SessionExists:
        if id and await _exists(app, id):  # Another process came first.
            return id
        message = f"Session {id} was deleted, and an id is never reused. Choose another id."
        raise SessionExists(message) from None


@asynccontextmanager
async def look_up(database: str, session_id: str) -> AsyncIterator[Session]:
    """A session that this process does not drive."""
    async with App(existing(database), drive=False) as app:
        yield await app.get_session(session_id)
