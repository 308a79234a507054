"""`app.schedules`."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from retinue.catalog.schedules import Plan, SessionOptions
from retinue.core.acceptance import PromptContent, accept_metadata, accept_name, accept_prompt
from retinue.core.budget import Budget
from retinue.core.errors import InvalidInput
from retinue.definitions.environments import Environment
from retinue.definitions.inputs import Input
from retinue.definitions.team import Definition
from retinue.definitions.timing import accept_timing
from retinue.service import firing
from retinue.service.listing import Page
from retinue.service.schedules import Schedule, ScheduleRun, ScheduleService, run_of, schedule_of
from retinue.service.tenancy import Tenancy, session_id_from


class Schedules:
    """Prompts that are sent at set times. A name that no schedule has raises `NotFound`."""

    def __init__(self, tenancy: Tenancy, origin: str | None = None) -> None:
        self._tenancy = tenancy
        self._origin = origin
        self._service = ScheduleService(tenancy)

    async def set(
        self,
        name: str,
        expert: Definition,
        prompt: PromptContent,
        *,
        cron: str | None = None,
        timezone: str | None = None,
        at: datetime | None = None,
        session_id: str | None = None,
        overlap: bool = False,
        environment: Environment | None = None,
        inputs: Sequence[Input] = (),
        metadata: Mapping[str, Any] | None = None,
        budget: Budget | None = None,
        retention: timedelta | None = None,
    ) -> Schedule:
        """Create or replace a schedule. It is safe to call on every start, and stays paused.

        From now on this app has the expert as if it were among its `experts`. Any app that has it
        there fires the schedule. The last five arguments are `create_session`'s.

        Args:
            cron: Minute, hour, day, month and weekday, in `timezone`, which is UTC by default.
            at: Instead, the time at which it fires once. If that has passed, it fires now.
            session_id: The session to prompt. By default, each firing has a new one.
            overlap: Whether to fire while its last turn is unfinished.
        """
        tenancy, wiring = self._tenancy, self._tenancy.wiring
        accept_name(name, "schedule's name")
        content = accept_prompt(prompt, wiring.options.limits)
        timing = accept_timing(cron, timezone, at)
        labels = accept_metadata(metadata, wiring.options.limits)
        team, id = await wiring.loader.load(expert), session_id_from(session_id)
        await tenancy.prepare(id, team, environment, inputs, labels, budget, (), retention)
        options = SessionOptions.of(environment, inputs, labels, budget, retention)
        if session_id is not None and options != SessionOptions():
            raise InvalidInput("With session_id no session is created. Drop the options for one.")
        plan = Plan(expert.id, content, timing, session_id, bool(overlap), options, self._origin)
        stored = await self._service.set(name, plan)
        wiring.engine.take_expert(team)
        wiring.scheduler.nudge()
        return schedule_of(stored)

    async def get(self, name: str) -> Schedule:
        """One schedule."""
        return schedule_of(await self._service.get(name))

    async def list(self, *, after: str | None = None, limit: int = 100) -> Page[Schedule]:
        """Newest first."""
        found = await self._service.records.page(cursor=after, limit=limit)
        return Page(map(schedule_of, found.items), found.next)

    async def pause(self, name: str) -> Schedule:
        """Stop it from firing. A turn that it has started goes on."""
        return schedule_of(await self._service.pause(name))

    async def resume(self, name: str) -> Schedule:
        """Go on from now. A cron line does not make up for the pause, and a one-off does."""
        return schedule_of(await self._service.resume(name))

    async def run_now(self, name: str) -> ScheduleRun:
        """Fire it once more, even if it is paused or its last turn is unfinished.

        If this app lacks the expert, the run is `pending` until an app that has it starts it.
        """
        run, schedule = await self._service.add_run(name), await self._service.get(name)
        return run_of(await firing.start(self._tenancy, schedule, run))

    async def list_runs(
        self, name: str, *, after: str | None = None, limit: int = 100
    ) -> Page[ScheduleRun]:
        """Its firings, newest first. The last 1,000 are kept."""
        schedule = await self._service.get(name)
        found = await self._service.runs.page(parent=schedule.id, cursor=after, limit=limit)
        return Page(map(run_of, found.items), found.next)

    async def delete(self, name: str) -> None:
        """Remove it and its list of runs. Their sessions stay."""
        await self._service.records.delete((await self._service.get(name)).id)
