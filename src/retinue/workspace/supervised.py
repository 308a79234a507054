"""A running sandbox, from the host: its supervisor's process, and the frames to and from it."""

import asyncio
import logging
import os
import signal
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from subprocess import PIPE
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from retinue.core.errors import Refused
from retinue.workspace.guest.frames import CHUNK, HEADER, Kind, frame
from retinue.workspace.guest.output import Output
from retinue.workspace.processes import STDERR_TAIL, Launch

if TYPE_CHECKING:
    from retinue.workspace.network.proxy import Proxy

log = logging.getLogger(__name__)

START_TIME = 120.0
GRACE = 10.0  # for the supervisor to do as it is told


class Settings(Struct, frozen=True):
    """What the supervisor is told. `path` goes before PATH.

    `folders` count as its disk, and those `in_memory` as its memory.
    `user_files` is a folder that it copies into `~/.local`.
    """

    output_bytes: int
    folders: list[str]
    env: dict[str, str]
    path: list[str]
    quotas: Mapping[str, int]
    in_memory: tuple[str, ...] = ()
    shares_disk: bool = False
    proxied: bool = False
    certificates: str = ""
    user_files: str | None = None


class Ran(Struct, frozen=True):
    """`status` is None if the command was ended. If the shell is not alive, the next one is new."""

    status: int | None
    was_new: bool
    is_alive: bool
    output: str = ""
    timed_out: bool = False
    exceeded: str | None = None


@dataclass
class _Shell:
    number: int
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    report: asyncio.Future[Ran] | None = None


class Supervised:
    """`remove` is for what may outlast the process that we started, as a container can."""

    def __init__(
        self,
        settings: Settings,
        proxy: "Proxy | None" = None,
        remove: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self.settings, self.proxy = settings, proxy
        self.exceeded: str | None = None  # the quota that ended it
        self.is_ending = False
        self._remove = remove
        self._shells: dict[str, _Shell] = {}
        self._started = asyncio.Event()
        self._stderr = Output(STDERR_TAIL)
        self._leaving = asyncio.timeout(None)

    async def start(self, launch: Launch) -> None:
        """Raises `Refused`. If it returns, `close` must follow."""
        self._process = await asyncio.create_subprocess_exec(
            *launch.argv,
            env=launch.env,
            cwd=launch.cwd,
            pass_fds=launch.pass_fds,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            limit=CHUNK,
            start_new_session=True,
        )
        self._serving = asyncio.create_task(self._serve())
        self.send(Kind.START, 0, msgspec.json.encode(self.settings))
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._started.wait(), START_TIME)
        except BaseException:
            await self.close()
            raise
        if self.is_ending or not self._started.is_set():
            await self.close()
            why = bytes(self._stderr).decode(errors="replace").strip() or "It did not answer."
            raise Refused(f"The sandbox cannot start. {why}", code="sandbox_unavailable")

    async def run(self, name: str, command: str, timeout: float) -> Ran:
        """In the shell of that name, after its earlier commands. Cancelling ends the shell."""
        shell = self._shells.setdefault(name, _Shell(len(self._shells)))
        async with shell.turn:
            if shell.report is not None:  # That of a cancelled command is still on its way.
                await self._after_stopping(shell.report)
            if self.is_ending:
                return Ran(None, False, False, exceeded=self.exceeded)
            report = shell.report = asyncio.get_running_loop().create_future()
            self.send(Kind.RUN, shell.number, command.encode())
            try:
                await asyncio.wait([report], timeout=timeout)
            finally:
                if timed_out := not report.done():
                    self.send(Kind.STOP, shell.number)
            ran = await self._after_stopping(report)
            if timed_out or self.is_ending:
                status = ran.status if ran.is_alive and not (timed_out or self.exceeded) else None
                return Ran(status, ran.was_new, False, ran.output, timed_out, self.exceeded)
            return ran

    async def restart(self, name: str) -> None:
        if shell := self._shells.get(name):
            async with shell.turn:
                self.send(Kind.STOP, shell.number)

    def send(self, kind: Kind, number: int = 0, data: bytes = b"") -> None:
        if (stdin := self._process.stdin) and not stdin.is_closing():
            stdin.write(frame(kind, number, data))

    def end(self) -> None:
        """Begin to close. END is for when a fork of this process holds the pipe open too."""
        if not self.is_ending:
            self.send(Kind.END)
            self._stop_listening()

    async def close(self) -> None:
        """On return, none of its processes is left."""
        self.end()
        await asyncio.shield(self._serving)

    def _stop_listening(self) -> None:
        assert self._process.stdin
        self.is_ending = True
        self._process.stdin.close()
        with suppress(RuntimeError):  # `_serve` has not begun, or is over.
            self._leaving.reschedule(asyncio.get_running_loop().time() + GRACE)

    async def _after_stopping(self, report: asyncio.Future[Ran]) -> Ran:
        if not report.done() and not (await asyncio.wait([report], timeout=GRACE))[0]:
            await self.close()
        return report.result()

    async def _serve(self) -> None:
        """Until the process is gone, however that comes about."""
        try:
            async with self._leaving, asyncio.TaskGroup() as tasks:
                tasks.create_task(self._read_stderr())
                if self.is_ending:
                    self._stop_listening()
                await self._listen(tasks)
                self._stop_listening()
                if self.proxy:
                    self.proxy.close()
                await self._process.wait()
        except Exception as error:
            log.warning("A sandbox did not end in good order, and is killed: %r", error)
        finally:
            await self._finish()

    async def _finish(self) -> None:
        self._stop_listening()
        try:
            if self._process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)
                await self._process.communicate()
            if self._remove and self._process.returncode != 0:
                await self._remove()
        finally:
            for shell in self._shells.values():
                if shell.report and not shell.report.done():
                    shell.report.set_result(Ran(None, False, False))
            self._started.set()

    async def _read_stderr(self) -> None:
        assert self._process.stderr
        while data := await self._process.stderr.read(CHUNK):
            self._stderr.add(data)

    async def _listen(self, tasks: asyncio.TaskGroup) -> None:
        frames, largest = self._process.stdout, self.settings.output_bytes + CHUNK
        assert frames
        with suppress(asyncio.IncompleteReadError):
            while True:
                kind, number, size = HEADER.unpack(await frames.readexactly(HEADER.size))
                if size > largest:
                    raise ValueError(f"Its supervisor sent a frame of {size:,} bytes.")
                data = await frames.readexactly(size)
                if kind == Kind.START:
                    self._started.set()
                elif kind == Kind.DONE:
                    self._report(number, data)
                elif kind == Kind.EXCEEDED:
                    self.exceeded = next(q for q in self.settings.quotas if q.encode() == data)
                    self._stop_listening()
                elif self.proxy:
                    self.proxy.tunnels.hear(Kind(kind), number, data, self.send, tasks)

    def _report(self, number: int, data: bytes) -> None:
        about, _, output = data.partition(b"\n")
        ran = msgspec.json.decode(about, type=Ran)
        for shell in self._shells.values():
            if shell.number == number and shell.report and not shell.report.done():
                text = output.decode(errors="replace")
                shell.report.set_result(Ran(ran.status, ran.was_new, ran.is_alive, text))
