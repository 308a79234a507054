"""Running a program so that nothing it starts outlives it."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import IO

from retinue.workspace.guest.output import Output

LINGERING = 2.0  # How long a process that has left the group may keep the output open.
STDERR_TAIL = 1000  # characters from the end of a program's stderr that go with its failure


@dataclass(frozen=True)
class Launch:
    """A command, with the whole of its environment and the descriptors that it must inherit."""

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path | None = None
    pass_fds: Sequence[int] = ()


class _Capture(asyncio.SubprocessProtocol):
    def __init__(self, limit: int) -> None:
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()
        self.output = Output(limit)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output.add(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()


@dataclass(frozen=True)
class Finished:
    """`status` is None if time ran out. `output` is both streams, as they came."""

    status: int | None
    output: str


async def run(launch: Launch, *, timeout: float | None, output_bytes: int) -> Finished:
    """However it ends, cancelling included, the whole process group is ended with it."""
    transport, capture = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Capture(output_bytes),
        *launch.argv,
        env=launch.env,
        cwd=launch.cwd,
        pass_fds=launch.pass_fds,
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=STDOUT,
        start_new_session=True,
    )
    try:
        await _wait(capture.exited, timeout)
        status = transport.get_returncode()
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
        try:
            await _wait(capture.exited, LINGERING)
            await _wait(capture.drained, LINGERING)
        finally:
            transport.close()
    return Finished(status, bytes(capture.output).decode(errors="replace"))


def own_variables() -> dict[str, str]:
    """For a command that runs unconfined."""
    return {name: value for name, value in os.environ.items() if not name.startswith("RETINUE_")}


def stderr_tail(stderr: IO[str], redact: Callable[[str], str]) -> str:
    """It reads further back than it shows, so that no secret is cut before it is hidden."""
    stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - 16 * STDERR_TAIL))
    tail = redact(stderr.read())[-STDERR_TAIL:].strip()
    return tail and f"Its stderr ends: {tail}"


async def _wait(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
