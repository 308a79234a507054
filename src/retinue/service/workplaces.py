"""A session's workspace, as a runtime that runs a program of its own is given it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from retinue.core.manifest import Sandboxed
from retinue.core.step import Confined, Workplace
from retinue.threads import to_thread
from retinue.tools.bound import RunContext
from retinue.tools.workspace.access import Access
from retinue.workspace.workspace import Workspace


@dataclass(frozen=True)
class _Place:
    workspace: Workspace
    folder: str
    home: str
    has_sandbox: bool

    @contextmanager
    def confine(self, argv: Sequence[str], readable: Sequence[str]) -> Iterator[Confined]:
        binds = [word for path in dict.fromkeys(readable) for word in ("--ro-bind-try", path, path)]
        binds += ["--bind", self.home, self.home]
        with self.workspace.command(argv, binds, network=True) as launch:
            yield Confined(launch.argv, launch.pass_fds)


async def open_workplace(access: Access, context: RunContext) -> Workplace:
    workspace = await access.workspace(context)
    home = context.store.blobs.folder_of(context.session_id) / "homes" / context.public.thread_id
    await to_thread(home.mkdir, 0o700, parents=True, exist_ok=True)
    has_sandbox = isinstance((await access.manifest(context)).environment, Sandboxed)
    return _Place(workspace, str(workspace.tree.root), str(home), has_sandbox)
