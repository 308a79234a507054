"""Compiles an expert or a team, and all that it can reach, to one authority table."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from retinue.core.delegation.authority import Role
from retinue.core.errors import DefinitionError
from retinue.core.outcome import GRADE_SCHEMA
from retinue.definitions.expert import DelegationTool, Expert
from retinue.definitions.team import HAND_OFF, SIX_TOOLS, Launcher, Team, check_definition
from retinue.definitions.workspace_tools import WorkspaceTool

GRADER = "retinue.grader"
"""The id of the grader of an expert that names none."""

_WRITING = ("write", "edit")


@dataclass(frozen=True)
class Member:
    """An expert with its authority. `verbs` are the delegation tools that it holds."""

    expert: Expert
    role: Role
    verbs: tuple[str, ...]


@dataclass(frozen=True)
class TeamSpec:
    """`members` are keyed by the id that spawns them: a nested team's is its coordinator.

    `speakers` are those to whom the root thread may be handed, as they then work.
    """

    root: Member
    members: dict[str, Member]
    speakers: dict[str, Member] = field(default_factory=dict)


def compile_team(definition: Expert | Team) -> TeamSpec:
    members: dict[str, Member] = {}
    root = _member(check_definition(definition), None, members)
    root = Member(root.expert, replace(root.role, coordinates=True), root.verbs)
    if grader := root.expert.grader:
        grading = dataclasses.replace(grader, output_schema=GRADE_SCHEMA)
        _add(members, grader.id, _member(grading, None, members))
    if not isinstance(definition, Team) or not definition.handoff:
        return TeamSpec(root, members)
    named = dict.fromkeys(id for targets in definition.handoff.values() for id in targets)
    speakers = {
        id: _speaker(definition, members[id], root.role) for id in named if id != root.expert.id
    }
    return TeamSpec(_speaker(definition, root, root.role), members, speakers)


def default_grader(expert: Expert[Any]) -> Member:
    """It keeps the expert's hooks and approval rules, so it has no more rights than that."""
    tools = [t for t in expert.tools if isinstance(t, WorkspaceTool) and t.name not in _WRITING]
    grader = dataclasses.replace(
        expert,
        id=GRADER,
        instructions="",
        tools=tools,
        skills=(),
        output_type=None,
        output_schema=GRADE_SCHEMA,
        advisor=None,
    )
    return Member(grader, Role(), ())


def _speaker(team: Team, member: Member, authority: Role) -> Member:
    """It has the coordinator's authority, and owes the user the coordinator's kind of answer."""
    first, id = team.coordinator, member.expert.id
    descriptions = {first.id: first.description, **authority.directory}
    handoff = {to: descriptions[to] for to in sorted(team.handoff.get(id, ()))}
    expert = dataclasses.replace(
        member.expert, output_type=first.output_type, output_schema=first.output_schema
    )
    role = replace(_merge([authority, member.role]), speaker=id, handoff=handoff)
    return Member(expert, role, (*SIX_TOOLS, HAND_OFF) if handoff else SIX_TOOLS)


def _member(definition: Expert | Team, team: Team | None, members: dict[str, Member]) -> Member:
    """A definition as a member, of `team` if given. Adds all below it to `members`."""
    expert = definition.coordinator if isinstance(definition, Team) else definition
    held = [item for item in expert.tools if isinstance(item, DelegationTool)]
    launchers = list(dict.fromkeys(item.launcher for item in held))
    if len(launchers) > 1:
        raise DefinitionError(f"Expert {expert.id} holds two launchers. Merge them into one.")

    roles = [_role(launcher, launcher.experts) for launcher in launchers]
    below: list[tuple[Expert | Team, Team | None]] = [
        (member, None) for launcher in launchers for member in launcher.experts
    ]
    if isinstance(definition, Team):
        roles.append(replace(_role(definition, definition.members), coordinates=True))
        below += [(member, definition) for member in definition.members]
    if team is not None:
        spawn = frozenset(team.spawn.get(definition.id, ()))
        interact = frozenset(team.interact.get(definition.id, ()))
        roles.append(replace(_role(team, team.members), spawn=spawn, interact=interact))

    if expert.advisor:
        below.append((expert.advisor, None))

    for member, its_team in below:
        _add(members, member.id, _member(member, its_team, members))
    in_team = team is not None or isinstance(definition, Team)
    return Member(
        expert, _merge(roles), SIX_TOOLS if in_team else tuple(item.name for item in held)
    )


def _add(members: dict[str, Member], id: str, member: Member) -> None:
    if members.setdefault(id, member) != member:
        raise DefinitionError(
            f"The id {id!r} is used for two experts, or for one with two sets of rights. Give each "
            "an id of its own."
        )


def _role(grantor: Launcher | Team, experts: Sequence[Expert | Team]) -> Role:
    directory = {expert.id: expert.description for expert in experts}
    return Role(
        directory,
        spawn=frozenset(directory),
        max_concurrency=grantor.max_concurrency,
        max_depth=grantor.max_depth,
    )


def _merge(roles: list[Role]) -> Role:
    """Rights add up; limits only narrow."""
    if not roles:
        return Role()
    return Role(
        directory={id: text for role in roles for id, text in role.directory.items()},
        spawn=frozenset(id for role in roles for id in role.spawn),
        interact=frozenset(id for role in roles for id in role.interact),
        coordinates=any(role.coordinates for role in roles),
        max_concurrency=min(role.max_concurrency for role in roles),
        max_depth=min(role.max_depth for role in roles),
    )
