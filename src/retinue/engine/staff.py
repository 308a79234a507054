"""What a process brings to the sessions that it drives."""

from collections.abc import Awaitable, Callable
from typing import Any

from retinue.core.errors import Refused
from retinue.core.step import Workplace
from retinue.definitions.expert import Expert
from retinue.engine.lineup import Lineup
from retinue.engine.live import LiveSession
from retinue.tools.offer import Site

LineupSource = Callable[[LiveSession], Awaitable[Lineup]]

Admission = Callable[[Site, Expert[Any]], Awaitable[None]]
"""Asked whenever a run starts or resumes. It raises `Refused` to fail the run."""


class Staff:
    def __init__(self, deps: Any, workplace: Callable[[Site], Awaitable[Workplace]]) -> None:
        self.deps = deps
        self.workplace = workplace
        self.by_route: dict[str, LineupSource] = {}  # It drives every session on these routes,
        self.by_session: dict[str, Lineup] = {}  # and each of these.
        self.admissions: list[Admission] = []

    def serves(self, session_id: str, route: str) -> bool:
        return session_id in self.by_session or route in self.by_route

    async def lineup_of(self, session: LiveSession) -> Lineup:
        if lineup := self.by_session.get(session.id):
            return lineup
        if source := self.by_route.get(session.binding.route):
            return await source(session)
        raise missing(session.binding.expert_id)


def missing(expert_id: str) -> Refused:
    return Refused(f"The expert {expert_id} is no longer defined.", code="expert_missing")
