"""`Session`: a conversation that outlives connections and processes."""

import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from copy import deepcopy
from math import inf
from pathlib import Path
from typing import Any, Generic, Self

from msgspec.structs import replace

from retinue.app.history import ThreadHistory, accept_scope, inheritance, read_history
from retinue.app.requests import answer_ticket, send_prompt
from retinue.app.turn import Turn
from retinue.core.acceptance import (
    PromptContent,
    accept_name,
    accept_prompt,
    accept_text,
)
from retinue.core.budget import Budget, accept_budget
from retinue.core.commands import Answer, SetBudget
from retinue.core.errors import Refused, TurnNotFound
from retinue.core.facts import BudgetSet, Fact, Ticket
from retinue.core.manifest import PLAIN, Manifest
from retinue.core.output import Delta
from retinue.core.rules.scheduling import parked, session_phase
from retinue.core.rules.tickets import overdue
from retinue.core.scope import Scope
from retinue.core.usage import Usage
from retinue.definitions.expert import Output
from retinue.definitions.inputs import Input
from retinue.definitions.returns import accept_result
from retinue.engine.experts.loaded import LoadedTeam
from retinue.engine.following import follow
from retinue.engine.live import LiveSession
from retinue.service.listing import accept_cursor, accept_limit
from retinue.service.tenancy import Tenancy, session_id_from
from retinue.store.database import Statement
from retinue.store.ids import new_id
from retinue.store.index import RunEntry
from retinue.threads import to_thread
from retinue.workspace.outputs import OutputFile, Outputs


class SessionStatus(str):
    """`idle`, `running`, `awaiting` or `closed`.

    `waiting_for` says what a running session needs before it can go on, such as a process to drive
    it or a model that is down. `waiting_until` is the time of its next attempt, if it has one.
    """

    waiting_for: str | None
    waiting_until: float | None

    def __new__(
        cls, name: str, waiting_for: str | None = None, waiting_until: float | None = None
    ) -> Self:
        status = super().__new__(cls, name)
        status.waiting_for, status.waiting_until = waiting_for, waiting_until
        return status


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
    def manifest(self) -> Manifest:
        """Its inputs as resolved, as of the last time that this handle read the session."""
        return self._manifest

    async def attach(self, input: Input) -> Manifest:
        """Store a revision of the manifest with one more input. It applies from the next run."""
        self._manifest = await self._tenancy.inputs.attach(await self._open(), input)
        return self._manifest

    async def detach(self, mount: str) -> Manifest:
        """Store a revision without the input, or the skill, at a mount. As `attach`."""
        self._manifest = await self._tenancy.inputs.detach(await self._open(), mount)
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
        live = await self._current()
        phase = session_phase(live.state)
        if (wait := parked(live.state)) and wait.until > live.clock.now():
            return SessionStatus(phase, wait.waiting_for, wait.until)
        if phase == "running":
            return SessionStatus(phase, await self._tenancy.wiring.engine.waiting_for(live))
        return SessionStatus(phase)

    async def prompt(
        self, content: PromptContent, *, request_id: str | None = None
    ) -> Turn[Output]:
        """Returns the turn once the prompt is durable. On a busy session it queues.

        The same `request_id` and content give the same turn, from any process, at any later time.
        The same id with other content raises `RequestConflict`.
        """
        accepted = accept_prompt(content, self._limits)
        if request_id is not None:
            accept_name(request_id, "request id")
        return self._turn(await send_prompt(await self._open(), accepted, request_id))

    async def get_turn(self, turn_id: str) -> Turn[Output]:
        """Raises `TurnNotFound` if the session has no such turn."""
        return self._turn(await self._find_turn(await self._current(), turn_id))

    async def list_turns(self) -> list[Turn[Output]]:
        """Every turn, oldest first."""
        live = await self._current()
        return [self._turn(entry) for entry in await live.store.index.turns(self.id)]

    async def get_message_history(self, scope: Scope | None = None) -> list[ThreadHistory]:
        """The completed messages of each thread in the scope: by default, the root thread."""
        return await read_history(await self._current(), accept_scope(scope))

    async def list_events(
        self, *, after: int | None = None, limit: int | None = None
    ) -> list[Fact]:
        """The committed events past a cursor, in order."""
        cursor, live = accept_cursor(after), await self._current()
        head = live.state.head
        until = head if limit is None else min(head, cursor + accept_limit(limit, inf))
        return [fact async for fact in live.store.facts.scan(self.id, cursor, until)]

    async def subscribe_events(self, *, after: int | None = None) -> AsyncGenerator[Fact]:
        """The events past a cursor, and then new ones, each once, until the session is closed."""
        async with aclosing(follow(await self._open(), accept_cursor(after))) as facts:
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
        await (await self._open()).commit(SetBudget(budget))

    async def list_tickets(self) -> list[Ticket]:
        """The open tickets of every thread."""
        live = await self._current()
        now = live.clock.now()
        return [deepcopy(ticket) for ticket in live.state.tickets() if not overdue(ticket, now)]

    async def approve(self, id: str, *, by: str | None = None) -> None:
        """Let exactly the call that the ticket shows run. Repeating an answer is harmless.

        Raises `TicketError` if the ticket is not this session's, has another answer, has expired
        or was revoked.
        """
        await self._answer(Answer(id, "approved", by))

    async def deny(self, id: str, reason: str = "", *, by: str | None = None) -> None:
        """The call never runs, and the model reads the reason."""
        await self._answer(Answer(id, "denied", by, accept_text(reason, self._limits, "reason")))

    async def submit_result(
        self, id: str, content: object, *, is_error: bool = False, by: str | None = None
    ) -> None:
        """Give a call to an external tool its result.

        That is content, as in a prompt, or anything that a tool may return.
        """
        result = accept_result(content, self._limits)
        await self._answer(Answer(id, "submitted", by, content=result, is_error=bool(is_error)))

    async def branch(self, *, after_turn: str | Turn[Any] | None = None) -> "Session[Output]":
        """A new session with the root thread's messages as of an ended turn: by default, the last.

        It has the same expert, metadata, budget and manifest, a fresh workspace, none of the
        members, and no usage.
        """
        return await self._branch(after_turn, session_id_from(None), ())

    async def _branch(
        self, after_turn: str | Turn[Any] | None, id: str, also: Sequence[Statement]
    ) -> "Session[Output]":
        live = await self._current()
        if live.state.root.stateful:
            why = f"The {live.state.root.runtime} runtime keeps its own conversation, which cannot"
            raise Refused(f"{why} be branched. Start a new session.", code="runtime_unsupported")
        until = live.state.head
        if after_turn is not None:
            turn_id = after_turn.id if isinstance(after_turn, Turn) else after_turn
            if (ended := (await self._find_turn(live, turn_id)).ended) is None:
                message = f"Turn {turn_id} has not ended. Wait for it, or interrupt it."
                raise Refused(message, code="turn_not_ended")
            until = ended
        binding = replace(
            live.binding,
            created_at=live.clock.now(),
            branched_from=self.id,
            metadata=self._metadata,
        )
        root = replace(live.state.root, id=new_id("thr"))
        opening = await inheritance(live, until)
        if live.state.budget is not None:
            opening.append(BudgetSet(live.state.budget))
        manifest = replace(self._manifest, revision=0)
        branch = await self._tenancy.create(id, binding, root, self._team, opening, also, manifest)
        return Session(self._tenancy, branch, self._team, manifest)

    async def close(self) -> None:
        """Stop its work, for good. Its history stays readable."""
        await self._tenancy.close(self.id)

    async def _open(self) -> LiveSession:
        return await self._tenancy.open(self.id)

    async def _current(self) -> LiveSession:
        live = await self._tenancy.current(self.id)
        self._metadata = live.binding.metadata_at(live.state)
        if live.state.revision != self._manifest.revision:
            self._manifest = await self._tenancy.inputs.manifest(live)
        return live

    async def _outputs(self) -> Outputs:
        return await self._tenancy.inputs.outputs(await self._current())

    async def _answer(self, answer: Answer) -> None:
        accept_name(answer.ticket_id, "ticket id")
        if answer.by is not None:
            accept_name(answer.by, "name of who answers")
        await answer_ticket(await self._open(), answer)

    async def _find_turn(self, live: LiveSession, turn_id: str) -> RunEntry:
        entry = await live.store.index.run(self.id, turn_id)
        if entry is None or entry.request_id is None:
            raise TurnNotFound(f"Session {self.id} has no turn {turn_id!r:.80}. List its turns.")
        return entry

    def _turn(self, entry: RunEntry) -> Turn[Output]:
        structure = self._team.root.structure if self._team else None
        return Turn(self._tenancy, self.id, entry, structure)
