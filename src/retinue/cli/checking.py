"""What `retinue check` looks at."""

from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.text import Text

from retinue import Expert, Limits
from retinue.cli import display
from retinue.cli.exits import Exit
from retinue.cli.loading import load
from retinue.cli.readiness import Finding, check_models, model_name, seats
from retinue.cli.text import plain
from retinue.definitions.expert import DelegationTool, declared_tools
from retinue.definitions.roster import Seat
from retinue.tools.toolbox import Toolbox


async def check_file(file: str, database: str, model: str | None) -> Exit:
    with TemporaryDirectory() as scratch:
        loaded = await load(file, str(Path(scratch, "check.db")), model)
    for seat in seats(loaded):
        Toolbox(seat, Limits())  # Refuses a function that cannot be described to a model.
    console = display.terminal()
    for seat in seats(loaded):
        console.print(_describe(seat, loaded.model), soft_wrap=True)
    findings = [Finding(True, "The definitions are valid."), *await check_models(loaded)]
    findings += _check_database(database)
    console.print()
    for finding in findings:
        mark = ("✓ ", "green") if finding.ok else ("✗ ", "red")
        console.print(Text.assemble(mark, plain(finding.text)), soft_wrap=True)
    return Exit.SUCCEEDED if all(finding.ok for finding in findings) else Exit.FAILED


def _describe(seat: Seat, default: str | None) -> Text:
    expert = seat.expert
    text = Text.assemble(
        (expert.id, "bold"), f"  {plain(model_name(expert, default) or 'no model')}"
    )
    for label, names in ("tools", _tool_names(expert)), ("spawns", sorted(seat.role.spawn)):
        if names:
            text.append(f"\n  {label}: ", "dim").append(plain(", ".join(names)))
    return text


def _tool_names(expert: Expert) -> list[str]:
    return [
        f"{tool.name} (approval)" if getattr(tool, "approval", False) else tool.name
        for tool in declared_tools(expert)
        if not isinstance(tool, DelegationTool)
    ]


def _check_database(database: str) -> list[Finding]:
    if "://" in database and not (find_spec("asyncpg") and find_spec("pgqueuer")):
        return [Finding(False, "PostgreSQL needs an extra: install `retinue[cluster]`.")]
    return []
