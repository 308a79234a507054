"""`bash`, with a new shell for each call or with one that lasts."""

from typing import Annotated

from msgspec import Meta

from retinue.core.content import ToolResult
from retinue.tools.bound import RunContext, ToolError
from retinue.tools.workspace.access import Access
from retinue.tools.workspace.builtin import WorkspaceAction
from retinue.tools.workspace.commands import CommandOutcome, restart_shell, run_command
from retinue.workspace.workspace import Workspace

_NEW = "This is a new shell. Files are as they were, but the directory, variables and jobs are not."


class Bash(WorkspaceAction, frozen=True):
    """Run a bash command in the workspace, and get its output. Each call is a new shell that
    starts at the workspace's root. Background processes end when the command does.
    """

    command: Annotated[str, Meta(min_length=1)]
    timeout_ms: Annotated[int, Meta(gt=0, lt=2**31)] | None = None

    tool = "bash"

    async def work(self, access: Access, context: RunContext, workspace: Workspace) -> str:
        return _shown(await _run(access, context, workspace, self.command, self.timeout_ms))


class LastingBash(WorkspaceAction, frozen=True):
    """Run a command in your bash shell, and get its output. The directory, variables and background
    jobs last between calls: start a server with `&`, and what it prints comes with later calls.
    There is no terminal and no input. `restart` replaces the shell, and ends its jobs.
    """

    command: str | None = None
    restart: bool = False
    timeout_ms: Annotated[int, Meta(ge=0, lt=2**31)] | None = None

    tool = "bash"

    async def work(self, access: Access, context: RunContext, workspace: Workspace) -> str:
        if self.restart:
            await restart_shell(access, context, workspace, context.public.thread_id)
        if self.command:
            outcome = await _run(access, context, workspace, self.command, self.timeout_ms)
            return _shown(outcome, is_new=outcome.was_new and _had_a_shell(context))
        if not self.restart:
            raise ToolError("Invalid arguments. Give a command, or restart. Call again.")
        return _NEW


async def _run(
    access: Access, context: RunContext, workspace: Workspace, command: str, timeout_ms: int | None
) -> CommandOutcome:
    longest = access.limits.command_time
    seconds = min(longest, timeout_ms / 1000) if timeout_ms else longest
    return await run_command(access, context, workspace, context.public.thread_id, command, seconds)


def _had_a_shell(context: RunContext) -> bool:
    """As far as its model can tell. A summary may stand for anything."""
    return any(
        message.role == "summary"
        or any(isinstance(part, ToolResult) and part.name == "bash" for part in message.parts)
        for message in context.transcript.messages
    )


def _shown(outcome: CommandOutcome, *, is_new: bool = False) -> str:
    """The verdict comes first, since the model is shown only the start of a long output."""
    lines = [f"Exit status {outcome.status}."] if outcome.status else []
    lines += [*outcome.notes, *([_NEW] if is_new else [])]
    if outcome.status == 0:
        return "\n".join([*(f"[{line}]" for line in lines), outcome.output or "(no output)"])
    text = "\n".join([*lines, outcome.output])
    raise ToolError(text, "indeterminate" if outcome.status is None else "error")
