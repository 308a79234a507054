"""A session's workspace, as the application reaches it."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from retinue.catalog.contents import too_large
from retinue.catalog.pinning import check_permitted
from retinue.core.commands import Observe
from retinue.core.errors import InvalidInput, NotFound, Refused, SessionClosed
from retinue.core.facts import Observation
from retinue.definitions.workspace_tools import WorkspaceTool
from retinue.engine.live import LiveSession
from retinue.engine.snapshots import restored, saving
from retinue.store.store import Store
from retinue.threads import to_tool_thread
from retinue.tools.workspace.access import Access
from retinue.tools.workspace.commands import APPLICATION, CommandOutcome, run_command
from retinue.workspace.tree import Tree


@dataclass(frozen=True)
class _Application:
    live: LiveSession
    session_id: str
    tenant: str
    revision: int
    store: Store

    async def record(self, fact: Observation) -> None:
        await self.live.commit(Observe("", self.live.state.root.id, "", fact))

    def restored(self) -> AbstractAsyncContextManager[None]:
        return restored(self.live)


class WorkspaceService:
    def __init__(self, access: Access, live: LiveSession) -> None:
        self._access = access.through(WorkspaceTool("bash", persistent=True))
        self._caller = _Application(live, live.id, live.tenant, live.state.revision, live.store)

    async def run(self, command: str, seconds: float) -> CommandOutcome:
        await self._check()
        access, caller = self._access, self._caller
        async with saving(caller.live), access.working(caller) as (workspace, changes):
            done = await run_command(access, caller, workspace, APPLICATION, command, seconds)
        return CommandOutcome(done.status, done.output, (*done.notes, *changes.refused))

    async def read(self, path: str) -> bytes:
        limit = self._access.limits.file_bytes

        def read(tree: Tree) -> bytes:
            with tree.locate(path) as spot, spot.open() as file:
                if (info := spot.info()) and info.st_size > limit:
                    raise too_large(path, limit, "file_bytes")
                return file.read(limit)

        try:
            async with self._access.working(self._caller) as (workspace, _):
                return await to_tool_thread(read, workspace.tree)
        except (FileNotFoundError, NotADirectoryError):
            raise NotFound(f"The workspace has no file {path!r:.300}.") from None
        except (OSError, UnicodeError) as error:
            raise _failed("read", path, error) from None

    async def write(self, path: str, data: bytes) -> None:
        def write(tree: Tree) -> None:
            with tree.locate(path, write=True) as spot:
                spot.write(data)

        if len(data) > (limit := self._access.limits.file_bytes):
            raise too_large(path, limit, "file_bytes")
        await self._check()
        try:
            async with (
                saving(self._caller.live),
                self._access.working(self._caller) as (workspace, changes),
            ):
                await to_tool_thread(write, workspace.tree)
        except (OSError, UnicodeError) as error:
            raise _failed("write", path, error) from None
        if changes.refused:
            raise Refused(" ".join(changes.refused), code="memory_conflict")

    async def _check(self) -> None:
        access, caller = self._access, self._caller
        if caller.live.state.closed:
            raise SessionClosed(f"Session {caller.session_id} is closed. Its files can be read.")
        manifest = await access.manifest(caller)
        if manifest.inputs or manifest.skills:
            await check_permitted(access.catalog(caller), manifest)


def _failed(verb: str, path: str, error: OSError | UnicodeError) -> InvalidInput:
    why = getattr(error, "strerror", None) or "It is not a path"
    return InvalidInput(f"Cannot {verb} {path!r:.300}. {why}.", code="path_refused")
