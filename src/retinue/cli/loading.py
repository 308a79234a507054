"""What `FILE` declares: a team file, or Python objects named as `module:attribute`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from retinue.core.errors import DefinitionError
from retinue.core.limits import Limits
from retinue.definitions.expert import Expert
from retinue.definitions.team import Team
from retinue.definitions.team_file.references import is_reference, resolve


@dataclass(frozen=True)
class Loaded:
    """`model` is the app's default, and `session_options` are arguments to `create_session`."""

    experts: tuple[Expert | Team, ...]
    model: str | None
    session_options: dict[str, Any] = field(default_factory=dict)

    @property
    def root(self) -> Expert | Team:
        if len(self.experts) != 1:
            raise DefinitionError(f"Name one expert or team, not a list of {len(self.experts)}.")
        return self.experts[0]


async def load(file: str | None, database: str, model: str | None) -> Loaded:
    if file is None:
        return Loaded((), model)
    if is_reference(file) and not Path(file).exists():
        return Loaded(_imported(file), model)
    if file.endswith(".py"):
        raise DefinitionError(f"Say which expert or team in {file} to use, as {file}:NAME.")
    return await _from_team_file(Path(file), database, model)


def _imported(reference: str) -> tuple[Expert | Team, ...]:
    found = resolve(reference, Path())
    experts = tuple(found) if isinstance(found, list | tuple) else (found,)
    if not all(isinstance(each, Expert | Team) for each in experts):
        raise DefinitionError(f"{reference} is {found!r:.80}, not an Expert or a Team.")
    return experts


async def _from_team_file(path: Path, database: str, model: str | None) -> Loaded:
    from retinue.definitions.team_file.building import Builder
    from retinue.definitions.team_file.reading import read

    source = read(path, Limits())
    return Loaded((Builder(source).root(),), model or source.content.model)
