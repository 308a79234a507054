"""A session's side of inputs: resolving and revising its manifest, and reaching its outputs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, TypeVar

from msgspec.structs import replace

from retinue.catalog import manifests
from retinue.catalog.catalog import Catalog
from retinue.catalog.files import StoredFile
from retinue.catalog.pinning import look_up, look_up_skill, pin_environment
from retinue.catalog.records import Also, Record, RecordStore, extras
from retinue.core.commands import Command, Revise
from retinue.core.errors import InvalidInput, LimitExceeded, NotFound
from retinue.core.manifest import Manifest
from retinue.core.resolver import Candidate, Stamp, resolve, without
from retinue.definitions.environments import Environment
from retinue.definitions.inputs import Input, Skill
from retinue.engine.experts.loaded import LoadedTeam
from retinue.engine.live import LiveSession
from retinue.service.wiring import Wiring
from retinue.store.database import Conflict, Statement
from retinue.store.ids import new_id
from retinue.threads import to_thread
from retinue.workspace.layout import Layout
from retinue.workspace.outputs import OutputFile, Outputs

Declared = TypeVar("Declared", bound=Input | Skill)


class Adopt(Protocol):
    """Gives what stands, in the tenant's own catalog, for one of an expert's inputs or skills."""

    async def __call__(self, declared: Declared, /) -> Declared: ...


class _Published(Record, frozen=True):
    """One state of an output has been copied to the catalog. It outlasts a deleted copy."""

    kind = "published output"


@dataclass(frozen=True)
class Inputs:
    wiring: Wiring
    tenant: str

    @property
    def catalog(self) -> Catalog:
        options = self.wiring.options
        return Catalog(self.wiring.store, self.tenant, options.limits, options.clock.now)

    async def resolve(
        self,
        session_id: str,
        team: LoadedTeam,
        environment: Environment | None,
        inputs: Sequence[Input],
        adopt: Adopt | None = None,
    ) -> Manifest:
        """A new session's manifest: the defaults of all its experts, and then `inputs`."""
        if not isinstance(inputs, list | tuple):
            raise InvalidInput("inputs must be a list of File, Repository and Memory.")
        catalog, defaults = self.catalog, []
        for ready in (team.root, *team.members.values()):
            expert = ready.expert
            own, skills = expert.inputs, expert.skills
            if adopt:
                own, skills = [await adopt(x) for x in own], [await adopt(x) for x in skills]
            defaults += await self._looked_up(own)
            defaults += [await look_up_skill(catalog, s, expert.id) for s in skills]
        empty = Manifest(environment=await pin_environment(catalog, environment))
        return self._resolved(session_id, empty, defaults, await self._looked_up(inputs))

    async def manifest(self, live: LiveSession) -> Manifest:
        return await self._manifests.get(live.store.db, live.id, live.state.revision)

    async def attach(self, live: LiveSession, input: Input, also: Also[Manifest] = ()) -> Manifest:
        return await self._revise(live, await self._looked_up([input]), [], also)

    async def detach(self, live: LiveSession, mount: str, also: Also[Manifest] = ()) -> Manifest:
        return await self._revise(live, [], [mount], also)

    async def outputs(self, live: LiveSession) -> Outputs:
        folder = live.store.blobs.folder_of(live.id)
        if live.store.copies is not None:
            folder = await live.store.copies.outputs(live.id, live.state.snapshot)
        layout = Layout(folder, (await self.manifest(live)).environment)
        return Outputs(layout, self.wiring.options.limits)

    async def publish_outputs(self, live: LiveSession) -> None:
        """Copy new and changed outputs to the catalog, as files whose parent is the session."""
        outputs, files = await self.outputs(live), self.catalog.files
        for output in await to_thread(outputs.list_all):
            # It was published meanwhile, is gone, or is too large.
            with suppress(Conflict, NotFound, LimitExceeded):
                await self._publish(live.id, outputs, output)
        latest: dict[str, StoredFile] = {}
        for file in reversed(await files.records.children(live.id)):
            if latest.setdefault(file.name, file) is not file:
                with suppress(NotFound):
                    await files.delete(file.id)

    async def forget_tokens(self, session_id: str) -> None:
        """Delete the credentials that came with a session's repositories, and are its alone."""
        credentials = self.catalog.credentials
        for credential in await credentials.records.children(session_id):
            with suppress(NotFound):
                await credentials.delete(credential.id)

    @property
    def _manifests(self) -> manifests.Manifests:
        return self.wiring.loader.access.manifests

    async def _looked_up(self, inputs: Sequence[Input]) -> list[Candidate]:
        catalog, limits = self.catalog, self.wiring.options.limits
        # Repositories have no limit of their own; this one spares the look-ups for a huge list.
        if len(inputs) > 2 * limits.files_per_session + limits.memories_per_session:
            raise LimitExceeded(f"{len(inputs):,} inputs are too many (Limits.files_per_session).")
        return [await look_up(catalog, declared) for declared in inputs]

    def _resolved(
        self, session_id: str, base: Manifest, defaults: list[Candidate], more: list[Candidate]
    ) -> Manifest:
        options = self.wiring.options
        return resolve(base, defaults, more, Stamp(session_id, options.clock.now()), options.limits)

    async def _revise(
        self, live: LiveSession, more: list[Candidate], less: list[str], also: Also[Manifest]
    ) -> Manifest:
        revised = Manifest()

        async def prepare() -> Command:
            """Called again if another commit comes first."""
            nonlocal revised
            base = replace(await self.manifest(live), revision=live.state.revision + 1)
            for mount in less:
                base = without(base, mount)
            revised = self._resolved(live.id, base, [], more)
            return Revise()

        def statements(facts: object) -> list[Statement]:
            return [*manifests.insertion(self.tenant, live.id, revised), *extras(also, revised)]

        await live.commit(prepare, also=statements)
        return revised

    async def _publish(self, session_id: str, outputs: Outputs, output: OutputFile) -> None:
        catalog, state = self.catalog, f"{session_id}\0{output!r}"
        marks = RecordStore(catalog.scope, _Published)
        if await marks.by_handle(state) is not None:
            return
        now = catalog.scope.now()
        mark = _Published(id=new_id("pub", 24), created_at=now, updated_at=now, parent=session_id)
        with await to_thread(outputs.open, output.path) as stream:
            also = [marks.insertion(mark, state)]
            await catalog.files.add(stream, name=output.path, session_id=session_id, also=also)
