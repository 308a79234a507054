"""`/v1/deployments`."""

import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Literal

from msgspec.structs import replace

from retinue.catalog.schedules import Plan, StoredDeployment
from retinue.core.errors import InvalidInput, NotFound, Refused
from retinue.definitions.timing import Timing
from retinue.protocols.managed.deployments.firing import session_of, start_manual
from retinue.protocols.managed.deployments.models import (
    Deployment,
    DeploymentChange,
    DeploymentDefinition,
    DeploymentRun,
    definition_in,
    is_paused,
    shown_deployment,
    shown_run,
)
from retinue.protocols.managed.sessions.resource_models import NewRepository
from retinue.protocols.managed.sessions.start import check_session
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.notices import announced
from retinue.server.paging import Created, Limit, Page, page_of
from retinue.server.wire import given, patched, recast
from retinue.service.commands import new_id
from retinue.service.deployments import DeploymentService
from retinue.service.writes import Conflict

router = keyed_router("/v1/deployments", "deployments")


@router.post("")
async def create_deployment(call: Caller, body: DeploymentDefinition) -> Deployment:
    service, id, now = DeploymentService(call.tenancy), new_id("depl", 24), time.time()
    plan, version = await _checked(call, body)
    async with AsyncExitStack() as undo:
        tokens = await _take_tokens(call, id, body, undo)
        new = StoredDeployment(
            id=id,
            created_at=now,
            updated_at=now,
            name=body.name,
            plan=plan,
            agent_version=version,
            definition=body.model_dump_json().encode(),
            tokens=tokens,
        )
        also = announced(call, "deployment.created", shown_deployment)
        stored = await service.records.add(service.restarted(new), also=also)
        undo.pop_all()
    call.server.host.nudge()
    return shown_deployment(stored)


@router.get("")
async def list_deployments(
    call: Caller,
    created: Created,
    agent_id: str | None = None,
    status: Literal["active", "paused"] | None = None,
    include_archived: bool = False,
    limit: Limit = 20,
    page: str | None = None,
) -> Page[Deployment]:
    if status and include_archived:
        raise InvalidInput("Give status or include_archived, but not both.")

    def wanted(each: StoredDeployment) -> bool:
        own = not agent_id or each.plan.expert_id == agent_id
        return own and status in (None, "paused" if is_paused(each) else "active")

    found = await DeploymentService(call.tenancy).records.matching(
        wanted,
        archived=include_archived,
        since=created.start,
        until=created.end,
        cursor=page or None,
        limit=limit,
    )
    return page_of(found, shown_deployment)


@router.get("/{deployment_id}")
async def get_deployment(call: Caller, deployment_id: str) -> Deployment:
    return shown_deployment(await DeploymentService(call.tenancy).records.get(deployment_id))


@router.post("/{deployment_id}")
async def update_deployment(call: Caller, deployment_id: str, body: DeploymentChange) -> Deployment:
    """It applies from the next run. With the same timing, the schedule keeps its place."""
    service = DeploymentService(call.tenancy)
    read = _unarchived(await service.records.get(deployment_id))
    before = definition_in(read)
    changes = given(body) | {"metadata": patched(before.metadata, body.metadata)}
    definition = recast(DeploymentDefinition, before, **changes)
    plan, version = await _checked(call, definition)
    async with AsyncExitStack() as undo:
        tokens = await _take_tokens(call, read.id, definition, undo)
        tokens = tokens if "resources" in changes else read.tokens
        encoded = definition.model_dump_json().encode()

        def edit(old: StoredDeployment) -> StoredDeployment:
            if (old.definition, old.tokens) != (read.definition, read.tokens):
                raise Conflict
            new = replace(old, name=definition.name, plan=plan, agent_version=version)
            new = replace(new, definition=encoded, tokens=tokens)
            return new if old.plan.timing == plan.timing else service.restarted(new)

        shown = await _change(call, deployment_id, edit, "updated")
        undo.pop_all()
    await _forget(call, [id for id in read.tokens if id not in tokens])
    return shown


@router.post("/{deployment_id}/pause")
async def pause_deployment(call: Caller, deployment_id: str) -> Deployment:
    """It can still be run by hand."""
    if is_paused(found := await DeploymentService(call.tenancy).records.get(deployment_id)):
        return shown_deployment(found)
    return await _change(
        call, deployment_id, lambda old: replace(old, paused=True, expires_at=None), "paused"
    )


@router.post("/{deployment_id}/unpause")
async def unpause_deployment(call: Caller, deployment_id: str) -> Deployment:
    """The instants that passed while it was paused do not fire."""
    service = DeploymentService(call.tenancy)
    if not (found := _unarchived(await service.records.get(deployment_id))).paused:
        return shown_deployment(found)

    def edit(old: StoredDeployment) -> StoredDeployment:
        return service.restarted(replace(old, paused=False, fault=None))

    return await _change(call, deployment_id, edit, "unpaused")


@router.post("/{deployment_id}/archive")
async def archive_deployment(call: Caller, deployment_id: str) -> Deployment:
    """It never runs again, and its repositories' tokens are erased. Its sessions go on."""

    def edit(old: StoredDeployment) -> StoredDeployment:
        return replace(old, archived_at=time.time(), expires_at=None)

    found = await DeploymentService(call.tenancy).records.get(deployment_id)
    shown = shown_deployment(found)
    if found.archived_at is None:
        shown = await _change(call, deployment_id, edit, "archived")
    await _forget(call, found.tokens)
    return shown


@router.post("/{deployment_id}/run")
async def run_deployment(call: Caller, deployment_id: str) -> DeploymentRun:
    """If no session can be made, the run says why."""
    found = _unarchived(await DeploymentService(call.tenancy).records.get(deployment_id))
    return shown_run(await start_manual(call, found))


async def _change(
    call: Call, id: str, edit: Callable[[StoredDeployment], StoredDeployment], what: str
) -> Deployment:
    records = DeploymentService(call.tenancy).records
    also = announced(call, f"deployment.{what}", shown_deployment)
    changed = await records.change(id, lambda x: edit(_unarchived(x)), also=also)
    call.server.host.nudge()
    return shown_deployment(changed)


def _unarchived(deployment: StoredDeployment) -> StoredDeployment:
    if deployment.archived_at is not None:
        raise Refused(f"The deployment {deployment.id} is archived.", code="archived")
    return deployment


async def _checked(call: Call, definition: DeploymentDefinition) -> tuple[Plan, int]:
    """Pins its agent's version too. What would stop its first run is refused now."""
    timing = definition.schedule.timing() if definition.schedule else Timing()
    agent = (await check_session(call, session_of(definition))).agent
    definition.agent.version = version = agent.version if agent else 1
    definition.description = definition.description or None
    return Plan(definition.agent.id, (), timing, overlap=True), version


async def _take_tokens(
    call: Call, id: str, definition: DeploymentDefinition, undo: AsyncExitStack
) -> tuple[str | None, ...]:
    """Moves them from the definition to credentials, whose ids it gives."""
    ids: list[str | None] = []
    undo.push_async_callback(_forget, call, ids)
    for resource in definition.resources:
        ids.append(None)
        if isinstance(resource, NewRepository) and (token := resource.authorization_token):
            secret, resource.authorization_token = token.get_secret_value(), None
            ids[-1] = (await call.catalog.credentials.add("repository", secret, parent=id)).id
    return tuple(ids)


async def _forget(call: Call, credentials: Sequence[str | None]) -> None:
    for id in filter(None, credentials):
        with suppress(NotFound):
            await call.catalog.credentials.delete(id)
