"""Settling a deployment's run: its session is stored with it, or else why it has none."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace
from pydantic import SecretStr

from retinue.catalog.keys import Key
from retinue.catalog.records import Record
from retinue.catalog.schedules import StoredDeployment, StoredDeploymentRun
from retinue.core.errors import NotFound, RetinueError, SessionExists
from retinue.core.facts import Failure
from retinue.protocols.managed.deployments.models import (
    DeploymentDefinition,
    definition_in,
    shown_run,
)
from retinue.protocols.managed.environments import find_environment
from retinue.protocols.managed.sessions.models import NewSession, Session, SessionSetup
from retinue.protocols.managed.sessions.resource_models import NewFile, NewMemory, NewRepository
from retinue.protocols.managed.sessions.start import start_session
from retinue.server.agents.models import AgentDefinition, AgentOverrides
from retinue.server.agents.translation import skill_of
from retinue.server.context import Call, Server
from retinue.server.errors import ApiError, translate
from retinue.server.notices import announcing
from retinue.service.deployments import DeploymentService
from retinue.service.session import Writes
from retinue.service.writes import Conflict

log = logging.getLogger(__name__)

_REJECTED = "session_creation_rejected_error"
_BY_CODE = {
    "self_hosted_resources_unsupported": "self_hosted_resources_unsupported_error",
    "mcp_not_allowed": "mcp_egress_blocked_error",
}

Storing = Callable[[StoredDeploymentRun], Writes]


def session_of(definition: DeploymentDefinition) -> NewSession:
    agent = AgentOverrides(**dict(definition.agent))
    setup = {name: getattr(definition, name) for name in SessionSetup.model_fields}
    return NewSession.model_construct(
        **setup, agent=agent, title=definition.name, initial_events=definition.initial_events
    )


async def start_manual(call: Call, deployment: StoredDeployment) -> StoredDeploymentRun:
    service = DeploymentService(call.tenancy)

    def storing(run: StoredDeploymentRun) -> Writes:
        return [service.runs.insertion(run), *call.receipt(shown_run(run))]

    return await _settle(call, deployment, service.manual_run(deployment), storing)


async def start_scheduled(server: Server, tenant: str, pending: StoredDeploymentRun) -> None:
    """An error that every later run would meet too pauses the deployment."""
    call = Call(server, Key(pending.parent, tenant))
    service = DeploymentService(call.tenancy)
    deployment = await service.records.get(pending.parent)

    def storing(run: StoredDeploymentRun) -> Writes:
        return [service.runs.replacement(pending, replace(run, revision=pending.revision + 1))]

    with suppress(Conflict, SessionExists):  # Another server has settled it.
        if (error := (await _settle(call, deployment, pending, storing)).error) is None:
            return
        log.warning("The deployment %s could not start a session: %s", deployment.id, error.message)
        if error.code != _REJECTED:
            pause = partial(replace, paused=True, expires_at=None, fault=error)
            also = announcing(call, "deployment.paused", deployment)
            await service.records.change(deployment.id, pause, also=also)


async def _settle(
    call: Call, deployment: StoredDeployment, pending: StoredDeploymentRun, storing: Storing
) -> StoredDeploymentRun:
    version, agent_id = deployment.agent_version, deployment.plan.expert_id
    run = replace(pending, expires_at=None, agent_id=agent_id, agent_version=version)

    def writes(settled: StoredDeploymentRun, how: str) -> Writes:
        told = (announcing(call, f"deployment_run.{what}", settled) for what in ("started", how))
        return [*storing(settled), *(write for each in told for write in each)]

    def started(session: Session) -> StoredDeploymentRun:
        return replace(run, outcome="started", session_id=session.id)

    try:
        body = await _with_tokens(call, deployment)
        return started(
            await start_session(
                call, body, lambda x: writes(started(x), "succeeded"), deployment.id
            )
        )
    except (RetinueError, ApiError) as error:
        if isinstance(error, SessionExists) or (refusal := translate(error)).status_code >= 500:
            raise
        code = _BY_CODE.get(refusal.details.get("code", "")) or await _lacking(call, deployment)
        failed = replace(run, outcome="failed", error=Failure(code, refusal.detail))
    await DeploymentService(call.tenancy).write(writes(failed, "failed"))
    return failed


async def _with_tokens(call: Call, deployment: StoredDeployment) -> NewSession:
    body = session_of(definition_in(deployment))
    for resource, id in zip(body.resources, deployment.tokens, strict=True):
        if id and isinstance(resource, NewRepository):
            resource.authorization_token = SecretStr(await call.catalog.credentials.secret(id))
    return body


async def _lacking(call: Call, deployment: StoredDeployment) -> str:
    """The API's name for the first thing that the deployment needs, and that has gone."""
    for look_up, missing, archived in _needs(call, definition_in(deployment)):
        try:
            if (await look_up()).archived_at is not None:
                return f"{archived}_error"
        except NotFound:
            return f"{missing}_error"
    with suppress(NotFound):
        agent = await call.catalog.experts.get(deployment.plan.expert_id, deployment.agent_version)
        for skill in AgentDefinition.model_validate_json(agent.definition).skills:
            try:
                if skill.type == "custom":
                    await call.catalog.skills.version(skill.skill_id, skill_of(skill).version)
            except NotFound:
                return "skill_not_found_error"
    return _REJECTED


def _needs(
    call: Call, definition: DeploymentDefinition
) -> Iterator[tuple[Callable[[], Awaitable[Record]], str, str]]:
    """How to look each up, and the errors for its being missing and its being archived."""
    catalog, id = call.catalog, definition.agent.id
    if not call.server.declared.find(id):
        yield partial(catalog.experts.get, id), "agent_archived", "agent_archived"
    environment = partial(find_environment, call, definition.environment_id)
    yield environment, "environment_not_found", "environment_archived"
    for id in definition.vault_ids:
        yield partial(catalog.vaults.records.get, id), "vault_not_found", "vault_archived"
    for resource in definition.resources:
        if isinstance(resource, NewFile):
            yield partial(catalog.files.get, resource.file_id), "file_not_found", "file_not_found"
        elif isinstance(resource, NewMemory):
            store = partial(catalog.memories.records.get, resource.memory_store_id)
            yield store, "session_resource_not_found", "memory_store_archived"
