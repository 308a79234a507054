"""What an expert is offered, and told, because of its session's manifest."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from retinue.core.errors import DefinitionError
from retinue.core.manifest import Manifest, PinnedFile, PinnedRepository, Sandboxed, Unconfined
from retinue.core.resolver import OUTPUTS, WORKSPACE
from retinue.definitions.expert import Expert, declared_tools
from retinue.definitions.mcp import MCPServer
from retinue.definitions.workspace_tools import WorkspaceTool
from retinue.tools.bound import RunContext, ToolGroup
from retinue.tools.workspace.access import Access
from retinue.tools.workspace.bash import Bash
from retinue.tools.workspace.builtin import Action, Builtin
from retinue.tools.workspace.files import Edit, Read, Write
from retinue.tools.workspace.memory import memory_tools
from retinue.tools.workspace.skills import skill_tools

_FOR_THE_USER = f"Put files that are meant for the user in {OUTPUTS}/."


class InputTools:
    def __init__(self, expert: Expert[Any], access: Access) -> None:
        self._expert_id, self._access = expert.id, access
        self._is_harness = expert.runtime is not None and expert.runtime.stateful
        declared = declared_tools(expert)
        self._tools = [(t, _action(t.name)) for t in declared if isinstance(t, WorkspaceTool)]
        self._last: tuple[Manifest, ToolGroup] | None = None
        named = Counter(tool.name for tool in declared if not isinstance(tool, MCPServer))
        if twice := next((tool.name for tool, _ in self._tools if named[tool.name] > 1), None):
            raise DefinitionError(
                f"Expert {expert.id} has two tools named {twice}. Rename yours, or use "
                f"workspace_tools(without=[{twice!r}])."
            )

    async def tools_for(self, context: RunContext) -> ToolGroup:
        manifest = await self._access.manifest(context)
        if self._last is None or self._last[0] != manifest:
            self._last = manifest, self._tools_for(manifest)
        return self._last[1]

    def _tools_for(self, manifest: Manifest) -> ToolGroup:
        parts = (
            self._workspace_tools(manifest),
            memory_tools(manifest, self._access),
            skill_tools(manifest, self._expert_id, self._access),
        )
        return ToolGroup(
            [tool for part in parts for tool in part.tools],
            "\n\n".join(part.instructions for part in parts if part.instructions),
        )

    def _workspace_tools(self, manifest: Manifest) -> ToolGroup:
        is_local = isinstance(manifest.environment, Unconfined)
        tools = [
            Builtin(
                action,
                self._access,
                (is_local and action is Bash) if tool.approval is None else tool.approval,
            )
            for tool, action in self._tools
        ]
        if self._is_harness:  # It has tools of its own, and its own view of the paths.
            opening = f"Your workspace is your working directory. {_FOR_THE_USER}"
            return ToolGroup(tools, "\n".join([opening, *_mounts(manifest)]))
        names = {tool.name for tool, _ in self._tools}
        return ToolGroup(tools, _briefing(manifest, names) if names - {"web_fetch"} else "")


def _action(name: str) -> type[Action]:
    """What is slow to import is imported only for an expert that has the tool."""
    if name == "web_fetch":
        from retinue.tools.workspace.web_fetch import WebFetch

        return WebFetch
    if name in ("glob", "grep"):
        from retinue.tools.workspace.search import Glob, Grep

        return Glob if name == "glob" else Grep
    return next(action for action in (Bash, Read, Write, Edit) if action.tool == name)


def _briefing(manifest: Manifest, tools: set[str]) -> str:
    environment = manifest.environment
    home = environment.path if isinstance(environment, Unconfined) else WORKSPACE
    opening = f"Your workspace is {home}. Relative paths start there."
    if "bash" in tools and environment == Sandboxed(network=False):
        opening += " Commands have no network."
    if tools & {"bash", "write"}:
        opening += f" {_FOR_THE_USER}"
    return "\n".join([opening, *_mounts(manifest)])


def _mounts(manifest: Manifest) -> Iterator[str]:
    for entry in manifest.inputs:
        if isinstance(entry, PinnedFile):
            yield f"- {entry.mount}: a read-only file of {entry.size:,} bytes"
        elif isinstance(entry, PinnedRepository):
            yield f"- {entry.mount}/: a git checkout of {entry.ref or 'the default branch'}"
