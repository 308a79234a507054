"""What `retinue check` looks at."""

import os
import shutil
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.text import Text

from retinue import ACP, App, Container, Expert, InvalidInput, Local, MCPServer, Refused, Repository
from retinue.cli.commands.live_checks import probe_models
from retinue.cli.setup.loading import Loaded, load
from retinue.cli.setup.readiness import (
    Finding,
    check_models,
    members_of,
    model_name,
    why_not_clonable,
    workspace_tools,
)
from retinue.cli.setup.resources import CatalogSupplier
from retinue.cli.ui import display
from retinue.cli.ui.exits import Exit
from retinue.cli.ui.text import plain
from retinue.definitions.expert import DelegationTool, declared_tools
from retinue.definitions.hooks import name_of
from retinue.definitions.team_spec import Member
from retinue.runtimes.acp.program import Program
from retinue.runtimes.acp.runtime import program_of
from retinue.runtimes.model import ModelRuntime
from retinue.service.location import is_postgres, require_cluster_extra, sqlite_paths
from retinue.workspace.containers import ContainerEngine
from retinue.workspace.sandbox import check_sandbox


class _CheckingSupplier(CatalogSupplier):
    """Notes what is missing, and goes on. No real secret reaches its scratch database."""

    def __init__(self, database: str) -> None:
        super().__init__(database)
        self.findings: list[Finding] = []

    def variable(self, name: str) -> str:
        is_set = bool(os.environ.get(name))
        self.findings.append(Finding(is_set, f"{name} is {'set' if is_set else 'not set'}."))
        return "stand-in"


async def check_file(file: str, database: str, model: str | None, *, live: bool) -> Exit:
    with TemporaryDirectory() as folder:
        scratch = str(Path(folder, "check.db"))
        supplier = _CheckingSupplier(scratch)
        loaded = await load(file, scratch, model, supplier)
        findings = await check_models(loaded)
        findings[:0] = await _check_session(loaded, scratch, all(each.ok for each in findings))
    findings += [*supplier.findings, *_check_programs(loaded), await _check_sandbox(loaded)]
    findings += [*_check_settings(loaded), *await _check_database(database)]
    if live:
        findings += await probe_models(loaded)

    console = display.terminal()
    for member in members_of(loaded):
        console.print(_describe(member, loaded.model), soft_wrap=True)
    console.print()
    for finding in dict.fromkeys(findings):
        mark = {True: ("✓ ", "green"), False: ("✗ ", "red"), None: ("- ", "dim")}[finding.ok]
        console.print(Text.assemble(mark, plain(finding.text)), soft_wrap=True)
    return Exit.FAILED if any(finding.ok is False for finding in findings) else Exit.SUCCEEDED


async def _check_session(loaded: Loaded, scratch: str, has_models: bool) -> list[Finding]:
    """Creating a session checks tools' signatures, output schemas, mounts and prices."""
    options = {k: v for k, v in loaded.session_options.items() if has_models or k != "budget"}
    async with App(scratch, model=loaded.model, drive=False) as app:
        try:
            for expert in loaded.experts:
                await app.create_session(expert, **options)
        except Refused as refusal:
            return [Finding(False, str(refusal))]
    return [Finding(True, "The definitions are valid.")]


async def _check_database(database: str) -> list[Finding]:
    """Opens nothing."""
    if not is_postgres(database):
        sqlite_paths(database)
        return []
    try:
        await require_cluster_extra()
    except InvalidInput as missing:
        return [Finding(False, str(missing))]
    return []


def _check_settings(loaded: Loaded) -> Iterator[Finding]:
    """pydantic-ai ignores unknown settings. Providers add their own, so only near misses count."""
    from pydantic_ai.settings import ModelSettings

    known = ModelSettings.__annotations__
    for expert in (member.expert for member in members_of(loaded)):
        for key in map(str, expert.model_settings or ()):
            is_known = key in known or key.partition("_")[2] in known
            if not is_known and (near := get_close_matches(key.lower(), known, 1, 0.85)):
                text = f"{expert.id}'s model setting `{key}` has no effect."
                yield Finding(False, f"{text} Did you mean `{near[0]}`?")


def _check_programs(loaded: Loaded) -> Iterator[Finding]:
    experts = [member.expert for member in members_of(loaded)]
    inputs = [*loaded.session_options.get("inputs", ()), *(i for e in experts for i in e.inputs)]
    for repository in (input for input in inputs if isinstance(input, Repository)):
        yield _check_program("git")
        if problem := why_not_clonable(str(repository.url)):
            yield Finding(False, problem)
    for tool in (tool for expert in experts for tool in expert.tools):
        if isinstance(tool, MCPServer) and tool.command:
            program = str(tool.command[0])
            yield _check_program(str(Path(tool.cwd or "", program)) if "/" in program else program)
    for harness in _harnesses(loaded):
        name = harness.command[0]
        if "/" in name and not Path(name).is_absolute():
            yield Finding(None, f"The program {name} will be looked for in the workspace.")
        else:
            yield _check_program(name, harness.env.get("PATH"))


def _harnesses(loaded: Loaded) -> list[Program]:
    runtimes = [member.expert.runtime for member in members_of(loaded)]
    return [program_of(runtime) for runtime in runtimes if isinstance(runtime, ACP)]


def _check_program(name: str, search_path: str | None = None) -> Finding:
    is_found = shutil.which(name, path=search_path) is not None
    return Finding(is_found, f"The program {name} is {'' if is_found else 'not '}installed.")


async def _check_sandbox(loaded: Loaded) -> Finding:
    if isinstance(environment := loaded.session_options.get("environment"), Local):
        return Finding(None, f"There is no sandbox: the workspace is {environment.path}.")
    if isinstance(environment, Container):
        try:
            return Finding(True, f"Containers run on {ContainerEngine.find().program}.")
        except Refused as refusal:
            return Finding(False, str(refusal))
    try:
        await check_sandbox()
    except Refused as refusal:
        if "bash" in workspace_tools(loaded) or any(h.sandboxed for h in _harnesses(loaded)):
            return Finding(False, str(refusal))
        return Finding(None, "The sandbox cannot start, but no expert needs it.")
    return Finding(True, "The sandbox can start.")


def _describe(member: Member, default: str | None) -> Text:
    expert = member.expert
    model = model_name(expert, default) or "no model"
    text = Text.assemble((expert.id, "bold"), f"  {plain(model)}")
    lists = {
        "falls back to": [ModelRuntime(each).name for each in expert.fallback],
        "hooks": [name_of(hook) for hook in expert.hooks],
        "tools": _tool_names(expert),
        "spawns": sorted(member.role.spawn),
    }
    for label, names in lists.items():
        if names:
            text.append(f"\n  {label}: ", "dim").append(plain(", ".join(names)))
    return text


def _tool_names(expert: Expert) -> list[str]:
    return [
        (f"mcp__{tool.name}__*" if isinstance(tool, MCPServer) else tool.name)
        + (" (approval)" if getattr(tool, "approval", False) else "")
        for tool in declared_tools(expert)
        if not isinstance(tool, DelegationTool)
    ]
