"""What `FILE` declares: a team file, or Python objects named as `module:attribute`."""

from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

from retinue.cli.setup.resources import CatalogSupplier
from retinue.core.errors import DefinitionError
from retinue.definitions.expert import Expert
from retinue.definitions.team import Team
from retinue.definitions.team_file.references import is_reference, resolve
from retinue.server.declared import Declared
from retinue.service.limits import default_limits


@dataclass(frozen=True)
class Loaded(Declared):
    """`model` is the app's default."""

    model: str | None = None

    @property
    def root(self) -> Expert | Team:
        if len(self.experts) != 1:
            raise DefinitionError(f"Name one expert or team, not a list of {len(self.experts)}.")
        return self.experts[0]


async def load(
    file: str | None, database: str, model: str | None, supplier: CatalogSupplier | None = None
) -> Loaded:
    """The files, skills, stores and secrets that a team file names go into the database."""
    if file is None:
        return Loaded(model=model)
    if is_reference(file) and not Path(file).exists():
        return Loaded(_imported(file), model=model)
    if file.endswith(".py"):
        raise DefinitionError(f"Say which expert or team in {file} to use, as {file}:NAME.")
    return await _from_team_file(Path(file), model, supplier or CatalogSupplier(database))


def _imported(reference: str) -> tuple[Expert | Team, ...]:
    found = resolve(reference, Path())
    experts = tuple(found) if isinstance(found, list | tuple) else (found,)
    if not all(isinstance(each, Expert | Team) for each in experts):
        raise DefinitionError(f"{reference} is {found!r:.80}, not an Expert or a Team.")
    return experts


async def _from_team_file(path: Path, model: str | None, supplier: CatalogSupplier) -> Loaded:
    from retinue.definitions.team_file.building import TeamBuilder
    from retinue.definitions.team_file.reading import read

    source = read(path, default_limits())
    async with aclosing(supplier):
        builder = TeamBuilder(source, supplier)
        root, options = await builder.root(), await builder.session_options()
    limits, schedules = builder.model_limits(), builder.schedules(root, options)
    return Loaded((root,), options, limits, schedules, model or source.content.model)
