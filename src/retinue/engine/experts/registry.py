"""What a process brings to the sessions that it drives."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any
from weakref import WeakValueDictionary

from retinue.core.step import Workplace
from retinue.definitions.expert import Expert, declared_tools
from retinue.definitions.team import Definition
from retinue.definitions.tools import Tool
from retinue.engine.experts.loaded import LoadedTeam, missing
from retinue.engine.hooks.chain import HookChain
from retinue.engine.live import LiveSession
from retinue.tools.bound import RunContext

log = logging.getLogger(__name__)

RECENT_TEAMS = 8

TeamSource = Callable[[LiveSession], Awaitable[LoadedTeam]]

Admission = Callable[[RunContext, Expert[Any]], Awaitable[None]]
"""Asked whenever a run starts or resumes. It raises `Refused` to fail the run."""


class ExpertRegistry:
    def __init__(
        self,
        deps: Any,
        hooks: HookChain,
        workplace: Callable[[RunContext], Awaitable[Workplace]],
        load: Callable[[Definition], Awaitable[LoadedTeam]],
    ) -> None:
        self.deps = deps
        self.hooks = hooks  # the app's own
        self.workplace = workplace
        self.admissions: list[Admission] = []
        self.by_route: dict[str, TeamSource] = {}  # It drives every session on these routes,
        self._by_session: dict[str, LoadedTeam | Definition] = {}  # and each of these,
        # and each of these for as long as the program keeps its definition.
        self._retired: WeakValueDictionary[str, Definition] = WeakValueDictionary()
        self._load = load
        self._recent: deque[LoadedTeam] = deque(maxlen=RECENT_TEAMS)  # to spare rebuilding them
        self._everywhere: dict[str, LoadedTeam] = {}  # by route
        # By session and run, the definition whose tools that run's calls were offered.
        self._replaced: dict[str, dict[str, LoadedTeam | Definition | None]] = {}
        self._namesakes: WeakValueDictionary[str, LoadedTeam] = WeakValueDictionary()
        self._warned_of: set[str] = set()

    @property
    def has_own_sessions(self) -> bool:
        return bool(self._by_session or self._retired)

    def serves(self, session_id: str, route: str) -> bool:
        return route in self.by_route or self._own(session_id) is not None

    def team_on(self, route: str) -> LoadedTeam | None:
        return self._everywhere.get(route)

    def assign_route(self, team: LoadedTeam) -> None:
        async def source(session: LiveSession) -> LoadedTeam:
            return team

        self._compare(team)
        self.by_route[team.definition.id] = source
        self._everywhere[team.definition.id] = team

    def assign(self, session: LiveSession, team: LoadedTeam) -> None:
        """It applies from each run's next step. Calls keep the tools that they were offered."""
        self._compare(team)
        if self.serves(session.id, session.binding.route):
            for run in session.state.active():
                self._replaced.setdefault(session.id, {}).setdefault(run.id, self._own(session.id))
        self._retired.pop(session.id, None)
        if team is self._everywhere.get(session.binding.route):
            self._by_session.pop(session.id, None)
        else:
            self._by_session[session.id] = team

    def retire(self, session_id: str) -> None:
        """Stop keeping a definition alive for a session that is not expected to be used again."""
        if isinstance(team := self._by_session.get(session_id), LoadedTeam):
            del self._by_session[session_id]
            self._retired[session_id] = self._keep_recent(team).definition

    def retain(self, session_id: str) -> None:
        """A session is being used, so its definition must stay even if it was retired."""
        if (definition := self._retired.pop(session_id, None)) is not None:
            self._by_session[session_id] = definition

    def end_turns(self, session_id: str) -> None:
        self._replaced.pop(session_id, None)

    def forget(self, session_id: str) -> None:
        for known in (self._by_session, self._retired, self._replaced):
            known.pop(session_id, None)

    async def team_of(self, session: LiveSession, run_id: str, *, for_call: bool) -> LoadedTeam:
        """The latest for a step. For a call, the one that the call's step had."""
        own, replaced = self._own(session.id), self._replaced.get(session.id, {})
        if for_call:
            own = replaced.get(run_id, own)
        else:
            replaced.pop(run_id, None)
        if isinstance(own, LoadedTeam):
            return own
        if own is not None:
            return self._keep_recent(await self._load(own))
        if source := self.by_route.get(session.binding.route):
            return await source(session)
        raise missing(session.binding.expert_id)

    async def input_hooks(self, session: LiveSession) -> HookChain:
        """Those of the definition that this process has for a session, or else just the app's."""
        own = self._own(session.id) or self._everywhere.get(session.binding.route)
        if own is None:
            return self.hooks
        return (own if isinstance(own, LoadedTeam) else await self._load(own)).input_hooks

    def _own(self, session_id: str) -> LoadedTeam | Definition | None:
        return self._by_session.get(session_id) or self._retired.get(session_id)

    def _keep_recent(self, team: LoadedTeam) -> LoadedTeam:
        if team not in self._recent:
            self._recent.append(team)
        return team

    def _compare(self, team: LoadedTeam) -> None:
        id = team.definition.id
        other = self._namesakes.setdefault(id, team)
        if other.definition is team.definition or id in self._warned_of:
            return
        if _substance(other) != _substance(team):
            self._warned_of.add(id)
            log.warning(
                "Two different definitions have the id %r. Sessions are bound by id, so after a "
                "restart either may drive the other's. If both are meant to stay, rename one.",
                id,
            )


def _substance(team: LoadedTeam) -> list[object]:
    """The same for definitions that one piece of code builds again and again."""
    return [
        (ready.expert.id, ready.definition.digest, _code_of_tools(ready.expert))
        for ready in (team.root, *team.members.values())
    ]


def _code_of_tools(expert: Expert[Any]) -> list[object]:
    functions = (tool.function for tool in declared_tools(expert) if isinstance(tool, Tool))
    return [getattr(function, "__code__", type(function)) for function in functions]
