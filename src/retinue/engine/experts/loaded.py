"""A definition made ready to run: each of its experts with a runtime and a toolbox."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from typing import TYPE_CHECKING, Protocol

import msgspec

from retinue.core.budget import Budget, unpriced
from retinue.core.facts import ExpertDefined, Thread
from retinue.core.limits import Limits
from retinue.core.step import Runtime, Traits
from retinue.definitions.expert import Expert
from retinue.definitions.team import Team
from retinue.definitions.team_spec import Member, compile_team
from retinue.store.ids import new_id
from retinue.tools.bound import Toolset
from retinue.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from retinue.engine.experts.structure import Structure


class ExpertParts(Protocol):
    """Turns what an expert declares into what runs it."""

    limits: Limits

    def runtime_of(self, expert: Expert) -> Runtime: ...

    def toolsets_of(self, expert: Expert) -> Sequence[Toolset]: ...


class LoadedExpert:
    def __init__(self, member: Member, parts: ExpertParts) -> None:
        self.expert = member.expert
        self.role = member.role
        self.runtime = runtime = parts.runtime_of(member.expert)
        self.toolbox = Toolbox(member, parts.limits, parts.toolsets_of(member.expert))
        self.structure = _structure_of(member.expert, parts.limits.nesting)
        instructions = self.expert.instructions
        if callable(instructions):  # What it returns may vary; which function it is should not.
            instructions = getattr(instructions, "__qualname__", type(instructions).__qualname__)
        if self.structure:
            instructions += self.structure.instructions
        whole = (runtime.name, instructions.encode(errors="replace"), self.toolbox.specs)
        self.definition = ExpertDefined(
            runtime.name,
            tuple(spec.name for spec in self.toolbox.specs),
            sha256(msgspec.json.encode(whole, order="sorted")).hexdigest()[:16],
        )

    async def traits(self) -> Traits:
        """Its runtime's, with what the expert overrides."""
        traits, expert = await self.runtime.traits(), self.expert
        window = None if self.runtime.stateful else expert.context_window or traits.window
        return Traits(window, traits.priced or bool(expert.price))


class LoadedTeam:
    """Building one imports and inspects a good deal, so do it off the event loop."""

    def __init__(
        self, definition: Expert | Team, parts: ExpertParts, root_runtime: Runtime | None = None
    ) -> None:
        spec = compile_team(definition)
        root = spec.root
        if root_runtime is not None:
            root = replace(root, expert=replace(root.expert, runtime=root_runtime))
        self.definition = definition
        self.root = LoadedExpert(root, parts)
        self.members = {id: LoadedExpert(member, parts) for id, member in spec.members.items()}

    async def check_budget(self, budget: Budget | None) -> None:
        if budget is not None and budget.usd is not None:
            for ready in (self.root, *self.members.values()):
                if not (await ready.traits()).priced:
                    raise unpriced(ready.expert.id, ready.runtime.name)

    def root_thread(self) -> Thread:
        return _thread(self.root.expert.id, self.root.runtime)

    def member_thread(self, expert_id: str) -> Thread:
        """For an expert that is not here, any runtime will do: the core refuses the spawn."""
        return _thread(expert_id, self.members.get(expert_id, self.root).runtime)


def _structure_of(expert: Expert, nesting: int) -> "Structure | None":
    if expert.output_type in (None, str) and expert.output_schema is None:
        return None
    from retinue.engine.experts.structure import Structure  # pydantic is slow to import.

    return Structure(expert, nesting)


def _thread(expert_id: str, runtime: Runtime) -> Thread:
    return Thread(
        new_id("thr"), expert_id, runtime.kind, runtime.steerable, stateful=runtime.stateful
    )
