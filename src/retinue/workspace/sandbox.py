"""bubblewrap: an empty root, the system's programs read-only, and nothing else unless named."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from retinue.core.errors import Refused
from retinue.core.resolver import ALIASES, WORKSPACE
from retinue.workspace.mounts import Mount
from retinue.workspace.processes import Launch, run

# Not the whole of /usr and /etc: applications live in /usr/src, and their secrets in /etc.
_SYSTEM = (
    *(f"/usr/{name}" for name in ("bin", "sbin", "lib", "lib32", "lib64", "libexec")),
    *(f"/usr/{name}" for name in ("include", "share")),
    *(f"/usr/local/{name}" for name in ("bin", "sbin", "lib", "libexec", "include", "share", "go")),
    *("/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *(
        f"/etc/{name}"
        for name in ("alternatives", "fonts", "ld.so.cache", "localtime", "passwd", "group")
    ),
    *(f"/etc/{name}" for name in ("ssl/certs", "pki/tls/certs", "pki/ca-trust/extracted")),
)
_NETWORK = ("/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf")
_OWN_NAMES = Path(__file__).with_name("hosts")  # Without them, `localhost` has no address.

# bubblewrap itself gets no more than this, since its own environment can be read from inside.
_ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin:/bin:/sbin",
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
}

_INSTALL = "install bubblewrap on Linux and allow it user namespaces"
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_CONTAINER_MARKS = (Path("/.dockerenv"), Path("/run/.containerenv"))

_proven: set[str] = set()


def sandboxed(
    argv: Sequence[str],
    mounts: Sequence[Mount],
    *,
    network: bool,
    hidden: Path | None = None,
    programs: Sequence[str] = (),
    as_first: bool = False,
) -> Launch:
    """`programs` are shown as the system's are. `hidden` stays out of sight wherever it is.

    Start it in a session of its own, so that it has no terminal. With `as_first` the command is
    the sandbox's first process, which nothing inside can kill, and which must reap the others.
    """
    options = [
        *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--hostname", "sandbox"),
        *(["--share-net"] if network else ["--ro-bind", str(_OWN_NAMES), "/etc/hosts"]),
        *(["--as-pid-1"] if as_first else []),
        *_system([*_SYSTEM, *(_NETWORK if network else ()), *programs], hidden),
        *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
        *(word for mount in mounts for word in _bind(mount)),
        *_aliases(),
        *("--remount-ro", "/", "--chdir", WORKSPACE if mounts else "/"),
    ]
    descriptors = [mount.descriptor for mount in mounts if mount.descriptor is not None]
    return Launch([_program(), *options, "--", *argv], _ENVIRONMENT, Path("/"), descriptors)


async def check_sandbox() -> None:
    """Raises `Refused`, with the code `sandbox_unavailable`, unless a sandbox can start here."""
    if (program := _program()) in _proven:
        return
    launch = sandboxed(["bash", "-c", ":"], [], network=False)
    try:
        finished = await run(launch, timeout=60, output_bytes=2000)
    except OSError as error:
        raise _unavailable(f"{program}: {error.strerror}", _INSTALL) from None
    if finished.status != 0:
        raise _unavailable(finished.output.strip() or "bubblewrap failed", _remedy())
    _proven.add(program)


def _program() -> str:
    if (program := shutil.which("bwrap")) is None:
        raise _unavailable("bubblewrap is not installed", _INSTALL)
    return program


def _remedy() -> str:
    """bubblewrap says only that it was not permitted, so this looks for what forbade it."""
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return (
            "let this pod make namespaces (in its securityContext, set seccompProfile and "
            "appArmorProfile to Unconfined and procMount to Unmasked, with hostUsers: false)"
        )
    if any(mark.exists() for mark in _CONTAINER_MARKS):
        return (
            "let this container make namespaces (with Docker: --security-opt seccomp=unconfined "
            "--security-opt apparmor=unconfined --security-opt systempaths=unconfined)"
        )
    with suppress(OSError):
        if _APPARMOR.read_text().strip() == "1":
            return (
                "have AppArmor allow bubblewrap user namespaces (on Ubuntu, as root: apt install "
                "apparmor-profiles, copy /usr/share/apparmor/extra-profiles/bwrap-userns-restrict "
                "to /etc/apparmor.d, and systemctl reload apparmor)"
            )
    return (
        f"{_INSTALL} (the sysctls user.max_user_namespaces and, where it "
        "exists, kernel.unprivileged_userns_clone must be above 0)"
    )


def _unavailable(why: str, remedy: str) -> Refused:
    return Refused(
        f"The sandbox cannot start: {why.rstrip('.')}. Either {remedy}, or give the session the "
        "environment Local(path), which runs commands with no isolation.",
        code="sandbox_unavailable",
    )


def _bind(mount: Mount) -> tuple[str, str, str]:
    if mount.descriptor is not None:
        return (
            "--bind-fd" if mount.writable else "--ro-bind-fd",
            str(mount.descriptor),
            mount.target,
        )
    return "--bind" if mount.writable else "--ro-bind-try", str(mount.source), mount.target


def _system(names: Sequence[str], hidden: Path | None) -> Iterator[str]:
    for name in dict.fromkeys(names):
        path = Path(name)
        if path.parent == Path("/") and path.is_symlink():
            yield from ("--symlink", str(path.readlink()), name)
            continue
        yield from ("--ro-bind-try", name, name)
        if hidden is not None and hidden.is_relative_to(real := path.resolve()):
            yield from ("--tmpfs", str(path / hidden.relative_to(real)))


def _aliases() -> Iterator[str]:
    for alias, folder in ALIASES.items():
        if alias != WORKSPACE:
            yield from ("--symlink", f"{WORKSPACE}/{folder}", alias)
