"""Measuring a sandbox from inside. Each look is cheap, until one suggests that a quota is spent."""

from __future__ import annotations

import os
import re
import stat
from collections import namedtuple
from collections.abc import Iterator
from contextlib import suppress

Process = namedtuple("Process", "pid group session threads resident")

LEAST_GROWTH = 2**20  # of the disk's use, before the files are counted

# In a container the kernel has a limit of its own, a little higher, and may get there first.
_KILLS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


def processes() -> Iterator[Process]:
    """None where there is no /proc."""
    with suppress(FileNotFoundError):
        for pid in filter(str.isdigit, os.listdir("/proc")):
            if fields := _read(f"/proc/{pid}/stat").rpartition(b")")[2].split():
                resident = int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
                yield Process(pid, int(fields[2]), int(fields[3]), int(fields[17]), resident)


class Quotas:
    """One that `shares_disk` may pass its quota of that, while it leaves more free than it uses."""

    def __init__(
        self, limits: dict[str, int], folders: list[str], in_memory: list[str], shares_disk: bool
    ) -> None:
        self._limits, self._folders, self._shares_disk = limits, folders, shares_disk
        self._disks, self._in_memory = _one_of_each(folders), _one_of_each(in_memory)
        self._free = self._free_space()
        self._room = LEAST_GROWTH  # what may still be written before the files are counted again

    def exceeded(self) -> str | None:
        limits = self._limits
        if "processes" in limits or "memory" in limits:
            threads = resident = 0
            for process in processes():
                threads, resident = threads + process.threads, resident + process.resident
                if threads > limits.get("processes", threads):
                    return "processes"
            if "memory" in limits and self._is_over_memory(resident):
                return "memory"
        return self.exceeded_at_once()

    def exceeded_at_once(self) -> str | None:
        """What a command may have done, and finished, between two looks."""
        if "memory" in self._limits and re.search(rb"oom_kill [1-9]", b"".join(map(_read, _KILLS))):
            return "memory"
        return "disk" if "disk" in self._limits and self._is_over_disk() else None

    def _is_over_memory(self, resident: int) -> bool:
        """Resident sizes count a page once for each process that shares it, so they only hint."""
        room = self._limits["memory"]
        for usage in map(os.statvfs, self._in_memory):
            room -= (usage.f_blocks - usage.f_bfree) * usage.f_frsize
        if resident <= room:
            return False
        shares = b"".join(_read(f"/proc/{each.pid}/smaps_rollup") for each in processes())
        return sum(map(int, re.findall(rb"Pss_(?:Anon|Shmem): +(\d+)", shares))) * 1024 > room

    def _is_over_disk(self) -> bool:
        """Others write to the same disk, so a fall in its free space only hints."""
        before, self._free = self._free, self._free_space()
        self._room -= max(0, before - self._free)
        if self._room >= 0:
            return False
        sizes = {(each.st_dev, each.st_ino): each.st_blocks * 512 for each in self._files()}
        used = sum(sizes.values())
        left = self._limits["disk"] - used
        if self._shares_disk:
            left = max(left, (self._free - used) // 2)
        self._room = max(left, LEAST_GROWTH)
        return left < 0

    def _files(self) -> Iterator[os.stat_result]:
        """Those too that are open and have no name."""
        for top in self._folders:
            for folder, inner, names in os.walk(top):
                for name in (*inner, *names):
                    with suppress(OSError):
                        yield os.lstat(f"{folder}/{name}")
        for process in processes():
            with suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as opened:
                for entry in opened:
                    if (info := entry.stat()).st_nlink == 0 and stat.S_ISREG(info.st_mode):
                        yield info

    def _free_space(self) -> int:
        return sum(usage.f_bfree * usage.f_frsize for usage in map(os.statvfs, self._disks))


def _one_of_each(folders: list[str]) -> list[str]:
    """One on each file system."""
    return list({os.stat(folder).st_dev: folder for folder in folders}.values())


def _read(path: str) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read()
    return b""
