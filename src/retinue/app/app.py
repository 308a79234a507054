"""`App`: one process's use of one database."""

import os
from asyncio import CancelledError
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from retinue.app.listeners import Listeners
from retinue.app.resources import Credentials, Files, Memories, Skills
from retinue.app.schedules import Schedules
from retinue.app.session import Session
from retinue.core.acceptance import PromptContent, accept_prompt
from retinue.core.budget import Budget
from retinue.core.content import Message
from retinue.core.errors import AppClosed, InvalidInput, RetinueError
from retinue.core.facts import Ticket
from retinue.core.limits import Limits
from retinue.core.status import RestartPolicy, SessionPhase
from retinue.core.step import Runtime
from retinue.definitions.environments import Environment
from retinue.definitions.expert import Expert, Output
from retinue.definitions.hooks import Hook
from retinue.definitions.inputs import Input
from retinue.definitions.listeners import Listener, Webhook
from retinue.definitions.model_limit import ModelLimit, checked_limits
from retinue.definitions.team import Definition, Team
from retinue.definitions.workspace_tools import Search
from retinue.engine.clock import Clock, SystemClock
from retinue.service.firing import fire_due
from retinue.service.history import imported
from retinue.service.limits import default_limits
from retinue.service.listing import (
    Page,
    SessionInfo,
)
from retinue.service.options import Options, accept_retention
from retinue.service.tenancy import Tenancy, session_id_from
from retinue.service.wiring import wire
from retinue.store.database import Statement
from retinue.store.sessions import DEFAULT_TENANT

if TYPE_CHECKING:
    from pydantic_ai.models import Model


class App:
    """Sessions in one database. Use it with `async with`, or `open` and `aclose`.

    It drives the sessions that it creates or resumes, and takes over any undriven session of its
    `experts`. Any number of apps, in any number of processes, may share a database.

    Args:
        database: The path of a SQLite file, which is created if need be, or a `postgresql://` URL.
        experts: Experts and teams whose sessions it drives without being asked.
        model: The model of experts that name none.
        deps: Handed to tools as `ToolContext.deps`. Never stored.
        on_restart: What becomes of a turn whose driver stops. Stored with each new session.
        drive: If false, it only commits and reads.
        drain_timeout: How many seconds started tools and streaming replies get when it closes.
        heartbeat_timeout: The seconds of silence after which another process takes this one's
            work. On SQLite that is only its listeners' deliveries and its model requests' places.
        folder: On PostgreSQL, the folder that every process shares or, with `storage`, where this
            one keeps its cache. Default: `RETINUE_FOLDER`.
        storage: On PostgreSQL, where files and workspaces are kept, such as `s3://bucket/prefix`.
            Default: `RETINUE_STORAGE`.
        allow_addresses: Private hosts, addresses and networks that untrusted URLs may lead to.
        limits: Other limits than the defaults.
        clock: Another clock than the system's, such as `retinue.testing.ManualClock`.
        hooks: Hooks for every expert that it drives. They run before the expert's own.
        retention: While it is open, it deletes each session of the database that has been idle for
            this long, whoever created it, unless the session has a retention of its own.
        model_limits: For a model such as `openai:gpt-5`, or a provider such as `openai`, what the
            processes on this database may send it together. Give each of them the same.
        listeners: Functions and webhooks that are told of every session's events.
        search: For `web_search` on a model that has no search of its own: a SearXNG address, or a
            function of the query. Default: `RETINUE_SEARCH`.
    """

    def __init__(
        self,
        database: str | os.PathLike[str],
        *,
        experts: Sequence[Definition] = (),
        model: "str | Model | None" = None,
        deps: Any = None,
        on_restart: RestartPolicy = "interrupt",
        drive: bool = True,
        drain_timeout: float = 30,
        heartbeat_timeout: float = 15,
        folder: str | os.PathLike[str] | None = None,
        storage: str | None = None,
        allow_addresses: Sequence[str] = (),
        limits: Limits | None = None,
        clock: Clock | None = None,
        hooks: Sequence[Hook] = (),
        retention: timedelta | None = None,
        model_limits: Mapping[str, ModelLimit] | None = None,
        listeners: Sequence[Listener | Webhook] = (),
        search: Search | None = None,
    ) -> None:
        self._options = Options(
            database=database,
            experts=experts,
            model=model,
            deps=deps,
            on_restart=on_restart,
            drive=drive,
            drain_timeout=drain_timeout,
            heartbeat_timeout=heartbeat_timeout,
            folder=folder,
            storage=storage,
            allow_addresses=allow_addresses,
            limits=limits or default_limits(),
            clock=clock or SystemClock(),
            hooks=hooks,
            retention=retention,
            model_limits=checked_limits(model_limits),
            listeners=listeners,
            search=(os.environ.get("RETINUE_SEARCH") or None) if search is None else search,
        )
        self._opened: Tenancy | None = None

    @classmethod
    async def open(cls, database: str | os.PathLike[str], **options: Any) -> Self:
        """An open app, for where `async with` is awkward. It takes the same arguments."""
        return await cls(database, **options).__aenter__()

    async def aclose(self) -> None:
        """Let started tools and streaming replies finish, and close.

        The restart policy deals with a turn that is still running.
        """
        if (tenancy := self._opened) is not None:
            try:
                await tenancy.wiring.aclose()
            finally:
                self._opened = None

    async def __aenter__(self) -> Self:
        if self._opened is not None:
            raise InvalidInput("The app is already open.")
        self._opened = Tenancy(await wire(self._options, fire_due), DEFAULT_TENANT)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    @property
    def files(self) -> Files:
        """Files to give to sessions."""
        return Files(self._tenancy.inputs.catalog)

    @property
    def skills(self) -> Skills:
        """Skills to give to experts."""
        return Skills(self._tenancy.inputs.catalog)

    @property
    def memories(self) -> Memories:
        """Memory stores, which sessions share."""
        return Memories(self._tenancy.inputs.catalog)

    @property
    def credentials(self) -> Credentials:
        """Secrets for repositories and MCP servers."""
        return Credentials(self._tenancy.inputs.catalog)

    @property
    def schedules(self) -> Schedules:
        """Prompts that are sent at set times."""
        return Schedules(self._tenancy)

    @property
    def listeners(self) -> Listeners:
        """What listeners have not been told."""
        return Listeners(self._tenancy)

    async def create_session(
        self,
        expert: Expert[Output] | Team[Output],
        *,
        session_id: str | None = None,
        runtime: Runtime | None = None,
        environment: Environment | None = None,
        inputs: Sequence[Input] = (),
        metadata: Mapping[str, Any] | None = None,
        budget: Budget | None = None,
        history: Sequence[Message] = (),
        retention: timedelta | None = None,
    ) -> Session[Output]:
        """A new session, durable on return. Raises `SessionExists` if the id is taken.

        `inputs` join its experts' own in the manifest; if they cannot, no session is created.
        `environment` binds the session, and `runtime` the root thread, for good. `metadata` is
        JSON: tools can read it, and `list_sessions` can filter by it. `history` is a conversation
        to go on with: `retinue.transcripts` converts other libraries'. Once it has been idle for
        `retention` it is deleted, by any app that drives.
        """
        id = session_id_from(session_id)
        return await self._create(
            expert, runtime, environment, inputs, metadata, budget, history, retention, id, ()
        )

    async def open_session(
        self,
        expert: Expert[Output] | Team[Output],
        key: str,
        *,
        runtime: Runtime | None = None,
        environment: Environment | None = None,
        inputs: Sequence[Input] = (),
        metadata: Mapping[str, Any] | None = None,
        budget: Budget | None = None,
        history: Sequence[Message] = (),
        retention: timedelta | None = None,
    ) -> Session[Output]:
        """Resume the session that a key stands for, such as a customer's id, or create it.

        Callers in any processes get the same session. Once that is deleted, the key gives a new one
        with a new id. The options are `create_session`'s, and all but `runtime` apply only if it
        creates. Raises `BindingMismatch` if the key's session is another expert's.
        """
        accept_retention(retention)
        resume = partial(self.resume_session, expert, runtime=runtime)
        create = partial(
            self._create, expert, runtime, environment, inputs, metadata, budget, history, retention
        )
        return await self._tenancy.by_key(key, resume, create)

    async def resume_session(
        self,
        expert: Expert[Output] | Team[Output],
        session_id: str,
        *,
        runtime: Runtime | None = None,
    ) -> Session[Output]:
        """Go back to a session, and drive what is pending in it, unless another process does.

        The expert's id and runtime must be the session's, or it raises `BindingMismatch`. Its
        instructions, tools and model may have changed, and apply from the next model call: a call
        that this app's earlier definition was asked for runs with that definition's tool.
        """
        tenancy = self._tenancy
        team = await tenancy.wiring.loader.load(expert, runtime)
        live = await tenancy.resume(session_id, team)
        return Session(tenancy, live, team, await tenancy.inputs.manifest(live))

    async def get_session(self, session_id: str) -> Session[Any]:
        """A handle that needs no definitions: it reads, follows and commits, and never drives."""
        live = await self._tenancy.current(session_id)
        return Session(self._tenancy, live, None, await self._tenancy.inputs.manifest(live))

    async def list_sessions(
        self,
        *,
        status: SessionPhase | None = None,
        metadata: Mapping[str, Any] | None = None,
        after: str | None = None,
        limit: int = 100,
    ) -> Page[SessionInfo]:
        """Sessions with that status and all of those metadata values, newest first."""
        return await self._tenancy.list_sessions(status, metadata, after, limit)

    async def list_tickets(self, *, after: str | None = None, limit: int = 100) -> Page[Ticket]:
        """The open tickets of every session, oldest first."""
        return await self._tenancy.list_tickets(after, limit)

    async def run(self, expert: Expert[Output] | Team[Output], content: PromptContent) -> Output:
        """The result of one turn in a new session. Cancelling the call interrupts the turn."""
        accepted = accept_prompt(content, self._options.limits)
        tenancy, session = self._tenancy, await self.create_session(expert)
        try:
            return await (await session.prompt(accepted)).result()
        except CancelledError:
            with suppress(RetinueError):
                await tenancy.interrupt(session.id)
            raise
        finally:
            tenancy.wiring.engine.retire(session.id)

    async def delete_session(self, session_id: str) -> None:
        """Stop a session's work, and remove its facts and its files. Its id stays taken."""
        await self._tenancy.delete(session_id)

    async def _create(
        self,
        expert: Expert[Output] | Team[Output],
        runtime: Runtime | None,
        environment: Environment | None,
        inputs: Sequence[Input],
        metadata: Mapping[str, Any] | None,
        budget: Budget | None,
        history: Sequence[Message],
        retention: timedelta | None,
        id: str,
        also: Sequence[Statement],
    ) -> Session[Output]:
        tenancy = self._tenancy
        team = await tenancy.wiring.loader.load(expert, runtime)
        inherited = await imported(history, team, self._options.limits)
        opening = await tenancy.prepare(
            id, team, environment, inputs, metadata, budget, inherited, retention
        )
        return Session(tenancy, await tenancy.begin(opening, team, also), team, opening.manifest)

    @property
    def _tenancy(self) -> Tenancy:
        if self._opened is None:
            raise AppClosed("The app is not open. Use `async with App(...) as app`.")
        return self._opened


def tenancy_of(app: App) -> Tenancy:
    """The service under an open app, for Retinue's own edges."""
    return app._tenancy
