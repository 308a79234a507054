"""`bash`."""

import errno
from typing import Annotated

from msgspec import Meta

from retinue.tools.bound import RunContext, ToolError
from retinue.tools.workspace.access import Access
from retinue.tools.workspace.builtin import Action
from retinue.workspace.processes import run


class Bash(Action, frozen=True):
    """Run a bash command in the workspace, and get its output. Each call is a new shell that
    starts at the workspace's root. Background processes end when the command does.
    """

    command: Annotated[str, Meta(min_length=1)]
    timeout_ms: Annotated[int, Meta(gt=0, lt=2**31)] | None = None

    tool = "bash"

    async def perform(self, access: Access, context: RunContext) -> str:
        limits, workspace = access.limits, await access.workspace(context)
        seconds = limits.command_time
        if self.timeout_ms is not None:
            seconds = min(seconds, self.timeout_ms / 1000)
        if "\0" in self.command:
            raise ToolError("A command cannot hold a NUL character.")
        try:
            with workspace.command(["bash", "-c", self.command]) as launch:
                done = await run(launch, timeout=seconds, output_bytes=limits.workspace_text_bytes)
        except OSError as error:
            if error.errno != errno.E2BIG:
                raise
            raise ToolError("The command is too long. Write it to a file, and run that.") from None
        if done.status == 0:
            return done.output or "(no output)"
        # The verdict comes first, since the model is shown only the start of a long output.
        if done.status is None:
            verdict = (
                f"The command was ended after {seconds:g} s. It may have done part of its work."
            )
            raise ToolError(f"{verdict}\n{done.output}", "indeterminate")
        raise ToolError(f"Exit status {done.status}.\n{done.output}")
