"""The ACP runtime. Nothing here loads the protocols' packages, which is slow, until a step does."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from weakref import WeakValueDictionary

from retinue.core.errors import DefinitionError
from retinue.core.step import Fault, Host, Reply, Traits, TranscriptView
from retinue.definitions.programs import Command, check_command, check_variables
from retinue.runtimes.acp.program import Program
from retinue.threads import to_thread


class ACP:
    """A coding harness as an expert: `Expert("coder", runtime=ACP("opencode acp"))`.

    Args:
        command: A program that speaks the Agent Client Protocol on stdio.
        env: Its variables, such as its provider's key. It inherits only a few, such as `PATH`.
            `HOME` is a folder of the thread's own unless it is given here.
        sandboxed: Whether it runs in the session's sandbox, if there is one. Even there it has
            the network, which it needs to call its model.
        readable: More of the host's paths that it may read in the sandbox.
    """

    kind = "acp"
    steerable = False
    stateful = True

    def __init__(
        self,
        command: Command,
        *,
        env: Mapping[str, str] | None = None,
        sandboxed: bool = True,
        readable: Sequence[str | os.PathLike[str]] = (),
    ) -> None:
        check_variables(env or {}, "ACP")
        if not isinstance(readable, list | tuple):
            raise DefinitionError("ACP: readable must be a list of paths.")
        paths = tuple(str(Path(path).expanduser().absolute()) for path in readable)
        self._program = Program(check_command(command, "ACP"), dict(env or {}), sandboxed, paths)
        self._in_use: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @property
    def name(self) -> str:
        return self._program.name

    async def traits(self) -> Traits:
        return Traits(priced=False)  # Whether it reports a cost is known only afterwards.

    async def step(self, transcript: TranscriptView, host: Host) -> Reply | Fault:
        await to_thread(import_module, "retinue.runtimes.acp.prompt_turn")
        from retinue.runtimes.acp.prompt_turn import take_step

        place = await host.workplace()
        # The process of a step that was interrupted may still be on its way out.
        async with self._in_use.setdefault(place.home, asyncio.Lock()):
            return await take_step(self._program, place, transcript.messages, host)

    async def aclose(self) -> None:
        """There is nothing to close: a process lasts for one step."""

    def __repr__(self) -> str:
        return f"ACP({list(self._program.command)})"


def program_of(runtime: ACP) -> Program:
    """For `retinue check`. It is no attribute, so that it is no part of the public API."""
    return runtime._program
