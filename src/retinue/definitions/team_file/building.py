"""Turns a well-formed team file into the definitions that it declares."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

from retinue.core.acceptance import accept_name, accept_prompt
from retinue.core.budget import Budget, Price
from retinue.core.errors import DefinitionError
from retinue.core.limits import Limits
from retinue.definitions.expert import DeclaredTool, Expert
from retinue.definitions.mcp import MCPServer
from retinue.definitions.model_limit import ModelLimit, checked_limits
from retinue.definitions.suggestions import suggest
from retinue.definitions.team import Launcher, Team
from retinue.definitions.team_file.document import Place
from retinue.definitions.team_file.format.teams import TeamSection
from retinue.definitions.team_file.parts import Parts, Supplier
from retinue.definitions.team_file.reading import Source
from retinue.definitions.team_file.references import resolve
from retinue.definitions.team_spec import compile_team
from retinue.definitions.timing import accept_timing


class TeamBuilder:
    def __init__(self, source: Source, supplier: Supplier) -> None:
        self._parts = Parts(source, supplier)
        self._supplier = supplier
        self._source = source
        self._file = source.content
        self._mistake = source.document.mistake
        self._built: dict[str, Expert | Team] = {}
        self._building: list[str] = []

    async def root(self) -> Expert | Team:
        """The team or, if it would have no members, its one expert."""
        file, id = self._file, self._coordinator()
        if file.experts[id].team:
            message = "The coordinator's team is the file itself. Move these keys to the top."
            raise self._mistake(("experts", id, "team"), message)
        root: Expert | Team
        root = coordinator = await self._expert(id)
        if members := self._unplaced(id) if file.members is None else file.members:
            root = await self._team(file.id or id, coordinator, members, file, ())
            root = self._with_handoff(root)
        elif keys := file.model_fields_set & {"id", "handoff", *TeamSection.model_fields}:
            raise self._mistake(
                [min(keys)], f"`{min(keys)}` is for a team, and {id} has no members."
            )
        for other in file.experts:
            if other != id and other not in self._built:
                message = f"Nobody can delegate to {other}. Add it to `members` or to a launcher."
                raise self._mistake(("experts", other), message)
        with self._source.at("experts"):
            compile_team(root)
        return root

    async def session_options(self) -> dict[str, Any]:
        """The arguments to `create_session` that the file gives."""
        file, options = self._file, dict[str, Any]()
        if file.environment:
            with self._source.at("environment"):
                options["environment"] = await self._parts.environment(file.environment)
        if file.inputs:
            options["inputs"] = await self._parts.inputs(file.inputs)
        if file.budget:
            with self._source.at("budget"):
                options["budget"] = Budget(**file.budget.model_dump())
        if file.retention_days:
            options["retention"] = timedelta(days=file.retention_days)
        return options

    def model_limits(self) -> dict[str, ModelLimit]:
        limits = {}
        for name, section in self._file.model_limits.items():
            with self._source.at("model_limits", name):
                limits[name] = ModelLimit(**section.model_dump())
                checked_limits(limits)
        return limits

    def schedules(self, root: Expert | Team, options: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """By name, the other arguments to `schedules.set`. `options` are for a new session."""
        found = {}
        for name, section in self._file.schedules.items():
            with self._source.at("schedules", name):
                accept_name(name, "schedule's name")
                accept_prompt(section.prompt, Limits())
                accept_timing(section.cron, section.timezone, section.at)
                expert = resolve(section.flow, self._source.folder) if section.flow else root
                if not isinstance(expert, Expert | Team):
                    raise DefinitionError(f"{section.flow} is not a flow. Give it @flow.")
            given = section.model_dump(exclude={"flow"})
            found[name] = {"expert": expert, **given, **({} if section.session_id else options)}
        return found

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
            placed.update(filter(None, (expert.advisor, expert.grader)))
            placed.update(expert.launcher.experts if expert.launcher else ())
            placed.update(expert.team.members or () if expert.team else ())
        return [id for id in self._file.experts if id not in placed]

    async def _team(
        self, id: str, lead: Expert, members: list[str], team: TeamSection, place: Place
    ) -> Team:
        built = await self._members(members, (*place, "members"))
        for option, grants in ("spawn", team.spawn), ("interact", team.interact):
            for holder, targets in grants.items():
                for member in holder, *targets:
                    self._known(member, members, (*place, option, holder), "member")
        with self._source.at(*place):
            limits = team.max_concurrency, team.max_depth
            return Team(id, lead, built, team.spawn, team.interact, *limits)

    def _with_handoff(self, team: Team) -> Team:
        """Only the file's own team has any: no other talks to the user."""
        ids = [each.id for each in (team.coordinator, *team.members)]
        for source, targets in self._file.handoff.items():
            self._known(source, ids, ("handoff", source), "team member")
            for index, target in enumerate(targets):
                self._known(target, ids, ("handoff", source, index), "team member")
        with self._source.at("handoff"):
            return replace(team, handoff=self._file.handoff)

    async def _members(self, ids: Sequence[str], place: Place) -> list[Expert | Team]:
        return [await self._member(id, (*place, index)) for index, id in enumerate(ids)]

    async def _member(self, id: str, place: Place) -> Expert | Team:
        self._known(id, list(self._file.experts), place)
        if id in self._building:
            circle = " -> ".join([*self._building[self._building.index(id) :], id])
            message = f"An expert cannot contain itself ({circle}). Use a team's `spawn` for that."
            raise self._mistake(place, message)
        if id not in self._built:
            built: Expert | Team
            built = expert = await self._expert(id)
            if team := self._file.experts[id].team:
                with self._inside(id):
                    built = await self._team(
                        id, expert, team.members or [], team, ("experts", id, "team")
                    )
            self._built[id] = built
        return self._built[id]

    async def _expert(self, id: str) -> Expert:
        section, place = self._file.experts[id], ("experts", id)
        named: dict[str, DeclaredTool] = {}
        for index, entry in enumerate(section.tools):
            with self._source.at(*place, "tools", index):
                for tool in await self._parts.declared(entry):
                    name = f"mcp__{tool.name}__*" if isinstance(tool, MCPServer) else tool.name
                    if name in named:
                        raise DefinitionError(f"{id} already has {name} among its tools.")
                    named[name] = tool
        tools = list(named.values())
        if section.output_schema is not None:
            with self._source.at(*place, "output_schema"):
                self._supplier.check_schema(section.output_schema, "`output_schema`")
        if launcher := section.launcher:
            with self._inside(id):
                experts = await self._members(launcher.experts, (*place, "launcher", "experts"))
            with self._source.at(*place, "launcher"):
                tools += Launcher(experts, launcher.max_concurrency, launcher.max_depth).tools
        if section.grader and id != (lead := self._coordinator()):
            message = f"Only the coordinator's answers are graded. Move `grader` to {lead}."
            raise self._mistake((*place, "grader"), message)
        with self._inside(id):
            advisor = await self._single(section.advisor, (*place, "advisor"))
            grader = await self._single(section.grader, (*place, "grader"))
        inputs = await self._parts.inputs(section.inputs, *place)
        skills = await self._parts.skills(section.skills, *place)
        hooks = self._parts.hooks(section.hooks, *place)
        with self._source.at(*place, "runtime"):
            runtime = self._parts.runtime(section.runtime) if section.runtime else None
        with self._source.at(*place):
            return Expert(
                id,
                model=section.model,
                description=section.description,
                instructions=section.instructions,
                tools=tools,
                model_settings=section.model_settings,
                inputs=inputs,
                skills=skills,
                output_schema=section.output_schema,
                context_window=section.context_window,
                price=Price(**section.price.model_dump()) if section.price else None,
                runtime=runtime,
                hooks=hooks,
                fallback=section.fallback,
                advisor=advisor,
                grader=grader,
            )

    async def _single(self, id: str | None, place: Place) -> Expert | None:
        built = None if id is None else await self._member(id, place)
        if isinstance(built, Team):
            raise self._mistake(place, f"{id} has a team. Name an expert that has none.")
        return built

    def _known(self, id: str, ids: Sequence[str], place: Place, kind: str = "expert") -> str:
        if id not in ids:
            raise self._mistake(place, f"There is no {kind} `{id}`. {suggest(id, ids)}")
        return id

    @contextmanager
    def _inside(self, id: str) -> Iterator[None]:
        self._building.append(id)
        yield
        self._building.pop()
