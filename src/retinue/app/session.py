"""`Session`: a conversation that outlives connections and processes."""

import os
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from copy import deepcopy
from math import inf
from pathlib import Path
from typing import Any, Generic

from retinue.app.turn import Turn
from retinue.app.workspace import SessionWorkspace
from retinue.core.acceptance import (
    PromptContent,
    accept_metadata,
    accept_name,
    accept_prompt,
    accept_text,
)
from retinue.core.budget import Budget, accept_budget
from retinue.core.commands import Command, SetBudget
from retinue.core.facts import Fact, Ticket
from retinue.core.manifest import PLAIN, Manifest
from retinue.core.outcome import Outcome
from retinue.core.output import Delta
from retinue.core.scope import Scope
from retinue.core.status import OnBusy, SessionStatus
from retinue.core.usage import Usage
from retinue.definitions.expert import Output
from retinue.definitions.inputs import Input
from retinue.engine.experts.loaded import LoadedTeam
from retinue.engine.live import LiveSession
from retinue.service import commands
from retinue.service.history import ThreadHistory, accept_scope, read_history
from retinue.service.listing import accept_cursor, accept_limit
from retinue.service.session import SessionService
from retinue.service.tenancy import Tenancy, session_id_from
from retinue.store.index import RunEntry
from retinue.threads import to_thread
from retinue.workspace.outputs import OutputFile, Outputs


class Session(Generic[Output]):
    """A handle on a session. Get one from an `App`; keep its `id` to come back."""

    def __init__(
        self,
        tenancy: Tenancy,
        live: LiveSession,
        team: LoadedTeam | None,
        manifest: Manifest = PLAIN,
    ) -> None:
        # It keeps no state, so that holding many handles keeps no session in memory.
        self._tenancy = tenancy
        self._limits = tenancy.wiring.options.limits
        self._binding = live.binding
        self._metadata = live.binding.metadata_at(live.state)
        self._title = live.state.title
        self._team = team
        self._manifest = manifest
        self.id = live.id

    def __repr__(self) -> str:
        return f"<Session {self.id} of {self.expert_id}>"

    @property
    def expert_id(self) -> str:
        """The id of the expert, or team, that it is bound to."""
        return self._binding.expert_id

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of its metadata, as of the last time that this handle read the session."""
        return deepcopy(self._metadata)

    @property
    def title(self) -> str | None:
        """Its title, as of the last time that this handle read the session."""
        return self._title

    @property
    def manifest(self) -> Manifest:
        """Its inputs as resolved, as of the last time that this handle read the session."""
        return self._manifest

    @property
    def workspace(self) -> SessionWorkspace:
        """Its files and its shell, to set work up or to check it."""
        return SessionWorkspace(self._tenancy, self.id)

    async def attach(self, input: Input) -> Manifest:
        """Store a revision of the manifest with one more input. It applies from the next run."""
        self._manifest = await self._tenancy.inputs.attach((await self._open()).live, input)
        return self._manifest

    async def detach(self, mount: str) -> Manifest:
        """Store a revision without the input, or the skill, at a mount. As `attach`."""
        self._manifest = await self._tenancy.inputs.detach((await self._open()).live, mount)
        return self._manifest

    async def list_outputs(self) -> list[OutputFile]:
        """The files under `outputs/` in its workspace, in order of path."""
        return await to_thread((await self._outputs()).list_all)

    async def read_output(self, path: str) -> bytes:
        """The content of one output. For large ones, use `save_outputs`."""
        return await to_thread((await self._outputs()).read, path)

    async def save_outputs(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Copy every output into a folder, over files of the same name. Returns the copies."""
        return await to_thread((await self._outputs()).save, Path(folder).expanduser())

    async def get_status(self) -> SessionStatus:
        """A summary of where it stands."""
        return await (await self._current()).status()

    async def get_speaker(self) -> str:
        """The id of the expert who takes the next prompt. A hand-off changes it."""
        return (await self._current()).state.speaker

    async def update(
        self, *, metadata: Mapping[str, Any] | None = None, title: str | None = None
    ) -> None:
        """Change the given keys of its metadata, and its title. Tools see that at once.

        A key whose value is None is removed, and so is the title if it is empty.
        """
        changes = accept_metadata(metadata, self._limits)
        if title is not None and title != "":
            accept_name(title, "title")
        await (await self._open()).update(changes, title)
        await self._current()

    async def prompt(
        self,
        content: PromptContent,
        *,
        request_id: str | None = None,
        context: Mapping[str, Any] | None = None,
        on_busy: OnBusy = "queue",
        outcome: Outcome | None = None,
    ) -> Turn[Output]:
        """Returns the turn once the prompt is durable. Raises `Rejected` if a hook stops it.

        The same `request_id` and content give the same turn, from any process, at any later time.
        The same id with other content raises `RequestConflict`.

        Args:
            context: JSON for this turn, which tools, hooks and instructions read as `context.turn`.
            on_busy: If a turn is under way: `queue` behind it, `interrupt` it, `steer` it, which
                returns that turn and leaves its context as it is, or `refuse`.
            outcome: A rubric, to which the expert revises its work until a grader is satisfied.
        """
        prompt = commands.prompt(accept_prompt(content, self._limits), request_id)
        if context is not None or on_busy != "queue":
            prompt = commands.with_options(prompt, context, on_busy, self._limits)
        if outcome is not None:
            prompt = commands.with_outcome(prompt, outcome, self._limits)
        session = await self._open()
        return self._turn(await session.prompt(prompt, may_repeat=request_id is not None))

    async def rewind(self, *, before: str | Turn[Any]) -> None:
        """Hide a turn and later ones from the model. The log keeps them, and no effect is undone.

        Raises `Refused` while a turn is unfinished.
        """
        await (await self._current()).rewind(_id_of(before))

    async def get_turn(self, turn_id: str) -> Turn[Output]:
        """Raises `TurnNotFound` if the session has no such turn."""
        return self._turn(await (await self._current()).find_turn(turn_id))

    async def list_turns(self) -> list[Turn[Output]]:
        """Every turn, oldest first."""
        return [self._turn(entry) for entry in await (await self._current()).turns()]

    async def get_message_history(self, scope: Scope | None = None) -> list[ThreadHistory]:
        """The completed messages of each thread in the scope: by default, the root thread."""
        return await read_history((await self._current()).live, accept_scope(scope))

    async def list_events(
        self, *, after: int | None = None, limit: int | None = None
    ) -> list[Fact]:
        """The committed events past a cursor, in order."""
        cursor, session = accept_cursor(after), await self._current()
        head = session.state.head
        until = head if limit is None else min(head, cursor + accept_limit(limit, inf))
        return [fact async for fact in session.facts(cursor, until)]

    async def subscribe_events(self, *, after: int | None = None) -> AsyncGenerator[Fact]:
        """The events past a cursor, and then new ones, each once, until the session is closed."""
        async with aclosing((await self._open()).follow_facts(accept_cursor(after))) as facts:
            async for fact in facts:
                if not isinstance(fact, Delta):
                    yield fact

    async def get_usage(self) -> Usage:
        """All that is committed, an unfinished turn's included."""
        return (await self._current()).state.usage

    async def get_budget(self) -> Budget | None:
        """Its cap, if it has one."""
        return (await self._current()).state.budget

    async def set_budget(self, budget: Budget | None) -> None:
        """Replace its cap, from the next model call on. What it has used so far still counts."""
        accept_budget(budget)
        if self._team is not None:
            await self._team.check_budget(budget)
        await self._submit(SetBudget(budget))

    async def list_tickets(self) -> list[Ticket]:
        """The open tickets of every thread."""
        return deepcopy((await self._current()).tickets())

    async def approve(
        self, id: str, *, by: str | None = None, arguments: Mapping[str, Any] | None = None
    ) -> None:
        """Let exactly the call that the ticket shows run. Repeating an answer is harmless.

        With `arguments`, it runs with those in place of all of the ticket's, and the model is told.
        They must suit the tool and pass `before_tool`, or the ticket stays open.

        Raises `TicketError` if the ticket is not this session's, has another answer, has expired
        or was revoked.
        """
        await self._submit(commands.verdict(id, True, None, by, self._limits, arguments))

    async def deny(self, id: str, reason: str = "", *, by: str | None = None) -> None:
        """The call never runs, and the model reads the reason."""
        reason = accept_text(reason, self._limits, "reason")
        await self._submit(commands.verdict(id, False, reason, by, self._limits))

    async def submit_result(
        self, id: str, content: object, *, is_error: bool = False, by: str | None = None
    ) -> None:
        """Give a call to an external tool its result.

        That is content, as in a prompt, or anything that a tool may return.
        """
        await self._submit(commands.result(id, content, is_error, by, self._limits))

    async def branch(
        self, *, after_turn: str | Turn[Any] | None = None, workspace: bool = False
    ) -> "Session[Output]":
        """A new session with the root thread's messages as of an ended turn: by default, the last.

        It has the same expert, metadata, budget and manifest, none of the members, and no usage.
        Its workspace is fresh or, with `workspace` in an app that has `storage`, as it was then.
        """
        tenancy, turn_id = self._tenancy, None if after_turn is None else _id_of(after_turn)
        source = await self._current()
        live = await tenancy.branch(
            source, turn_id, session_id_from(None), self._team, workspace=workspace
        )
        return Session(tenancy, live, self._team, await tenancy.inputs.manifest(live))

    async def close(self) -> None:
        """Stop its work, for good. Its history stays readable."""
        await self._tenancy.close(self.id)

    async def _open(self) -> SessionService:
        return self._tenancy.service(await self._tenancy.open(self.id))

    async def _current(self) -> SessionService:
        session = await self._tenancy.session(self.id)
        self._metadata = session.binding.metadata_at(session.state)
        self._title = session.state.title
        if session.state.revision != self._manifest.revision:
            self._manifest = await self._tenancy.inputs.manifest(session.live)
        return session

    async def _submit(self, command: Command) -> None:
        await (await self._open()).submit([command])

    async def _outputs(self) -> Outputs:
        return await self._tenancy.inputs.outputs((await self._current()).live)

    def _turn(self, entry: RunEntry) -> Turn[Output]:
        structure = self._team.root.structure if self._team else None
        return Turn(self._tenancy, self.id, entry, structure)


def _id_of(turn: str | Turn[Any]) -> str:
    return turn.id if isinstance(turn, Turn) else turn
