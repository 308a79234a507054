"""One tenant's schedules: setting them, pausing them, and what a user is shown of them."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from retinue.catalog import schedules
from retinue.catalog.schedules import Plan, RunOutcome, StoredRun, StoredSchedule
from retinue.core.content import Content
from retinue.core.errors import NotFound
from retinue.core.facts import Failure
from retinue.core.serialisable import Serialisable
from retinue.service.tenancy import Tenancy, session_id_from
from retinue.service.timetable import Timetable
from retinue.store.database import Conflict
from retinue.store.ids import new_id


class Schedule(Struct, Serialisable, frozen=True):
    """Times are seconds since the Unix epoch. `next_at` is None if it is paused, or is over."""

    name: str
    expert_id: str
    prompt: Content
    cron: str | None
    timezone: str
    at: float | None
    session_id: str | None
    overlap: bool
    paused: bool
    next_at: float | None


class ScheduleRun(Struct, Serialisable, frozen=True):
    """One firing. If it `started`, its turn says what came of it; `error` says why it did not."""

    due_at: float
    outcome: RunOutcome
    session_id: str | None
    turn_id: str | None
    error: Failure | None


def schedule_of(stored: StoredSchedule) -> Schedule:
    plan = stored.plan
    return Schedule(
        name=stored.name,
        expert_id=plan.expert_id,
        prompt=plan.prompt,
        cron=plan.timing.cron,
        timezone=plan.timing.timezone,
        at=plan.timing.at,
        session_id=plan.session_id,
        overlap=plan.overlap,
        paused=stored.paused,
        next_at=stored.expires_at,
    )


def run_of(run: StoredRun) -> ScheduleRun:
    session_id = None if run.outcome == "pending" else run.session_id
    return ScheduleRun(run.due_at, run.outcome, session_id, run.turn_id, run.error)


class ScheduleService(Timetable[StoredSchedule, StoredRun]):
    def __init__(self, tenancy: Tenancy) -> None:
        super().__init__(tenancy, StoredSchedule, StoredRun)

    async def get(self, name: str) -> StoredSchedule:
        return await self.records.by_name(name)

    async def set(self, name: str, plan: Plan) -> StoredSchedule:
        """With the same timing it keeps its place, so an instant that a deploy missed fires."""

        def replaced(old: StoredSchedule) -> StoredSchedule:
            new = replace(old, plan=plan)
            return new if old.plan.timing == plan.timing else self.restarted(new)

        while True:
            with suppress(Conflict, NotFound):  # Another process has just added or deleted it.
                if old := await self.records.by_handle(name):
                    return old if old.plan == plan else await self._change(name, replaced)
                id, now = new_id("sched", 24), self._now()
                new = StoredSchedule(id=id, created_at=now, updated_at=now, name=name, plan=plan)
                return await self.records.add(self.restarted(new), handle=name)

    async def keep_only(self, origin: str, names: Collection[str]) -> None:
        cursor = None
        while True:
            page = await self.records.page(cursor=cursor, limit=1000)
            for each in page.items:
                if each.plan.origin == origin and each.name not in names:
                    with suppress(NotFound):
                        await self.records.delete(each.id)
            if (cursor := page.next) is None:
                return

    async def pause(self, name: str) -> StoredSchedule:
        return await self._change(name, lambda old: replace(old, paused=True, expires_at=None))

    async def resume(self, name: str) -> StoredSchedule:
        def resumed(old: StoredSchedule) -> StoredSchedule:
            return self.restarted(replace(old, paused=False)) if old.paused else old

        schedule = await self._change(name, resumed)
        self._wiring.scheduler.nudge()
        return schedule

    async def add_run(self, name: str) -> StoredRun:
        """Outside its timing, and whether or not it is paused or busy."""
        schedule = await self.get(name)
        run = self._pending(schedule, self._now(), new_id("now"))
        also = [self.runs.insertion(run), schedules.pruning(schedule)]
        last = schedule.last_run if await self._is_busy(schedule) else run.id

        def noted(old: StoredSchedule) -> StoredSchedule:
            return replace(old, last_run=last) if old.last_run == schedule.last_run else old

        await self.records.change(schedule.id, noted, also=also)
        return run

    async def _change(
        self, name: str, edit: Callable[[StoredSchedule], StoredSchedule]
    ) -> StoredSchedule:
        return await self.records.change((await self.get(name)).id, edit)

    def _own_fields(self, schedule: StoredSchedule) -> dict[str, Any]:
        return {"id": new_id("firing", 24), "session_id": session_id_from(schedule.plan.session_id)}
