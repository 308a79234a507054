"""One tenant's share of an open app: the sessions that it may create, open and delete."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar, get_args

from retinue.catalog import manifests
from retinue.core.acceptance import accept_metadata, accept_name, is_name
from retinue.core.binding import Binding
from retinue.core.budget import Budget, accept_budget, capped
from retinue.core.commands import Batch, Close, Command, Interrupt, RequireHooks
from retinue.core.decide import decide
from retinue.core.decision import Moment
from retinue.core.errors import (
    BindingMismatch,
    InvalidInput,
    SessionExists,
    SessionNotFound,
    StorageError,
    is_damage,
)
from retinue.core.facts import (
    BudgetSet,
    Fact,
    HooksRequired,
    Ticket,
)
from retinue.core.rules.tickets import overdue
from retinue.core.state import State
from retinue.core.status import SessionPhase
from retinue.definitions.environments import Environment
from retinue.definitions.inputs import Input
from retinue.definitions.tools import ToolContext
from retinue.engine.experts.loaded import LoadedTeam
from retinue.engine.live import LiveSession
from retinue.service.branching import prepare_branch
from retinue.service.inputs import Adopt, Inputs
from retinue.service.listing import (
    Page,
    SessionInfo,
    accept_cursor,
    accept_limit,
    page_of,
    session_info,
)
from retinue.service.opening import Opening
from retinue.service.options import accept_retention
from retinue.service.screening import screened_first, screened_history
from retinue.service.session import SessionService
from retinue.service.wiring import Wiring
from retinue.store import session_keys
from retinue.store.database import Statement
from retinue.store.ids import new_id
from retinue.store.sessions import ALL, SessionRecord, Subset, not_found

T = TypeVar("T")

RACES = 5  # for a key. Each one that is lost means that its session was just made, or just deleted.


def session_id_from(given: str | None) -> str:
    return new_id("sesn", 24) if given is None else accept_name(given, "session id")


@dataclass(frozen=True)
class Tenancy:
    """Every edge gets at sessions through one of these, and only at the `owner`'s `subset`."""

    wiring: Wiring
    tenant: str
    max_budget: float | None = field(default=None, kw_only=True)  # dollars, for each new session

    @property
    def owner(self) -> str:
        """The tenant whose sessions they are. See `ConfinedTenancy` for where it differs."""
        return self.tenant

    @property
    def subset(self) -> Subset:
        return ALL

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.wiring, self.tenant)

    async def prepare(
        self,
        id: str,
        team: LoadedTeam,
        environment: Environment | None,
        inputs: Sequence[Input],
        metadata: Mapping[str, Any] | None,
        budget: Budget | None,
        inherited: Sequence[Fact] = (),
        retention: timedelta | None = None,
        *,
        commands: Callable[[State], Iterable[Command]] = lambda state: (),
        adopt: Adopt | None = None,
    ) -> Opening:
        """`commands` gives those that are to be decided in the session's first commit."""
        options = self.wiring.options
        accepted = accept_metadata(metadata, options.limits) | dict(self.subset.metadata)
        now, seconds = options.clock.now(), accept_retention(retention)
        binding = Binding(team.definition.id, options.on_restart, now, accepted, retention=seconds)
        budget = capped(accept_budget(budget), self.max_budget)
        await team.check_budget(budget)
        root, facts = team.root_thread(), list(inherited)
        context = ToolContext(
            session_id=id,
            thread_id=root.id,
            run_id="",
            call_id="",
            metadata=deepcopy(accepted),
            deps=options.deps,
            expert_id=root.expert_id,
        )
        if required := team.input_hooks.names("on_input"):
            facts = await screened_history(facts, team, context, options.limits)
            facts.append(HooksRequired(required))
        facts += [BudgetSet(budget)] if budget else []
        state = State(id, root, head=1 + len(facts), budget=budget, input_hooks=required)
        manifest = await self.inputs.resolve(id, team, environment, inputs, adopt)
        if not (first := list(commands(state))):
            return Opening(binding, manifest, facts, state)
        batch = Batch(
            tuple([await screened_first(x, team, context, options.limits) for x in first])
        )
        state = decide(state, batch, Moment(now, False, options.limits)).state
        return Opening(binding, manifest, facts, state, batch)

    async def begin(
        self, opening: Opening, team: LoadedTeam | None, also: Sequence[Statement] = ()
    ) -> LiveSession:
        """Store it. With a team, this process drives the new session."""
        id, binding, manifest = opening.state.session_id, opening.binding, opening.manifest
        self.check_new(id, binding)
        engine = self.wiring.engine
        also = [*manifests.insertion(self.owner, id, manifest), *also, *opening.also]
        live = await engine.create(
            id, self.owner, binding, opening.state.root, opening.facts, also, opening.command
        )
        self.wiring.loader.access.manifests.remember(id, manifest)
        if team is not None:
            engine.registry.assign(live, team)
        return live

    def check_new(self, id: str, binding: Binding) -> None:
        """A tenant may begin any session."""

    async def record(self, session_id: str) -> SessionRecord:
        """Its row, which costs no loading."""
        record = await self.wiring.store.sessions.get(session_id)
        metadata = record.binding.metadata_at(record.checkpoint)
        if record.tenant != self.owner or not self.subset.holds(session_id, metadata):
            raise not_found(session_id)
        return record

    async def open(self, session_id: str) -> LiveSession:
        """Its state may be behind what other processes have committed."""
        live = await self.wiring.engine.session(session_id) if is_name(session_id) else None
        if live is None or live.tenant != self.owner:
            raise not_found(session_id)
        return live

    async def current(self, session_id: str) -> LiveSession:
        live = await self.open(session_id)
        await live.refresh()
        return live

    async def session(self, session_id: str) -> SessionService:
        """Up to date."""
        return self.service(await self.current(session_id))

    def service(self, live: LiveSession) -> SessionService:
        return SessionService(live, self.wiring.engine)

    async def resume(self, session_id: str, team: LoadedTeam) -> LiveSession:
        live = await self.current(session_id)
        for what, bound, given in (
            ("expert", live.binding.expert_id, team.definition.id),
            ("runtime", live.state.root.runtime, team.root.runtime.kind),
        ):
            if bound != given:
                raise BindingMismatch(
                    f"Session {session_id} is bound to the {what} {bound!r}, not {given!r}. "
                    "Resume it with that one, or create a new session."
                )
        engine = self.wiring.engine
        if not live.state.closed:
            engine.registry.assign(live, team)
            if not set(required := team.input_hooks.names("on_input")) <= {*live.state.input_hooks}:
                await live.commit(RequireHooks(required))
            await engine.drive(session_id)
        return live

    async def branch(
        self,
        source: SessionService,
        after_turn: str | None,
        id: str,
        team: LoadedTeam | None,
        also: Sequence[Statement] = (),
        *,
        workspace: bool = False,
    ) -> LiveSession:
        """With `workspace`, the id must be one that no session has had."""
        inputs = Inputs(self.wiring, self.owner)
        opening = await prepare_branch(
            source, after_turn, id, inputs, self.max_budget, workspace=workspace
        )
        return await self.begin(opening, team, also)

    async def by_key(
        self,
        key: str,
        resume: Callable[[str], Awaitable[T]],
        create: Callable[[str, Sequence[Statement]], Awaitable[T]],
    ) -> T:
        """`resume` the id that a key stands for, or `create` a new id with some statements."""
        accept_name(key, "session key")
        attempts = 0
        while True:
            try:
                if (id := await self._id_for(key)) is not None:
                    return await resume(id)
                id = session_id_from(None)
                return await create(id, [session_keys.assignment(id, key)])
            except (SessionExists, SessionNotFound):
                if (attempts := attempts + 1) == RACES:
                    raise

    async def _id_for(self, key: str) -> str | None:
        """Never that of an expired session, which the sweep would take from under its caller."""
        db, retention = self.wiring.store.db, self.wiring.engine.retention
        now = self.wiring.options.clock.now()
        match await session_keys.find(db, self.owner, key, retention.default, now):
            case (id, True):
                await retention.expire(id)
                retention.nudge()
                return await self._id_for(key)
            case (id, _):
                return id
        return None

    async def list_sessions(
        self,
        status: SessionPhase | None,
        metadata: Mapping[str, Any] | None,
        after: str | None,
        limit: int,
    ) -> Page[SessionInfo]:
        if status is not None and status not in (phases := get_args(SessionPhase)):
            raise InvalidInput(f"A session is {', '.join(phases)}, not {status!r:.80}.")
        wanted = accept_metadata(metadata, self.wiring.options.limits)
        records = await self.wiring.store.sessions.page(
            self.owner, status, wanted, accept_cursor(after), accept_limit(limit) + 1, self.subset
        )
        return page_of([(record.key, session_info(record)) for record in records], limit)

    async def list_tickets(self, after: str | None, limit: int) -> Page[Ticket]:
        now = self.wiring.options.clock.now()
        keyed = await self.wiring.store.index.open_tickets(
            self.owner, accept_cursor(after), accept_limit(limit) + 1, self.subset
        )
        page = page_of(keyed, limit)
        return Page((ticket for ticket in page if not overdue(ticket, now)), page.next_cursor)

    async def interrupt(self, session_id: str) -> None:
        """End every turn, including one whose prompt is still on its way to disk."""
        live = await self.open(session_id)

        async def every_turn() -> Command:
            return Batch(tuple(Interrupt(id) for id in live.state.turns))

        await live.commit(every_turn)

    async def close(self, session_id: str, *, deleting: bool = False) -> None:
        await (await self.open(session_id)).commit(Close(deleting))
        self.wiring.engine.registry.forget(session_id)
        await self.wiring.loader.access.sandboxes.end_of(session_id)

    async def delete(self, session_id: str) -> None:
        try:
            await self.close(session_id, deleting=True)
        except SessionNotFound:
            await self.wiring.store.erase_if_deleted(session_id)
            raise
        except StorageError as error:  # One that cannot be loaded is deleted without closing it.
            if not is_damage(error):
                raise
            await self.record(session_id)
        await self.wiring.engine.retention.delete(session_id)
