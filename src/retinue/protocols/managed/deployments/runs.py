"""`/v1/deployment_runs`. One that is still pending is not shown."""

from typing import Literal

from retinue.catalog.schedules import StoredDeploymentRun
from retinue.protocols.managed.deployments.models import DeploymentRun, shown_run
from retinue.server.auth import keyed_router
from retinue.server.context import Caller
from retinue.server.paging import Created, LongLimit, Page, page_of
from retinue.service.deployments import DeploymentService

router = keyed_router("/v1/deployment_runs", "deployments")


@router.get("")
async def list_deployment_runs(
    call: Caller,
    created: Created,
    deployment_id: str | None = None,
    has_error: bool | None = None,
    trigger_type: Literal["schedule", "manual"] | None = None,
    limit: LongLimit = 20,
    page: str | None = None,
) -> Page[DeploymentRun]:
    def wanted(run: StoredDeploymentRun) -> bool:
        return (
            run.outcome != "pending"
            and has_error in (None, run.error is not None)
            and trigger_type in (None, "manual" if run.manual else "schedule")
        )

    found = await DeploymentService(call.tenancy).runs.matching(
        wanted,
        parent=deployment_id or None,
        since=created.start,
        until=created.end,
        cursor=page or None,
        limit=limit,
    )
    return page_of(found, shown_run)


@router.get("/{deployment_run_id}")
async def get_deployment_run(call: Caller, deployment_run_id: str) -> DeploymentRun:
    return shown_run(await DeploymentService(call.tenancy).runs.get(deployment_run_id))
