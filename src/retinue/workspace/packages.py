"""An environment's packages: installed in a sandbox of their own, once for a tenant and a list."""

import os
import shlex
import tempfile
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import filelock
import msgspec
from msgspec.structs import replace

from retinue.catalog.records import TenantScope
from retinue.core.errors import Refused
from retinue.core.manifest import Sandboxed
from retinue.core.resolver import WORKSPACE
from retinue.store.ids import new_id
from retinue.store.storage.folder import remove_now
from retinue.threads import to_thread
from retinue.workspace.containers import ContainerEngine
from retinue.workspace.indexes import Indexes
from retinue.workspace.mounts import Mount
from retinue.workspace.quotas import default_quotas, explain_quota
from retinue.workspace.starting import OURS, Plan, start

if TYPE_CHECKING:
    from retinue.workspace.addresses import AddressGuard

PACKAGES = f"{OURS}/packages"
LAST_LINES = 15

# Python finds the shared packages by a .pth file among the user's own, and not by PYTHONPATH, which
# commands replace. So they come after what the session installs, and before the system's.
_USER_BASE = f"{PACKAGES}/pip/user"
_POINT_TO_THEM = (
    f'own=$(PYTHONUSERBASE={_USER_BASE} python3 -m site --user-site); mkdir -p "$own" && '
    f"""echo 'import site; site.addsitedir("{PACKAGES}/pip/site")' >"$own/shared.pth" """
)

_INSTALL = {
    "apt": "apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "
    "--no-install-recommends -o Dpkg::Use-Pty=0 --",
    "pip": f"{_POINT_TO_THEM} && python3 -m pip install --progress-bar off "
    f"--target {PACKAGES}/pip/site --",
    "npm": f"npm install --global --no-fund --no-audit --prefix {PACKAGES}/npm --",
}
QUIET = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_ROOT_USER_ACTION": "ignore"}
QUIET |= {"NPM_CONFIG_UPDATE_NOTIFIER": "false"}


@dataclass
class Installed:
    """What a sandbox needs in order to have them."""

    image: str | None
    mounts: list[Mount] = field(default_factory=list)
    path: list[str] = field(default_factory=list)
    user_files: str | None = None


class Packages:
    def __init__(self, environment: Sandboxed, scope: TenantScope, guard: "AddressGuard") -> None:
        self._environment, self._scope, self._guard = environment, scope, guard
        self._lists = dict(environment.packages)
        self._folder = scope.folder / "packages"

    async def installed(self) -> Installed:
        """Raises `Refused`, with the code `install_failed`, or `sandbox_unavailable`."""
        found = Installed(await self._image())
        if "pip" in self._lists:
            folder = await self._shared("pip", found.image)
            found.mounts.append(Mount(folder / "pip", f"{PACKAGES}/pip"))
            found.user_files = _USER_BASE
            found.path.append(f"{PACKAGES}/pip/site/bin")
        if "npm" in self._lists:
            folder = await self._shared("npm", found.image)
            found.mounts.append(Mount(folder / "npm", f"{PACKAGES}/npm"))
            found.mounts.append(Mount(folder / "npm/lib/node_modules", "/node_modules"))
            found.path.append(f"{PACKAGES}/npm/bin")
        return found

    async def _image(self) -> str | None:
        """System packages make another image."""
        if (base := self._environment.image) is None:
            return None
        engine, seconds = ContainerEngine.find(), self._scope.limits.install_time
        if "apt" not in self._lists:
            await engine.pull(base, seconds)
            return base
        image = f"localhost/retinue-packages:{(digest := self._digest('apt', base))}"
        async with filelock.AsyncFileLock(self._folder / f"{digest}.lock"):
            if not await engine.has(image):
                await engine.pull(base, seconds)
                name = new_id("retinue", 16)
                try:
                    await self._install("apt", base, [], kept=name)
                    await engine.commit(name, image, seconds)
                finally:
                    await engine.remove(name)
        return image

    async def _shared(self, manager: str, image: str | None) -> Path:
        """It enters by one rename, so a folder that is there is whole."""
        folder = self._folder / self._digest(manager, image)
        if await to_thread(folder.exists):
            return folder
        async with filelock.AsyncFileLock(folder.with_suffix(".lock")):
            if not await to_thread(folder.exists):
                draft = folder.with_suffix(".draft")
                await to_thread(remove_now, draft)
                await to_thread(draft.mkdir)
                try:
                    await self._install(manager, image, [Mount(draft, PACKAGES, writable=True)])
                    await to_thread(_settle, draft, manager, folder)
                finally:
                    await to_thread(remove_now, draft)
        return folder

    async def _install(
        self, manager: str, image: str | None, mounts: list[Mount], kept: str | None = None
    ) -> None:
        """It has nothing of any session's, so it may reach any public host."""
        from retinue.workspace.network.policy import Policy

        scope, indexes = self._scope, await to_thread(Indexes.read)
        guard = self._guard.also_allowing(indexes.hosts)
        policy = Policy(["*"], guard, indexes.secrets, indexes.value_of)
        scratch = Path(await to_thread(tempfile.mkdtemp, ".scratch", dir=self._folder))
        try:
            plan = Plan(
                replace(self._environment, network=False, image=image),
                [Mount(scratch, WORKSPACE, True), Mount(scratch, "/tmp", True), *mounts],
                scope.folder.parent,
                await to_thread(default_quotas, scratch),
                policy,
                QUIET | indexes.for_installer,
                kept=kept,
            )
            await to_thread(scratch.chmod, 0o1777 if kept else 0o700)  # apt drops its rights.
            await self._run(manager, plan)
        finally:
            await to_thread(remove_now, scratch)

    async def _run(self, manager: str, plan: Plan) -> None:
        limits, names = self._scope.limits, shlex.join(self._lists[manager])
        sandbox = await start(plan, limits)
        try:
            ran = await sandbox.run("", f"{_INSTALL[manager]} {names}", limits.install_time)
        finally:
            await sandbox.close()
        if ran.status == 0:
            return
        lines = [line[:300] for line in ran.output.strip().splitlines()[-LAST_LINES:]]
        assert plan.network is not None
        lines += [
            f"{each.host} was refused. {each.reason}" for each in plan.network.take_refusals()
        ]
        if ran.timed_out:
            lines.append(f"It took over {limits.install_time:g} s (Limits.install_time).")
        elif ran.exceeded:
            lines.append(f"It used {explain_quota(ran.exceeded, plan.quotas[ran.exceeded])}.")
        message = "\n".join([f"{manager} could not install {names:.300}. Its last lines:", *lines])
        raise Refused(message, code="install_failed")

    def _digest(self, manager: str, image: str | None) -> str:
        """What is built for one version of the system's Python suits no other."""
        pythons = (f"{folder}/python3" for folder in ("/usr/local/bin", "/usr/bin"))
        system = image or [os.path.realpath(path) for path in pythons]
        key = self._scope.tenant, system, manager, self._lists[manager]
        return sha256(msgspec.json.encode(key)).hexdigest()[:32]


def _settle(draft: Path, manager: str, folder: Path) -> None:
    """An install script could have left a link where a session's mount will come from."""
    for inner in {"pip": ["pip"], "npm": ["npm", "npm/lib", "npm/lib/node_modules"]}[manager]:
        if (draft / inner).is_symlink() or not (draft / inner).is_dir():
            raise Refused(f"{manager} left no folder {inner}.", code="install_failed")
    os.sync()  # Thousands of files, at once.
    draft.rename(folder)
