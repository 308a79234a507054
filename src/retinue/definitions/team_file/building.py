"""Turns a well-formed team file into the definitions that it declares."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from retinue.core.errors import InvalidInput
from retinue.definitions.expert import Expert
from retinue.definitions.roster import compile_roster
from retinue.definitions.team import Launcher, Team
from retinue.definitions.team_file import format
from retinue.definitions.team_file.document import Place
from retinue.definitions.team_file.reading import Source
from retinue.definitions.team_file.references import is_reference, resolve
from retinue.definitions.team_file.suggestions import suggest
from retinue.definitions.tools import ExternalTool, Tool

_POLICY = [key for key in format.UsedTool.model_fields if key != "use"]


class Builder:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._file = source.content
        self._mistake = source.document.mistake
        self._built: dict[str, Expert | Team] = {}
        self._building: list[str] = []

    def root(self) -> Expert | Team:
        """The team or, if it would have no members, its one expert."""
        file, id = self._file, self._coordinator()
        if file.experts[id].team:
            message = "The coordinator's team is the file itself. Move these keys to the top."
            raise self._mistake(("experts", id, "team"), message)
        root = coordinator = self._expert(id)
        if members := self._unplaced(id) if file.members is None else file.members:
            root = self._team(file.id or id, coordinator, members, file, ())
        elif keys := file.model_fields_set & {"id", *format.TeamSection.model_fields}:
            raise self._mistake(
                [min(keys)], f"`{min(keys)}` is for a team, and {id} has no members."
            )
        for other in file.experts:
            if other != id and other not in self._built:
                message = f"Nobody can delegate to {other}. Add it to `members` or to a launcher."
                raise self._mistake(("experts", other), message)
        with self._at(["experts"]):
            compile_roster(root)
        return root

    def _coordinator(self) -> str:
        ids = list(self._file.experts)
        if self._file.coordinator is not None:
            return self._known(self._file.coordinator, ids, ["coordinator"])
        if len(ids) > 1:
            message = f"Say which expert gets the prompts, such as `coordinator: {ids[0]}`."
            raise self._mistake(["experts"], message)
        return ids[0]

    def _unplaced(self, coordinator: str) -> list[str]:
        placed = {coordinator}
        for expert in self._file.experts.values():
            placed.update(expert.launcher.experts if expert.launcher else ())
            placed.update(expert.team.members or () if expert.team else ())
        return [id for id in self._file.experts if id not in placed]

    def _team(
        self, id: str, lead: Expert, members: list[str], team: format.TeamSection, place: Place
    ) -> Team:
        built = self._members(members, (*place, "members"))
        for option, grants in ("spawn", team.spawn), ("interact", team.interact):
            for holder, targets in grants.items():
                for member in holder, *targets:
                    self._known(member, members, (*place, option, holder), "member")
        with self._at(place):
            limits = team.max_concurrency, team.max_depth
            return Team(id, lead, built, team.spawn, team.interact, *limits)

    def _members(self, ids: Sequence[str], place: Place) -> list[Expert | Team]:
        return [self._member(id, (*place, index)) for index, id in enumerate(ids)]

    def _member(self, id: str, place: Place) -> Expert | Team:
        self._known(id, list(self._file.experts), place)
        if id in self._building:
            circle = " -> ".join([*self._building[self._building.index(id) :], id])
            message = f"An expert cannot contain itself ({circle}). Use a team's `spawn` for that."
            raise self._mistake(place, message)
        if id not in self._built:
            built: Expert | Team
            built = expert = self._expert(id)
            if team := self._file.experts[id].team:
                with self._inside(id):
                    built = self._team(
                        id, expert, team.members or [], team, ("experts", id, "team")
                    )
            self._built[id] = built
        return self._built[id]

    def _expert(self, id: str) -> Expert:
        section, place = self._file.experts[id], ("experts", id)
        tools: list[Any] = []
        for index, entry in enumerate(section.tools):
            with self._at((*place, "tools", index)):
                tools.append(self._tool(entry))
        if launcher := section.launcher:
            with self._inside(id):
                experts = self._members(launcher.experts, (*place, "launcher", "experts"))
            with self._at((*place, "launcher")):
                tools += Launcher(experts, launcher.max_concurrency, launcher.max_depth).tools
        with self._at(place):
            return Expert(
                id,
                model=section.model,
                description=section.description,
                instructions=section.instructions,
                tools=tools,
                model_settings=section.model_settings,
            )

    def _tool(self, entry: format.ToolEntry) -> object:
        match entry:
            case str():
                return self._used(format.UsedTool(use=entry))
            case format.UsedTool():
                return self._used(entry)
            case format.ExternalToolSection():
                return ExternalTool(entry.external, entry.description, entry.parameters)

    def _used(self, entry: format.UsedTool) -> object:
        if not is_reference(entry.use):
            raise InvalidInput(f"There is no tool `{entry.use}`. Name one as module:function.")
        found: Any = resolve(entry.use, self._source.folder)
        policy = entry.model_dump(exclude_unset=True, exclude={"use"})
        if isinstance(found, Tool):
            return Tool(found, **{key: getattr(found, key) for key in _POLICY} | policy)
        return Tool(found, **policy) if policy or callable(found) else found

    def _known(self, id: str, ids: Sequence[str], place: Place, kind: str = "expert") -> str:
        if id not in ids:
            raise self._mistake(place, f"There is no {kind} `{id}`. {suggest(id, ids)}")
        return id

    @contextmanager
    def _inside(self, id: str) -> Iterator[None]:
        self._building.append(id)
        yield
        self._building.pop()

    @contextmanager
    def _at(self, place: Place) -> Iterator[None]:
        """Gives a line to the errors of the definitions themselves."""
        try:
            yield
        except InvalidInput as error:
            raise self._mistake(place, str(error)) from error.__cause__
