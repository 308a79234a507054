"""Starting a supervisor in an environment: under bubblewrap, in a container, or on the host."""

import os
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from retinue.core.errors import Refused
from retinue.core.limits import Limits
from retinue.core.manifest import Sandboxed
from retinue.core.resolver import ALIASES, HOME, WORKSPACE
from retinue.store.ids import new_id
from retinue.threads import to_thread
from retinue.workspace import guest
from retinue.workspace.containers import ContainerEngine
from retinue.workspace.mounts import Mount
from retinue.workspace.processes import Launch, own_variables
from retinue.workspace.sandbox import check_sandbox, sandboxed
from retinue.workspace.supervised import Settings, Supervised

if TYPE_CHECKING:
    from retinue.workspace.network.policy import Policy
    from retinue.workspace.network.proxy import Proxy

OURS = "/run/retinue"

_GUEST = Path(guest.__file__).parent
_MAIN = "import sys; sys.path.append(sys.argv[1]); from guest.supervisor import main; main()"

# There is no terminal, and nobody to answer.
_UNATTENDED = {"LANG": "C.UTF-8", "TERM": "dumb", "PAGER": "cat", "GIT_TERMINAL_PROMPT": "0"}
_PROXIED = {
    **dict.fromkeys(("no_proxy", "NO_PROXY"), "localhost,127.0.0.1,0.0.0.0,::1"),
    "NODE_USE_ENV_PROXY": "1",
}


@dataclass(frozen=True)
class Plan:
    """All that one sandbox is made of. A container that is `kept` has that name, and stays."""

    environment: Sandboxed
    mounts: Sequence[Mount]
    hidden: Path
    quotas: Mapping[str, int]
    network: "Policy | None" = None
    env: Mapping[str, str] = field(default_factory=dict)
    path: Sequence[str] = ()
    user_files: str | None = None
    kept: str | None = None


async def start(plan: Plan, limits: Limits) -> Supervised:
    environment, proxy = plan.environment, None
    if (network := plan.network) is not None:
        proxy = await to_thread(_proxy, network)
    targets = {mount.target for mount in plan.mounts}
    home = HOME if HOME in targets else "/tmp"
    settings = Settings(
        limits.workspace_text_bytes,
        list(dict.fromkeys([*(m.target for m in plan.mounts if _is_a_top(m, plan)), "/tmp"])),
        {**_UNATTENDED, "HOME": home, **(_PROXIED if proxy else {}), **plan.env},
        [f"{home}/.local/bin", *plan.path],
        plan.quotas,
        tuple({"/dev", "/dev/shm", "/tmp"} - targets),
        shares_disk=environment.disk is None,
        proxied=proxy is not None,
        certificates=proxy.certificates if proxy else "",
        user_files=plan.user_files,
    )
    mounts = [*plan.mounts, Mount(_GUEST, f"{OURS}/guest")]
    if environment.image is None:
        await check_sandbox()
        sandbox, launch = Supervised(settings, proxy), _under_bubblewrap(plan, mounts)
    else:
        engine, name = ContainerEngine.find(), plan.kept or new_id("retinue", 16)
        launch = engine.launch(
            environment.image,
            name,
            _supervisor("python3", OURS),
            [*mounts, *_aliases(plan.mounts)],
            plan.quotas,
            network=environment.network,
            kept=plan.kept is not None,
        )
        sandbox = Supervised(settings, proxy, partial(engine.remove, name))
    try:
        await sandbox.start(launch)
    except Refused as refusal:
        advice = f" {environment.image} needs bash, and python3 of version 3.9 or later."
        raise Refused(f"{refusal}{advice * bool(environment.image)}", code=refusal.code) from None
    return sandbox


async def start_unconfined(folder: Path, limits: Limits) -> Supervised:
    sandbox = Supervised(Settings(limits.workspace_text_bytes, [str(folder)], {}, [], {}))
    await sandbox.start(Launch(_supervisor(sys.executable, _GUEST.parent), own_variables(), folder))
    return sandbox


def _proxy(policy: "Policy") -> "Proxy":
    from retinue.workspace.network.proxy import Proxy  # It is slow to import.

    return Proxy(policy)


def _under_bubblewrap(plan: Plan, mounts: Sequence[Mount]) -> Launch:
    """The supervisor runs on our own Python, since the system may have none."""
    python = os.path.realpath(_base_python())
    libraries = Path(sysconfig.get_path("stdlib")).resolve().parent
    return sandboxed(
        _supervisor(python, OURS),
        mounts,
        network=plan.environment.network,
        hidden=plan.hidden,
        programs=[python, str(libraries)],
        as_first=True,
    )


def _base_python() -> Path:
    """A virtual environment's may be a copy, which would not find its library from inside."""
    if sys.prefix == sys.base_prefix:
        return Path(sys.executable)
    return Path(sys.base_prefix, "bin", f"python{sysconfig.get_python_version()}")


def _supervisor(python: str, folder: str | Path) -> list[str]:
    return [python, "-I", "-S", "-B", "-c", _MAIN, str(folder)]


def _is_a_top(mount: Mount, plan: Plan) -> bool:
    return mount.writable and not any(mount.target.startswith(f"{m.target}/") for m in plan.mounts)


def _aliases(mounts: Sequence[Mount]) -> list[Mount]:
    """A container cannot be given links, so it has each mount again under each alias."""
    return [
        Mount(mount.source, alias + mount.target.removeprefix(inside), mount.writable)
        for alias, folder in ALIASES.items()
        for mount in mounts
        if alias != WORKSPACE
        and f"{mount.target}/".startswith((inside := f"{WORKSPACE}/{folder}".rstrip("/")) + "/")
    ]
