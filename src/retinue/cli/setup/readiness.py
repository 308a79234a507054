"""Finding out what a team lacks before anything is stored."""

from dataclasses import dataclass
from pathlib import Path

from retinue.cli.setup.loading import Loaded
from retinue.core.errors import DefinitionError
from retinue.definitions.expert import Expert
from retinue.definitions.team_spec import Member, compile_team
from retinue.definitions.workspace_tools import WorkspaceTool
from retinue.runtimes.model import ModelRuntime


@dataclass(frozen=True)
class Finding:
    """`ok` is None for a remark."""

    ok: bool | None
    text: str


def members_of(loaded: Loaded) -> list[Member]:
    specs = [compile_team(definition) for definition in loaded.experts]
    return [member for spec in specs for member in (spec.root, *spec.members.values())]


def workspace_tools(loaded: Loaded) -> set[str]:
    """The names of those that any expert holds."""
    held = (tool for member in members_of(loaded) for tool in member.expert.tools)
    return {tool.name for tool in held if isinstance(tool, WorkspaceTool)}


def model_name(expert: Expert, default: str | None) -> str | None:
    if expert.runtime:
        return expert.runtime.name
    model = expert.model or default
    return ModelRuntime(model).name if model else None


async def check_models(loaded: Loaded) -> list[Finding]:
    """Sends no request, so a key that is set may still be wrong."""
    experts = [member.expert for member in members_of(loaded) if member.expert.runtime is None]
    findings = []
    if lacking := [expert.id for expert in experts if not (expert.model or loaded.model)]:
        text = (
            f"No model is named for {', '.join(lacking)}. Pass one, such as "
            "`--model anthropic:claude-haiku-4-5`, or set RETINUE_MODEL."
        )
        findings.append(Finding(False, text))
    models = [m for expert in experts for m in (expert.model or loaded.model, *expert.fallback)]
    for name in dict.fromkeys(model for model in models if isinstance(model, str)):
        runtime = ModelRuntime(name)
        fault = await runtime.check()
        await runtime.aclose()
        findings.append(Finding(not fault, fault.message if fault else f"{name} is configured."))
    return findings


async def require_models(loaded: Loaded) -> None:
    if problems := [finding.text for finding in await check_models(loaded) if not finding.ok]:
        raise DefinitionError("\n".join(problems))


def why_not_clonable(location: str) -> str | None:
    """For a local path. A clone waits for a run to need it, which is late to hear of a slip."""
    if not (path := Path(location)).is_absolute() or path.is_file() or (path / "HEAD").exists():
        return None
    if not path.exists():
        return f"There is no repository at {path}."
    if (top := next((p for p in (path, *path.parents) if (p / ".git").exists()), None)) is None:
        return f"{path} is not a git repository."
    return None if top == path else f"{path} is not the top of a git repository. Name {top}."
