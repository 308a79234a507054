"""Deployments: schedules whose sessions a server makes, of a stored agent."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from retinue.catalog import schedules
from retinue.catalog.schedules import StoredDeployment, StoredDeploymentRun
from retinue.service.firing import run_jobs
from retinue.service.session import Writes
from retinue.service.tenancy import Tenancy
from retinue.service.timetable import Timetable
from retinue.service.wiring import Wiring
from retinue.store.ids import new_id

Start = Callable[[str, StoredDeploymentRun], Awaitable[None]]
"""Settles a tenant's pending run. Several processes may try at once."""


class DeploymentService(Timetable[StoredDeployment, StoredDeploymentRun]):
    def __init__(self, tenancy: Tenancy) -> None:
        super().__init__(tenancy, StoredDeployment, StoredDeploymentRun)

    def manual_run(self, deployment: StoredDeployment) -> StoredDeploymentRun:
        """It is stored only once it is settled."""
        return replace(self._pending(deployment, self._now(), "now"), manual=True)

    async def write(self, writes: Writes) -> None:
        await self._wiring.store.db.write(writes)

    def _own_fields(self, schedule: StoredDeployment) -> dict[str, Any]:
        agent = {"agent_id": schedule.plan.expert_id, "agent_version": schedule.agent_version}
        return {"id": new_id("drun", 24), **agent}


async def fire(wiring: Wiring, start: Start) -> float | None:
    """Returns when a deployment is next due."""
    if wiring.engine.draining:
        return None
    db, now = wiring.store.db, wiring.options.clock.now()
    first = await schedules.earliest(db, StoredDeployment, StoredDeploymentRun)
    if first is None or first > now:
        return first
    await run_jobs(
        [
            partial(DeploymentService(Tenancy(wiring, tenant)).claim, deployment)
            for tenant, deployment in await schedules.due(db, StoredDeployment, now)
        ]
    )
    pending = await schedules.due(db, StoredDeploymentRun, now)
    await run_jobs([partial(start, tenant, run) for tenant, run in pending])
    return await schedules.next_instant(db, StoredDeployment, now)
