"""A caller who reaches only some of a tenant's sessions, such as one user of a web app.

Such a caller is a tenant of its own, with an empty catalog, and is let at a subset of the owner's
sessions. So code that looks things up by `tenant`, and knows nothing of this, finds none of the
owner's.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Self, TypeVar, cast

import msgspec
from msgspec.structs import replace

from retinue.catalog.catalog import Catalog
from retinue.catalog.files import StoredFile
from retinue.catalog.records import RecordStore, Slice
from retinue.core.acceptance import accept_name
from retinue.core.binding import Binding
from retinue.core.commands import Answer, Command
from retinue.core.errors import NotFound, Refused
from retinue.core.facts import Fact
from retinue.core.manifest import Manifest
from retinue.definitions.environments import Environment
from retinue.definitions.inputs import Input
from retinue.engine.engine import Engine
from retinue.engine.experts.loaded import LoadedTeam
from retinue.engine.live import Also, LiveSession
from retinue.service.inputs import Adopt, Inputs
from retinue.service.session import Build, SessionService, Writes
from retinue.service.tenancy import Tenancy
from retinue.store.database import Database
from retinue.store.sessions import Subset
from retinue.store.store import Store

T = TypeVar("T")


@dataclass(frozen=True)
class Confinement:
    """`user` reaches the sessions with all of `metadata` and, if one is given, only `session_id`.

    `experts` are those that they may begin a session with, and None is all.
    """

    user: str
    metadata: Mapping[str, Any] = field(default_factory=dict)
    session_id: str | None = None
    experts: Collection[str] | None = None
    may_approve: bool = True

    def tenant_within(self, owner: str) -> str:
        """The same for all who reach the same sessions. No other tenant's name has a line break.

        Chats and uploads are found again by this, so it never changes.
        """
        reach = msgspec.json.encode([dict(self.metadata), self.session_id], order="sorted")
        return f"{owner}\n{sha256(reach).hexdigest()[:32]}"


def forbidden(message: str) -> Refused:
    return Refused(message, code="forbidden")


@dataclass(frozen=True)
class ConfinedTenancy(Tenancy):
    whole: Tenancy
    confinement: Confinement

    @classmethod
    def within(cls, whole: Tenancy, confinement: Confinement) -> Self:
        tenant = confinement.tenant_within(whole.tenant)
        return cls(whole.wiring, tenant, whole, confinement, max_budget=whole.max_budget)

    @property
    def owner(self) -> str:
        return self.whole.tenant

    @property
    def subset(self) -> Subset:
        return Subset(self.confinement.metadata, self.confinement.session_id)

    @property
    def inputs(self) -> Inputs:
        return _ConfinedInputs(self.wiring, self.tenant, self)

    def check_new(self, id: str, binding: Binding) -> None:
        if not self.subset.holds(id, binding.metadata):
            raise forbidden("You may not begin another session. Use the id of the one you have.")
        if (experts := self.confinement.experts) is not None and binding.expert_id not in experts:
            raise forbidden(f"You may not begin a session with {binding.expert_id}.")

    async def open(self, session_id: str) -> LiveSession:
        await self.record(session_id)  # A warm session's metadata may be behind the row's.
        return await super().open(session_id)

    def service(self, live: LiveSession) -> SessionService:
        return _ConfinedSession(live, self.wiring.engine, self.confinement)

    async def by_key(
        self,
        key: str,
        resume: Callable[[str], Awaitable[T]],
        create: Callable[[str, Writes], Awaitable[T]],
    ) -> T:
        own = f"{self.tenant}\n{accept_name(key, 'session key')}"
        return await super().by_key(sha256(own.encode()).hexdigest(), resume, create)


class _ConfinedSession(SessionService):
    """An answer is recorded as the user's, whoever the request says that it is from."""

    def __init__(self, live: LiveSession, engine: Engine, confinement: Confinement) -> None:
        super().__init__(live, engine)
        self._confinement = confinement

    async def submit(
        self, commands: Sequence[Command] | Build, also: Also | None = None
    ) -> list[Fact]:
        async def allowed() -> list[Command]:
            return list(map(self._allowed, await commands() if callable(commands) else commands))

        return await super().submit(allowed, also)

    def _allowed(self, command: Command) -> Command:
        if not isinstance(command, Answer):
            return command
        if command.outcome == "approved" and not self._confinement.may_approve:
            raise forbidden("You may not approve calls. Wait for someone who may, or deny it.")
        return replace(command, by=self._confinement.user)


@dataclass(frozen=True)
class _ConfinedInputs(Inputs):
    """What experts declare, and what sessions put out, is in the owner's catalog."""

    tenancy: ConfinedTenancy

    @property
    def catalog(self) -> Catalog:
        """It takes only uploads. Whatever else were kept in it, no session would ever use."""
        own, store = super().catalog, self.wiring.store
        unwritable = Store(cast(Database, _Unwritable(store.db)), store.folder)
        catalog = Catalog(unwritable, self.tenant, own.scope.limits, own.scope.now)
        catalog.files = own.files
        catalog.files.records = _UploadsAndOutputs(own, self.tenancy)
        return catalog

    async def resolve(
        self,
        session_id: str,
        team: LoadedTeam,
        environment: Environment | None,
        inputs: Sequence[Input],
        adopt: Adopt | None = None,
    ) -> Manifest:
        if inputs:
            raise forbidden("You may not mount anything in a session. Attach it to a message.")
        return await self.tenancy.whole.inputs.resolve(session_id, team, environment, (), adopt)

    async def publish_outputs(self, live: LiveSession) -> None:
        await self.tenancy.whole.inputs.publish_outputs(live)


class _Unwritable:
    def __init__(self, db: Database) -> None:
        self.read = db.read

    async def write(self, statements: Writes) -> None:
        raise forbidden("You may use your own sessions, and store nothing else but files.")


class _UploadsAndOutputs(RecordStore[StoredFile]):
    """The caller's own files and, to read, the outputs of the sessions that they reach."""

    def __init__(self, own: Catalog, tenancy: ConfinedTenancy) -> None:
        super().__init__(own.scope, StoredFile)
        self._sessions = tenancy
        self._owners = tenancy.whole.inputs.catalog.files.records

    async def get(self, id: str) -> StoredFile:
        with suppress(NotFound):
            output = await self._owners.get(id)
            await self._sessions.record(output.parent)
            return output
        return await super().get(id)

    async def delete(self, id: str, **options: Any) -> StoredFile:
        await super().get(id)
        return await super().delete(id, **options)

    async def page(self, *, parent: str | None = None, **options: Any) -> Slice[StoredFile]:
        if not parent:
            return await super().page(parent=parent, **options)
        await self._sessions.record(parent)
        return await self._owners.page(parent=parent, **options)
