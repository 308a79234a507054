"""A sandbox's quotas: those that it declares, and for a lasting one a share of the host."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from retinue.core.manifest import Sandboxed

LEAST_DISK = 2**30
MOST_PROCESSES = 2**15

_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_PROCESS_LIMITS = (
    "/sys/fs/cgroup/pids.max",
    "/proc/sys/kernel/pid_max",
    "/proc/sys/kernel/threads-max",
)


def declared_quotas(environment: Sandboxed) -> dict[str, int]:
    quotas = {name: getattr(environment, name) for name in ("memory", "processes", "disk")}
    return {name: quota for name, quota in quotas.items() if quota is not None}


def default_quotas(folder: Path) -> dict[str, int]:
    """Enough for a large build. If we are in a container ourselves, that is the host."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "memory": _least(memory, _MEMORY_LIMITS) // 2,
        "processes": _least(MOST_PROCESSES, _PROCESS_LIMITS) // 4,
        "disk": max(shutil.disk_usage(folder).free // 2, LEAST_DISK),
    }


def explain_quota(name: str, quota: int) -> str:
    if name == "processes":
        return f"more than {quota:,} processes and threads"
    size = f"{quota / 2**30:.1f} GiB" if quota >= 2**30 else f"{quota / 2**20:.0f} MiB"
    return f"more than {size} of {name}"


def _least(most: int, files: tuple[str, ...]) -> int:
    for name in files:
        with suppress(OSError, ValueError):  # It is missing, or says "max".
            most = min(most, int(Path(name).read_text()))
    return most
