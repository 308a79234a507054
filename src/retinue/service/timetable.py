"""Turning an instant into a run, for schedules and deployments alike."""

from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from retinue.catalog import schedules
from retinue.catalog.records import RecordStore
from retinue.catalog.schedules import StoredRun, StoredSchedule
from retinue.core.facts import Failure
from retinue.service.tenancy import Tenancy
from retinue.store.database import Conflict

S = TypeVar("S", bound=StoredSchedule)
R = TypeVar("R", bound=StoredRun)


class Timetable(ABC, Generic[S, R]):
    def __init__(self, tenancy: Tenancy, schedule: type[S], run: type[R]) -> None:
        scope = tenancy.inputs.catalog.scope
        self.records = RecordStore(scope, schedule)
        self.runs = RecordStore(scope, run)
        self._run_type = run
        self._wiring = tenancy.wiring
        self._now = scope.now

    async def claim(self, old: S) -> None:
        """Move a due schedule on and store its run, in one write that only one process wins."""
        assert old.expires_at is not None
        now, timing = self._now(), old.plan.timing
        instant = timing.latest(old.expires_at, now)
        run = self._pending(old, instant, datetime.fromtimestamp(instant, UTC).isoformat())
        new = replace(old, revision=old.revision + 1, fired=instant, expires_at=timing.after(now))
        if old.plan.overlap or not await self._is_busy(old):
            new = replace(new, last_run=run.id)
        else:
            why = Failure("overlap", "Its last turn was unfinished.")
            run = replace(run, outcome="skipped", expires_at=None, session_id=None, error=why)
        writes = [await self.records.swap(old, new), self.runs.insertion(run)]
        with suppress(Conflict):
            await self._wiring.store.db.write([*writes, schedules.pruning(new)])

    def restarted(self, schedule: S) -> S:
        """Due at its first instant from now on."""
        first = schedule.plan.timing.first(self._now())
        over = schedule.paused or first == schedule.fired
        return replace(schedule, expires_at=None if over else first)

    @abstractmethod
    def _own_fields(self, schedule: S) -> dict[str, Any]:
        """A new run's id, and what else only its kind has."""

    def _pending(self, schedule: S, due_at: float, occasion: str) -> R:
        now = self._now()
        return self._run_type(
            parent=schedule.id,
            created_at=now,
            updated_at=now,
            expires_at=0.0,
            due_at=due_at,
            request_id=f"{schedule.id}@{occasion}",
            outcome="pending",
            **self._own_fields(schedule),
        )

    async def _is_busy(self, schedule: S) -> bool:
        if schedule.last_run is None:
            return False
        run = await self.runs.find(schedule.last_run)
        if run is None or run.outcome not in ("pending", "started"):
            return False
        index, turn_id = self._wiring.store.index, run.turn_id
        if run.session_id and not turn_id:  # Its prompt may have landed all the same.
            accepted = await index.request(run.session_id, run.request_id)
            turn_id = accepted.turn_id if accepted else None
        if run.session_id and turn_id:
            turn = await index.run(run.session_id, turn_id)
            return turn is not None and turn.ended is None
        return run.outcome == "pending"
