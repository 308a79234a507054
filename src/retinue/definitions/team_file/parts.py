"""A team file's tools, inputs, skills and runtimes, as definitions."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from retinue.core.errors import DefinitionError
from retinue.core.step import Runtime
from retinue.definitions.environments import Container, Environment, Local, Sandbox, Secret
from retinue.definitions.expert import DeclaredTool
from retinue.definitions.hooks import Hook
from retinue.definitions.inputs import File, Input, Memory, Repository, Skill, is_path
from retinue.definitions.mcp import MCPServer
from retinue.definitions.mcp_file import read_servers
from retinue.definitions.placeholders import Placeholders
from retinue.definitions.programs import Command, check_command
from retinue.definitions.suggestions import suggest
from retinue.definitions.team_file.format import tools, workspace
from retinue.definitions.team_file.reading import Source
from retinue.definitions.team_file.references import is_reference, resolve
from retinue.definitions.tools import ExternalTool, as_tool
from retinue.definitions.workspace_tools import WEB_TOOLS, WORKSPACE_TOOLS, WorkspaceTool

_OF_WEB_TOOLS, _OF_FILE_TOOLS = ("allowed_domains", "blocked_domains"), ("persistent",)


class Supplier(Protocol):
    """What lies outside the file. A file names things by path; definitions do so by id."""

    async def file(self, path: Path) -> str: ...

    async def skill(self, path: Path) -> str: ...

    async def memory(self, name: str) -> str: ...

    async def credential(self, variable: str, user: str) -> str:
        """Keeps a variable's value for one `user`, such as a URL."""

    def variable(self, name: str) -> str: ...

    def check_schema(self, schema: Mapping[str, Any], what: str) -> None: ...

    def harness(
        self, command: Command, env: Mapping[str, str], sandboxed: bool, readable: Sequence[Path]
    ) -> Runtime: ...

    def remote_agent(self, url: str, headers: Mapping[str, str]) -> Runtime: ...


class Parts:
    def __init__(self, source: Source, supplier: Supplier) -> None:
        self._source = source
        self._supplier = supplier
        self._placeholders = Placeholders(source.folder, supplier.variable)

    async def declared(self, entry: tools.ToolEntry) -> Sequence[DeclaredTool]:
        match entry:
            case str():
                return [self._used(tools.UsedTool(use=entry))]
            case tools.UsedTool():
                return [self._used(entry)]
            case tools.ExternalToolSection():
                self._supplier.check_schema(entry.parameters, "`parameters`")
                return [ExternalTool(entry.external, entry.description, entry.parameters)]
            case tools.MCPSection():
                return [] if entry.disabled else [await self._server(entry)]
            case tools.MCPFileSection():
                path, limits = self._source.path(entry.mcp_file), self._source.limits
                declare = partial(MCPServer, approval=entry.approval)
                return read_servers(path, entry.servers, declare, limits, self._supplier.variable)

    async def inputs(self, entries: Sequence[workspace.InputEntry], *place: str) -> list[Input]:
        inputs = []
        for index, entry in enumerate(entries):
            with self._source.at(*place, "inputs", index):
                inputs.append(await self._input(entry))
        return inputs

    async def skills(self, paths: Sequence[str], *place: str) -> list[Skill]:
        skills = []
        for index, path in enumerate(paths):
            with self._source.at(*place, "skills", index):
                skills.append(Skill(await self._supplier.skill(self._source.path(path))))
        return skills

    def hooks(self, references: Sequence[str], *place: str) -> list[Hook]:
        hooks = []
        for index, reference in enumerate(references):
            with self._source.at(*place, "hooks", index):
                hooks.append(self._hook(reference))
        return hooks

    async def environment(self, entry: workspace.EnvironmentEntry) -> Environment:
        match entry:
            case workspace.LocalSection():
                return Local(self._source.path(entry.local))
            case workspace.SandboxSection():
                return Sandbox(**await self._isolation(entry.sandbox))
            case workspace.ContainerSection():
                return Container(**await self._isolation(entry.container))
        return Sandbox()

    async def _isolation(self, settings: workspace.SandboxSettings) -> dict[str, Any]:
        secrets = [
            Secret(s.env, await self._supplier.credential(s.env, "a sandbox"), hosts=s.hosts)
            for s in settings.secrets
        ]
        return settings.model_dump() | {"secrets": secrets}

    def runtime(self, entry: tools.RuntimeEntry) -> Runtime:
        if isinstance(entry, tools.RemoteAgentSection):
            expand = self._placeholders
            return self._supplier.remote_agent(expand.text(entry.a2a), expand.values(entry.headers))
        readable = [self._source.path(path) for path in entry.readable]
        env = self._variables(entry)
        command = self._command(entry.acp, env, "ACP")
        return self._supplier.harness(command, env, entry.sandboxed, readable)

    def _hook(self, reference: str) -> Hook:
        found = resolve(reference, self._source.folder)
        if isinstance(found, type) and issubclass(found, Hook):
            try:
                found = found()
            except Exception as error:
                raise DefinitionError(
                    f"{reference}() failed, so name an instance instead. "
                    f"{type(error).__name__}: {error}"
                ) from error
        if not isinstance(found, Hook):
            raise DefinitionError(f"{reference} is {found!r:.80}, not a Hook.")
        return found

    def _used(self, entry: tools.UsedTool) -> DeclaredTool:
        policy = entry.model_dump(exclude_unset=True, exclude={"use"})
        if entry.use in WORKSPACE_TOOLS:
            own = _OF_WEB_TOOLS if entry.use in WEB_TOOLS else _OF_FILE_TOOLS
            if others := policy.keys() - {"approval", *own}:
                taken = ", ".join(f"`{key}`" for key in ("approval", *own))
                raise DefinitionError(f"A workspace tool takes {taken}, not `{min(others)}`.")
            return WorkspaceTool(entry.use, **{k: v for k, v in policy.items() if v is not None})
        if misplaced := policy.keys() & {*_OF_WEB_TOOLS, *_OF_FILE_TOOLS}:
            raise DefinitionError(f"`{min(misplaced)}` is for workspace tools.")
        if not is_reference(entry.use):
            raise DefinitionError(
                f"There is no workspace tool `{entry.use}`. {suggest(entry.use, WORKSPACE_TOOLS)} "
                "Name a Python function as module:function."
            )
        found: Any = resolve(entry.use, self._source.folder)
        is_declared = isinstance(found, ExternalTool | MCPServer | WorkspaceTool)
        return found if is_declared and not policy else as_tool(found, **policy)

    async def _server(self, entry: tools.MCPSection) -> MCPServer:
        owner, expand = f"MCP server {entry.mcp}", self._placeholders
        is_program = entry.command is not None
        folder = "." if entry.cwd is None and is_program else entry.cwd
        env = self._variables(entry)
        own = [*env, entry.token_env or ""]
        return MCPServer(
            entry.mcp,
            command=None if entry.command is None else self._command(entry.command, own, owner),
            args=expand.words(entry.args, own),
            url=entry.url and expand.url(entry.url),
            headers=expand.values(entry.headers),
            env=env,
            cwd=folder and self._source.path(expand.text(folder)),
            credential=await self._credential(entry.token_env, entry.url or f"the {owner}"),
            credential_env=entry.token_env if is_program else None,
            **entry.model_dump(include={"only", "without", "approval", "idempotent", "timeout"}),
        )

    def _command(self, command: Command, own: Collection[str], owner: str) -> Sequence[str]:
        """A script, as in `sh -c SCRIPT`, has variables of its own, and is left as it is."""
        words = check_command(command, owner)
        has_script = any(re.fullmatch("-[a-z]*c", word) for word in words)
        return words if has_script else self._placeholders.words(words, own)

    async def _input(self, entry: workspace.InputEntry) -> Input:
        place = entry.model_dump(include={"mount", "replaces"})
        match entry:
            case workspace.FileSection():
                return File(await self._supplier.file(self._source.path(entry.file)), **place)
            case workspace.MemorySection():
                id = await self._supplier.memory(entry.memory)
                return Memory(id, access=entry.access, instructions=entry.instructions, **place)
            case workspace.RepositorySection(repository=url):
                location = self._source.path(url) if is_path(url) else url
                credential = await self._credential(entry.token_env, url)
                return Repository(location, ref=entry.ref, credential=credential, **place)

    async def _credential(self, variable: str | None, user: str) -> str | None:
        return variable and await self._supplier.credential(variable, user)

    def _variables(self, entry: tools.ProgramSection) -> dict[str, str]:
        passed = {name: self._supplier.variable(name) for name in entry.pass_env}
        return passed | self._placeholders.values(entry.env)
