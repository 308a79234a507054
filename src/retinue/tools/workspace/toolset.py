"""What an expert is offered, and told, because of its session's manifest."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from retinue.core.errors import DefinitionError
from retinue.core.manifest import Manifest, PinnedFile, PinnedRepository, Sandboxed, Unconfined
from retinue.core.resolver import LASTING, OUTPUTS, WORKSPACE
from retinue.core.step import NO_SEARCH, SEARCH_REMEDY, ProviderSearch
from retinue.definitions.expert import Expert, declared_tools
from retinue.definitions.mcp import MCPServer
from retinue.definitions.workspace_tools import WEB_TOOLS, WorkspaceTool
from retinue.tools.bound import RunContext, ToolGroup
from retinue.tools.workspace.access import Access
from retinue.tools.workspace.bash import Bash, LastingBash
from retinue.tools.workspace.builtin import Action, Builtin
from retinue.tools.workspace.files import Edit, Read, Write
from retinue.tools.workspace.memory import memory_tools
from retinue.tools.workspace.repository_skills import FoundSkill
from retinue.tools.workspace.skills import repository_skills, skill_tools

_FOR_THE_USER = f"Put files that are meant for the user in {OUTPUTS}/."


class InputTools:
    def __init__(self, expert: Expert[Any], access: Access, is_hooked: bool) -> None:
        """`is_hooked`: hooks must see each call, which a provider's own search would escape."""
        self._expert_id = expert.id
        self._is_watched = is_hooked or expert.runtime is not None
        self._is_harness = expert.runtime is not None and expert.runtime.stateful
        self._is_remote = getattr(expert.runtime, "remote", False)
        declared = declared_tools(expert)
        own = [tool for tool in declared if isinstance(tool, WorkspaceTool)]
        lasts = any(tool.persistent for tool in own if tool.name not in WEB_TOOLS)
        own = [replace(tool, persistent=lasts) for tool in own]  # They all see the same paths.
        self._tools = [(tool, _action(tool)) for tool in own]
        self._access = access.through(replace(access.tool, persistent=lasts))
        self._last: tuple[Manifest, Sequence[FoundSkill], ToolGroup] | None = None
        self._lacks_search = False
        if search := next((tool for tool, _ in self._tools if tool.name == "web_search"), None):
            self._settle_search(search)
        named = Counter(tool.name for tool in declared if not isinstance(tool, MCPServer))
        if twice := next((tool.name for tool, _ in self._tools if named[tool.name] > 1), None):
            raise DefinitionError(
                f"Expert {expert.id} has two tools named {twice}. Rename yours, or use "
                f"workspace_tools(without=[{twice!r}])."
            )

    def _settle_search(self, tool: WorkspaceTool) -> None:
        if self._access.search is not None or self._provider_search(tool):
            return
        if not tool.optional:
            raise DefinitionError(
                f"Expert {self._expert_id} has web_search, and its approval, hooks, runtime or "
                f"domains rule out a provider's own search. {SEARCH_REMEDY}"
            )
        self._tools = [pair for pair in self._tools if pair[0] is not tool]
        self._lacks_search = True

    def _provider_search(self, tool: WorkspaceTool) -> ProviderSearch | None:
        """Providers take one list of domains, and not an empty one."""
        allowed, blocked = tool.allowed_domains, tuple(tool.blocked_domains)
        too_narrow = allowed is not None and (blocked or not allowed)
        if tool.name != "web_search" or tool.approval or self._is_watched or too_narrow:
            return None
        has_own = self._access.search is not None
        otherwise: Literal["call", "say", "fail"] = (
            "call" if has_own else "say" if tool.optional else "fail"
        )
        return ProviderSearch(otherwise, tuple(allowed) if allowed else None, blocked)

    async def tools_for(self, context: RunContext) -> ToolGroup:
        if self._is_remote:
            return ToolGroup([], "")
        access = self._access
        manifest = await access.manifest(context)
        found = await repository_skills(access, context) if access.tool.persistent else ()
        if self._last is None or self._last[:2] != (manifest, found):
            self._last = manifest, found, self._tools_for(manifest, found)
        return self._last[2]

    def _tools_for(self, manifest: Manifest, found: Sequence[FoundSkill]) -> ToolGroup:
        access = self._access
        as_folders = access.tool.persistent and isinstance(manifest.environment, Sandboxed)
        parts = (
            self._workspace_tools(manifest),
            ToolGroup((), NO_SEARCH if self._lacks_search else ""),
            memory_tools(manifest, access, as_folders=as_folders),
            skill_tools(manifest, self._expert_id, access, found),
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
                self._access.through(tool),
                (is_local and tool.name == "bash") if tool.approval is None else tool.approval,
                self._provider_search(tool),
            )
            for tool, action in self._tools
        ]
        if self._is_harness:  # It has tools of its own, and its own view of the paths.
            opening = f"Your workspace is your working directory. {_FOR_THE_USER}"
            return ToolGroup(tools, "\n".join([opening, *_mounts(manifest)]))
        if not (names := {tool.name for tool, _ in self._tools} - WEB_TOOLS):
            return ToolGroup(tools)
        return ToolGroup(tools, _briefing(manifest, names, self._access.tool.persistent))


def _action(tool: WorkspaceTool) -> type[Action]:
    """What is slow to import is imported only for an expert that has the tool."""
    if tool.name == "web_fetch":
        from retinue.tools.workspace.web_fetch import WebFetch

        return WebFetch
    if tool.name == "web_search":
        from retinue.tools.workspace.web_search import WebSearch

        return WebSearch
    if tool.name in ("glob", "grep"):
        from retinue.tools.workspace.search import Glob, Grep

        return Glob if tool.name == "glob" else Grep
    actions = LastingBash if tool.persistent else Bash, Read, Write, Edit
    return next(action for action in actions if action.tool == tool.name)


def _briefing(manifest: Manifest, tools: set[str], is_lasting: bool) -> str:
    environment = manifest.environment
    home = environment.path if isinstance(environment, Unconfined) else WORKSPACE
    said = [f"Your workspace is {home}. Relative paths start there."]
    if is_lasting and "bash" in tools and len(tools) > 1:
        said.append("In the file tools they do so wherever your shell is.")
    if isinstance(environment, Sandboxed):
        if is_lasting:
            said.append(f"{', '.join(LASTING)} are writable too, and last as long as it does.")
        if "bash" in tools:
            said += _abilities(environment)
    if tools & {"bash", "write"}:
        said.append(_FOR_THE_USER)
    return "\n".join([" ".join(said), *_mounts(manifest)])


def _abilities(environment: Sandboxed) -> Iterator[str]:
    if environment.allow_hosts:
        hosts = ", ".join(environment.allow_hosts)
        reach = "public hosts" if "*" in environment.allow_hosts else f"only {hosts}"
        yield f"Commands reach {reach}, through the proxy that is set."
    elif not environment.network:
        yield "Commands have no network."
    for secret in environment.secrets:
        hosts = ", ".join(secret.hosts)
        yield f"${secret.name} is a placeholder, which becomes the secret in requests to {hosts}."
    for manager, names in environment.packages:
        yield f"These are installed, by {manager}: {', '.join(names)}."


def _mounts(manifest: Manifest) -> Iterator[str]:
    for entry in manifest.inputs:
        if isinstance(entry, PinnedFile):
            yield f"- {entry.mount}: a read-only file of {entry.size:,} bytes"
        elif isinstance(entry, PinnedRepository):
            yield f"- {entry.mount}/: a git checkout of {entry.ref or 'the default branch'}"
