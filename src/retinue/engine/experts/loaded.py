"""A definition made ready to run: each of its experts with its models, hooks and toolbox."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from retinue.core.budget import Budget, unpriced
from retinue.core.errors import DefinitionError, Refused
from retinue.core.facts import ExpertDefined, Thread
from retinue.core.limits import Limits
from retinue.core.state import Run
from retinue.core.step import Runtime
from retinue.definitions.expert import Expert
from retinue.definitions.team import Team
from retinue.definitions.team_spec import GRADER, Member, compile_team, default_grader
from retinue.engine.experts.models import LoadedModel
from retinue.engine.hooks.chain import HookChain
from retinue.store.ids import new_id
from retinue.tools.bound import Toolset
from retinue.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from retinue.engine.experts.structure import Structure


class ExpertParts(Protocol):
    """Turns what an expert declares into what runs it."""

    limits: Limits

    def model_of(self, expert: Expert) -> "str | Model": ...

    def runtime_for(self, model: "str | Model", settings: Mapping[str, Any]) -> Runtime: ...

    def toolsets_of(self, expert: Expert) -> Sequence[Toolset]: ...

    def hooks_of(self, *experts: Expert) -> HookChain:
        """The app's, and then theirs."""


class LoadedExpert:
    def __init__(self, member: Member, parts: ExpertParts) -> None:
        self.expert = expert = member.expert
        self.role = member.role
        self._parts = parts
        self.model = None if expert.runtime else parts.model_of(expert)
        self.settings = dict(expert.model_settings or {})
        self.models = self.models_for(self.model, self.settings)
        self.runtime = runtime = self.models[0].runtime
        self.hooks = parts.hooks_of(expert)
        self.toolbox = Toolbox(member, parts.limits, parts.toolsets_of(expert))
        self.structure = _structure_of(expert, parts.limits.nesting)
        instructions = expert.instructions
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

    def models_for(
        self, first: "str | Model | None", settings: Mapping[str, Any]
    ) -> list[LoadedModel]:
        """The one to ask first, and then the fallbacks. None stands for a runtime of its own."""
        expert = self.expert
        if first is None:
            assert expert.runtime is not None
            return [LoadedModel(expert.runtime, {}, expert.price, expert.context_window)]
        models = []
        for model in (first, *(other for other in expert.fallback if other != first)):
            said = (expert.price, expert.context_window) if model == self.model else (None, None)
            models.append(LoadedModel(self._parts.runtime_for(model, settings), settings, *said))
        return models


class LoadedTeam:
    """Building one imports and inspects a good deal, so do it off the event loop."""

    def __init__(
        self, definition: Expert | Team, parts: ExpertParts, root_runtime: Runtime | None = None
    ) -> None:
        spec = compile_team(definition)
        root = spec.root
        if root_runtime is not None:
            if spec.speakers and root_runtime.stateful:
                why = "keeps its own conversation, so it cannot speak in a team that hands off."
                raise DefinitionError(f"The {root_runtime.kind} runtime {why}")
            root = replace(root, expert=replace(root.expert, runtime=root_runtime, fallback=()))
        self.definition = definition
        self._parts = parts
        self.root = LoadedExpert(root, parts)
        self.members = {id: LoadedExpert(member, parts) for id, member in spec.members.items()}
        self.speakers = {id: LoadedExpert(member, parts) for id, member in spec.speakers.items()}
        # Whoever speaks reads the whole conversation, so all of them have a say in what enters it.
        self.input_hooks = parts.hooks_of(root.expert, *(s.expert for s in spec.speakers.values()))

    def expert_of(self, run: Run) -> LoadedExpert:
        """A deploy may have taken it out of the team. The coordinator stands in for a speaker."""
        if run.parent_id is None:
            return self.speakers.get(run.expert_id, self.root)
        if (expert := self.members.get(run.expert_id)) is not None:
            return expert
        if run.expert_id == GRADER:
            return self._default_grader
        raise missing(run.expert_id)

    @cached_property
    def _default_grader(self) -> LoadedExpert:
        """Built at its first use, since few turns have an outcome."""
        return LoadedExpert(default_grader(self.root.expert), self._parts)

    async def check_budget(self, budget: Budget | None) -> None:
        if budget is not None and budget.usd is not None:
            for ready in (self.root, *self.members.values()):
                for model in ready.models:
                    if not (await model.traits()).priced:
                        raise unpriced(ready.expert.id, model.runtime.name)

    def root_thread(self) -> Thread:
        return _thread(self.root.expert.id, self.root.runtime)

    def grader_thread(self) -> Thread:
        """It may build the default grader, so call it off the event loop."""
        if grader := self.root.expert.grader:
            return self.member_thread(grader.id)
        return _thread(GRADER, self._default_grader.runtime)

    def member_thread(self, expert_id: str) -> Thread:
        """For an expert that is not here, any runtime will do: the core refuses the spawn."""
        return _thread(expert_id, self.members.get(expert_id, self.root).runtime)


def missing(expert_id: str) -> Refused:
    return Refused(f"The expert {expert_id} is no longer defined.", code="expert_missing")


def _structure_of(expert: Expert, nesting: int) -> "Structure | None":
    if expert.output_type in (None, str) and expert.output_schema is None:
        return None
    from retinue.engine.experts.structure import Structure  # pydantic is slow to import.

    return Structure(expert, nesting)


def _thread(expert_id: str, runtime: Runtime) -> Thread:
    return Thread(
        new_id("thr"), expert_id, runtime.kind, runtime.steerable, stateful=runtime.stateful
    )
