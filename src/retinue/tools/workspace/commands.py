"""Running a command in a session's environment, for a model or for the application."""

import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct

from retinue.core.errors import InvalidInput
from retinue.core.facts import SandboxStarted
from retinue.core.manifest import Sandboxed
from retinue.tools.workspace.access import Access, Caller
from retinue.workspace.processes import run
from retinue.workspace.quotas import explain_quota
from retinue.workspace.workspace import Workspace

if TYPE_CHECKING:
    from retinue.workspace.supervised import Ran, Supervised

APPLICATION = ""  # the name of the application's own shell
LONGEST_COMMAND = 2**20

_LOST = "The next command gets a new shell, without this one's directory, variables and jobs."


class CommandOutcome(Struct, frozen=True):
    """`status` is None if the command was ended. `notes` say why, and what else has happened."""

    status: int | None
    output: str
    notes: tuple[str, ...] = ()
    was_new: bool = False


async def run_command(
    access: Access, caller: Caller, workspace: Workspace, shell: str, command: str, seconds: float
) -> CommandOutcome:
    if "\0" in command:
        raise InvalidInput("A command cannot hold a NUL character.")
    if len(command) > LONGEST_COMMAND:
        raise _too_long()
    environment = workspace.environment
    if not workspace.is_lasting and (
        not isinstance(environment, Sandboxed) or environment.is_plain
    ):
        return await _unsupervised(workspace, command, seconds)
    notes = []
    if (last := access.sandboxes.ended_by(caller.session_id)) and last.exceeded:
        notes.append(f"Background jobs were ended, for using {_quota(last)}.")
    async with _sandbox(access, caller, workspace, shell) as sandbox:
        ran = await sandbox.run(shell, command, seconds)
        notes[:0] = _endings(ran, sandbox, seconds, workspace.is_lasting)
        for refusal in sandbox.proxy.policy.take_refusals() if sandbox.proxy else ():
            await caller.record(refusal)
            notes.append(f"The sandbox may not reach {refusal.host}. {refusal.reason}")
        if ran.exceeded:
            await access.sandboxes.end_if_spent(caller.session_id)
    return CommandOutcome(
        ran.status, ran.output, tuple(notes), ran.was_new and workspace.is_lasting
    )


async def restart_shell(access: Access, caller: Caller, workspace: Workspace, shell: str) -> None:
    async with _sandbox(access, caller, workspace, shell) as sandbox:
        await sandbox.restart(shell)
        await sandbox.run(shell, ":", access.limits.command_time)


@asynccontextmanager
async def _sandbox(
    access: Access, caller: Caller, workspace: Workspace, shell: str
) -> AsyncIterator["Supervised"]:
    from retinue.workspace.provisioning import start_sandbox

    start = partial(start_sandbox, workspace, access.guard)
    if not workspace.is_lasting:
        sandbox = await start()
        try:
            yield sandbox
        finally:
            await sandbox.close()
        return
    async with access.sandboxes.using(caller.session_id, workspace.revision, start) as used:
        lasting, sandbox = used
        if shell != APPLICATION and not lasting.is_announced:  # It may be another process's.
            lasting.is_announced = True
            await caller.record(SandboxStarted(lasting.id))
        yield sandbox


async def _unsupervised(workspace: Workspace, command: str, seconds: float) -> CommandOutcome:
    limit = workspace.catalog.scope.limits.workspace_text_bytes
    try:
        with workspace.command(["bash", "-c", command]) as launch:
            done = await run(launch, timeout=seconds, output_bytes=limit)
    except OSError as error:
        if error.errno != errno.E2BIG:
            raise
        raise _too_long() from None
    return CommandOutcome(done.status, done.output, (_timed_out(seconds),) * (done.status is None))


def _endings(ran: "Ran", sandbox: "Supervised", seconds: float, is_lasting: bool) -> list[str]:
    if ran.exceeded:
        why = f"The command was ended, with all else in the sandbox, for using {_quota(sandbox)}."
        why += " Delete files before you write more." * (ran.exceeded == "disk")
    elif ran.timed_out:
        why = _timed_out(seconds)
    elif ran.status is None:
        why = "The sandbox ended under the command. It may have done part of its work."
    elif is_lasting and not ran.is_alive:
        why = "The shell has exited."
    else:
        return []
    return [f"{why} {_LOST}" if is_lasting else why]


def _quota(sandbox: "Supervised") -> str:
    assert sandbox.exceeded is not None
    return explain_quota(sandbox.exceeded, sandbox.settings.quotas[sandbox.exceeded])


def _timed_out(seconds: float) -> str:
    return f"The command was ended after {seconds:g} s. It may have done part of its work."


def _too_long() -> InvalidInput:
    return InvalidInput("The command is too long. Write it to a file, and run that.")
