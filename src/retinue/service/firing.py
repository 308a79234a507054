"""Firing schedules, in any process that has their experts. Every step is safe to repeat."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial

from msgspec.structs import replace

from retinue.catalog import schedules
from retinue.catalog.schedules import StoredRun, StoredSchedule
from retinue.core.errors import (
    AppClosed,
    BindingMismatch,
    NotFound,
    RetinueError,
    SessionExists,
    StorageError,
    is_damage,
)
from retinue.core.facts import Failure
from retinue.dispatch.sweeping import sweep
from retinue.engine.experts.loaded import LoadedTeam
from retinue.service import commands
from retinue.service.schedules import ScheduleService
from retinue.service.tenancy import Tenancy
from retinue.service.wiring import Wiring

log = logging.getLogger(__name__)

AT_ONCE = 20

Job = Callable[[], Awaitable[None]]


async def fire_due(wiring: Wiring) -> float | None:
    """Returns when a schedule is next due."""
    if not wiring.engine.registry.by_route or wiring.engine.draining:
        return None
    db, now = wiring.store.db, wiring.options.clock.now()
    if (first := await schedules.earliest(db, StoredSchedule, StoredRun)) is None or first > now:
        return first
    for find in _starts, _claims, _starts:  # A run that a crash left counts as unfinished.
        await run_jobs(await find(wiring, now))
    return await schedules.next_instant(db, StoredSchedule, now)


async def run_jobs(jobs: Sequence[Job]) -> None:
    for first in range(0, len(jobs), AT_ONCE):
        await sweep((job() for job in jobs[first : first + AT_ONCE]), "fire a schedule")


async def next_firing(wiring: Wiring) -> float | None:
    """It is now, if this process has one to fire."""
    now = wiring.options.clock.now()
    if await _claims(wiring, now) or await _starts(wiring, now):
        return now
    return await schedules.next_instant(wiring.store.db, StoredSchedule, now)


async def start(tenancy: Tenancy, schedule: StoredSchedule, run: StoredRun) -> StoredRun:
    """Give a pending run its turn, unless that is for a process that has the expert."""
    if (team := _team_of(tenancy.wiring, schedule)) is None:
        return run
    try:
        ended = replace(run, outcome="started", turn_id=await _turn(tenancy, team, schedule, run))
    except RetinueError as error:
        if isinstance(error, AppClosed | StorageError) and not is_damage(error):
            raise
        log.warning("The schedule %r could not fire: %s", schedule.name, error)
        why = Failure(error.code, str(error))
        ended = replace(run, outcome="failed", session_id=None, error=why)

    def settled(old: StoredRun) -> StoredRun:
        return old if old.outcome == "started" else replace(ended, expires_at=None)

    with suppress(NotFound):  # The schedule has been deleted.
        return await ScheduleService(tenancy).runs.change(run.id, settled)
    return ended


async def _claims(wiring: Wiring, now: float) -> Sequence[Job]:
    return [
        partial(ScheduleService(Tenancy(wiring, tenant)).claim, schedule)
        for tenant, schedule in await schedules.due(wiring.store.db, StoredSchedule, now)
        if _team_of(wiring, schedule)
    ]


async def _starts(wiring: Wiring, now: float) -> Sequence[Job]:
    async def job(tenancy: Tenancy, schedule: StoredSchedule, run: StoredRun) -> None:
        await start(tenancy, schedule, run)

    jobs = []
    for tenant, run in await schedules.due(wiring.store.db, StoredRun, now):
        tenancy = Tenancy(wiring, tenant)
        schedule = await ScheduleService(tenancy).records.find(run.parent)
        if schedule and _team_of(wiring, schedule):
            jobs.append(partial(job, tenancy, schedule, run))
    return jobs


def _team_of(wiring: Wiring, schedule: StoredSchedule) -> LoadedTeam | None:
    return wiring.engine.registry.team_on(schedule.plan.expert_id) if wiring.options.drive else None


async def _turn(
    tenancy: Tenancy, team: LoadedTeam, schedule: StoredSchedule, run: StoredRun
) -> str:
    assert run.session_id is not None
    plan, store = schedule.plan, tenancy.wiring.store
    if plan.session_id is None and not await store.sessions.is_taken(run.session_id):
        with suppress(SessionExists):
            await _create(tenancy, team, schedule, run.session_id)
    session = await tenancy.session(run.session_id)
    if earlier := await store.index.request(session.id, run.request_id):
        return earlier.turn_id  # The schedule may have another prompt by now.
    if (bound := session.binding.expert_id) != plan.expert_id:
        raise BindingMismatch(f"Session {session.id} is bound to {bound}, not {plan.expert_id}.")
    prompt = commands.prompt(plan.prompt, run.request_id)
    try:
        return (await session.prompt(prompt, may_repeat=True)).id
    except RetinueError:  # Another process may have had better luck meanwhile.
        if earlier := await store.index.request(session.id, run.request_id):
            return earlier.turn_id
        raise


async def _create(tenancy: Tenancy, team: LoadedTeam, schedule: StoredSchedule, id: str) -> None:
    options = schedule.plan.options
    opening = await tenancy.prepare(
        id,
        team,
        options.environment.build() if options.environment else None,
        [input.build() for input in options.inputs],
        {"schedule": schedule.name, **options.metadata},
        options.budget,
        retention=timedelta(seconds=options.retention) if options.retention else None,
    )
    await tenancy.begin(opening, team)
