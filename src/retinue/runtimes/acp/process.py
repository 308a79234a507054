"""A harness's process, from its start until it and what it started are gone."""

import asyncio
import os
import signal
import tempfile
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from retinue.core.step import Workplace
from retinue.runtimes.acp.program import Program
from retinue.workspace.processes import stderr_tail
from retinue.workspace.sandbox import check_sandbox

T = TypeVar("T")

GRACE = 2.0


class Exited(Exception):
    """The harness did not start, or stopped by itself."""


class HarnessProcess:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self.stdin, self.stdout = process.stdin, process.stdout
        self._process = process

    async def while_alive(self, work: Awaitable[T]) -> T:
        """Its pipes stay open after its death if a child holds them, so its status is watched."""
        task = asyncio.ensure_future(work)
        try:
            while not task.done():
                dead = self._process.returncode is not None
                await asyncio.wait([task], timeout=0.25)  # What it wrote last is still read.
                if dead and not task.done():
                    raise ConnectionError
            return task.result()
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def end(self) -> None:
        self.stdin.close()
        try:
            for _ in range(int(GRACE / 0.02)):
                if self._process.returncode is None:
                    await asyncio.sleep(0.02)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.communicate(), GRACE)


@asynccontextmanager
async def start(
    program: Program, place: Workplace, helper: Sequence[str]
) -> AsyncIterator[HarnessProcess]:
    """The SDK's own way to start one gives it no process group, and so would leave its children."""
    if program.is_confined(place):
        await check_sandbox()
    with tempfile.TemporaryFile("a+", errors="replace") as stderr:
        try:
            with program.launch(place, helper) as launch:
                child = await asyncio.create_subprocess_exec(
                    *launch.argv,
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=stderr,
                    env=launch.env,
                    cwd=launch.cwd,
                    pass_fds=launch.pass_fds,
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:
            raise Exited(f"It could not be started: {error}.") from None
        process = HarnessProcess(child)
        try:
            yield process
            return
        except ConnectionError:
            pass
        finally:
            await process.end()
        words = stderr_tail(stderr, program.redact)
        raise Exited(f"It exited with status {child.returncode}. {words}".strip())
