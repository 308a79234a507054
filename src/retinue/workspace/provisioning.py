"""From a session's workspace and environment to a running sandbox."""

from collections.abc import Callable
from hashlib import sha256
from typing import TYPE_CHECKING

from msgspec.structs import replace

from retinue.core.manifest import PinnedSecret, Sandboxed
from retinue.core.resolver import HOME
from retinue.threads import to_thread
from retinue.workspace.indexes import Indexes
from retinue.workspace.packages import QUIET, Installed, Packages
from retinue.workspace.quotas import declared_quotas, default_quotas
from retinue.workspace.starting import Plan, start, start_unconfined
from retinue.workspace.supervised import Supervised
from retinue.workspace.workspace import Workspace

if TYPE_CHECKING:
    from retinue.workspace.addresses import AddressGuard

Guard = Callable[[], "AddressGuard"]


async def install(workspace: Workspace, guard: Guard) -> Installed:
    environment = workspace.environment
    if isinstance(environment, Sandboxed) and (environment.packages or environment.image):
        return await Packages(environment, workspace.catalog.scope, guard()).installed()
    return Installed(None)


async def start_sandbox(workspace: Workspace, guard: Guard) -> Supervised:
    environment, scope = workspace.environment, workspace.catalog.scope
    if not isinstance(environment, Sandboxed):
        return await start_unconfined(workspace.tree.root, scope.limits)
    installed, policy = await install(workspace, guard), None
    secrets = {_placeholder(workspace, secret): secret for secret in environment.secrets}
    env = _for_installers(workspace)
    if environment.allow_hosts:
        from retinue.workspace.network.policy import Policy  # It is slow to import.

        policy = Policy(
            environment.allow_hosts, guard(), secrets, workspace.catalog.credentials.secret
        )
    if environment.allow_hosts or environment.network:
        env |= (await to_thread(Indexes.read)).for_shell
    shares = await to_thread(default_quotas, scope.folder) if workspace.is_lasting else {}
    with workspace.mounts() as mounts:
        plan = Plan(
            replace(environment, image=installed.image),
            [*mounts, *installed.mounts],
            scope.folder.parent,
            shares | declared_quotas(environment),
            policy,
            env | {secret.name: placeholder for placeholder, secret in secrets.items()},
            installed.path,
            installed.user_files,
        )
        return await start(plan, scope.limits)


def _for_installers(workspace: Workspace) -> dict[str, str]:
    """The system is read-only, so what a session installs goes to its home."""
    home = HOME if workspace.is_lasting else "/tmp"
    prefixes = dict.fromkeys(("PYTHONUSERBASE", "NPM_CONFIG_PREFIX"), f"{home}/.local")
    return QUIET | prefixes | {"PIP_BREAK_SYSTEM_PACKAGES": "1"}


def _placeholder(workspace: Workspace, secret: PinnedSecret) -> str:
    """The same in each of a session's sandboxes, since a command may have saved it in a file."""
    digest = sha256(f"{workspace.layout.folder.name} {secret.name}".encode()).hexdigest()
    return f"retinue_placeholder_{digest[:24]}"
