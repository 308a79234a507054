"""Declaring who may delegate to whom."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic

from retinue.core.acceptance import accept_name
from retinue.core.errors import DefinitionError
from retinue.definitions.expert import DelegationTool, Expert, Output
from retinue.definitions.tools import check_description

SIX_TOOLS = (
    "spawn_expert",
    "continue_expert",
    "list_agents",
    "wait_experts",
    "steer_expert",
    "interrupt_expert",
)
HAND_OFF = "hand_off"


@dataclass(frozen=True, eq=False)
class Launcher:
    """Lets whoever holds its `tools` delegate to `experts`.

    Args:
        max_concurrency: How many runs below the holder may work at once.
        max_depth: How many levels of runs there may be below the holder.
    """

    experts: Sequence["Definition"]
    max_concurrency: int = 4
    max_depth: int = 3

    def __post_init__(self) -> None:
        object.__setattr__(self, "experts", _check_members("Launcher", self.experts))
        _check_limits("Launcher", self)

    @property
    def tools(self) -> "list[DelegationTool[Launcher]]":
        """The six tools, for an expert's `tools`."""
        return [DelegationTool(name, self) for name in SIX_TOOLS]


@dataclass(frozen=True, eq=False)
class Team(Generic[Output]):
    """A coordinator and members, who all get the six tools. Usable wherever an expert is.

    Args:
        spawn: For a member's id, the members that it may spawn. The coordinator may spawn any.
        interact: For a member's id, the members whose threads it may continue and steer,
            whoever spawned them.
        max_concurrency: How many members' runs may work at once.
        max_depth: How many levels of runs there may be below the coordinator.
        description: What other experts read about the team; by default, the coordinator's.
        handoff: For an expert's id, those to whom it may hand the conversation with the user.
    """

    id: str
    coordinator: Expert[Output]
    members: Sequence["Definition"]
    spawn: Mapping[str, Sequence[str]] = field(default_factory=dict)
    interact: Mapping[str, Sequence[str]] = field(default_factory=dict)
    max_concurrency: int = 4
    max_depth: int = 3
    _: KW_ONLY
    description: str = ""
    handoff: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        name = f"Team {accept_name(self.id, 'team id')}"
        if not isinstance(self.coordinator, Expert):
            raise DefinitionError(f"{name}: the coordinator must be an Expert.")
        object.__setattr__(self, "members", _check_members(name, self.members))
        check_description(name, self.description)
        object.__setattr__(self, "description", self.description or self.coordinator.description)
        _check_limits(name, self)
        ids = [member.id for member in self.members]
        if self.coordinator.id in ids:
            raise DefinitionError(f"{name}: the coordinator cannot be a member too.")
        _check_grants(name, "spawn", self.spawn, ids, "members")
        _check_grants(name, "interact", self.interact, ids, "members")
        _check_handoff(name, self)


Definition = Expert[Any] | Team[Any]


def check_definition(given: Definition) -> Definition:
    if not isinstance(given, Expert | Team):
        raise DefinitionError(f"Expected an Expert or a Team, not {given!r:.80}.")
    return given


def _check_members(name: str, members: Sequence[Definition]) -> tuple[Definition, ...]:
    if not isinstance(members, list | tuple) or not members:
        raise DefinitionError(f"{name}: pass a list of at least one expert.")
    seen = set()
    for member in members:
        if not isinstance(member, Expert | Team):
            raise DefinitionError(f"{name}: {member!r:.80} is not an Expert or a Team.")
        if member.id in seen:
            raise DefinitionError(f"{name}: two experts have the id {member.id!r}.")
        seen.add(member.id)
    return tuple(members)


def _check_grants(
    name: str, option: str, grants: Mapping[str, Sequence[str]], ids: Sequence[str], who: str
) -> None:
    if not isinstance(grants, Mapping) or not all(
        isinstance(targets, list | tuple | set | frozenset) for targets in grants.values()
    ):
        raise DefinitionError(f"{name}: {option} must map a member's id to a list of ids.")
    for source, targets in grants.items():
        places = [(source, ""), *((id, f" (at [{source!r}][{n}])") for n, id in enumerate(targets))]
        for id, place in places:
            if id not in ids:
                raise DefinitionError(
                    f"{name}: {option} names {id!r}{place}, but the {who} are {', '.join(ids)}."
                )


def _check_handoff(name: str, team: Team[Any]) -> None:
    experts = {each.id: each for each in (team.coordinator, *team.members)}
    _check_grants(name, "handoff", team.handoff, list(experts), "experts")
    for source, targets in team.handoff.items():
        if source in targets:
            raise DefinitionError(f"{name}: handoff lets {source!r} hand off to itself.")
        for id in (source, *targets):
            if isinstance(expert := experts[id], Team):
                raise DefinitionError(f"{name}: handoff names the team {id!r}. Name an expert.")
            if expert.runtime is not None and expert.runtime.stateful:
                raise DefinitionError(
                    f"{name}: handoff names {id!r}, whose runtime keeps its own conversation and "
                    "so cannot share one. Delegate to it instead."
                )
    if team.handoff and not team.handoff.get(team.coordinator.id):
        raise DefinitionError(
            f"{name}: the coordinator speaks first, so handoff needs an entry for "
            f"{team.coordinator.id!r}."
        )


def _check_limits(name: str, owner: Launcher | Team[Any]) -> None:
    for option in "max_concurrency", "max_depth":
        if type(value := getattr(owner, option)) is not int or value < 1:
            raise DefinitionError(f"{name}: {option} must be at least 1, not {value!r}.")
