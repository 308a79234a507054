"""A session's workspace, as a runtime that runs a program of its own is given it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from retinue.core.errors import Refused
from retinue.core.manifest import Sandboxed
from retinue.core.step import Confined, Workplace
from retinue.threads import to_thread
from retinue.tools.bound import RunContext
from retinue.tools.workspace.access import Access
from retinue.workspace.mounts import Mount
from retinue.workspace.workspace import Workspace


@dataclass(frozen=True)
class _Place:
    workspace: Workspace
    folder: str
    home: str
    has_sandbox: bool

    @contextmanager
    def confine(self, argv: Sequence[str], readable: Sequence[str]) -> Iterator[Confined]:
        mounts = [Mount(Path(path), path) for path in dict.fromkeys(readable)]
        mounts.append(Mount(Path(self.home), self.home, writable=True))
        with self.workspace.command(argv, mounts, network=True) as launch:
            yield Confined(launch.argv, launch.pass_fds)


async def open_workplace(access: Access, context: RunContext) -> Workplace:
    workspace = await access.workspace(context)
    if isinstance(workspace.environment, Sandboxed) and not workspace.environment.is_plain:
        raise Refused(
            "A harness needs the whole network, and would escape this environment's hosts, image "
            "and quotas. Give its session Sandbox(), with no other option than network.",
            code="runtime_unsupported",
        )
    home = context.store.blobs.folder_of(context.session_id) / "homes" / context.public.thread_id
    await to_thread(home.mkdir, 0o700, parents=True, exist_ok=True)
    has_sandbox = isinstance(workspace.environment, Sandboxed)
    return _Place(workspace, str(workspace.tree.root), str(home), has_sandbox)
