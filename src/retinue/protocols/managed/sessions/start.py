"""Starting a session: all is checked first, and then stored in one commit with its first events."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

from retinue.catalog.environments import StoredEnvironment
from retinue.catalog.mounted_files import MountedFiles
from retinue.core.errors import InvalidInput
from retinue.core.manifest import Manifest, Unconfined
from retinue.definitions.inputs import Input
from retinue.protocols.managed.environments import check_network, find_environment
from retinue.protocols.managed.events.decode import commands_for, read_intents
from retinue.protocols.managed.sessions.models import NewSession, Session, Snapshot
from retinue.protocols.managed.sessions.resource_models import (
    NewFile,
    NewMemory,
    NewRepository,
    NewResource,
    input_of,
)
from retinue.protocols.managed.spending import budget_of
from retinue.server.agent_lookup import chosen_agent
from retinue.server.context import Call
from retinue.server.details import Details
from retinue.server.errors import ApiError
from retinue.server.new_sessions import declared_budget, details_for, prepare_session
from retinue.server.worker_access import queue_of
from retinue.service.commands import new_id
from retinue.service.opening import Opening
from retinue.service.session import Writes


@dataclass(frozen=True)
class _Checked:
    opening: Opening
    details: Details


async def start_session(
    call: Call,
    body: NewSession,
    also: Callable[[Session], Writes],
    deployment_id: str | None = None,
) -> Session:
    id = new_id("sesn", 24)
    async with AsyncExitStack() as undo:
        undo.push_async_callback(call.tenancy.inputs.forget_tokens, id)
        inputs = [await _input(call, id, resource) for resource in body.resources]
        checked = await _checked(call, id, body, inputs)
        details = checked.details.model_copy(update={"deployment_id": deployment_id})
        opening, binding = checked.opening, checked.opening.binding
        snapshot = Snapshot(binding, opening.state, details, opening.manifest, binding.created_at)
        shown = snapshot.show(call.server)
        writes = [details.saving(id), *also(shown)]
        for resource in body.resources:
            if isinstance(resource, NewFile):
                writes += MountedFiles(call.catalog).mounting(resource.file_id, id)
        if details.self_hosted:
            writes.append(queue_of(call, details.environment_id).insertion(id, opening.state.head))
        await call.tenancy.begin(opening, None, writes)
        undo.pop_all()
    return shown


async def check_session(call: Call, body: NewSession) -> Details:
    """Raises what starting it would."""
    inputs = [input_of(each) for each in body.resources]
    return (await _checked(call, new_id("sesn", 24), body, inputs)).details


def check_confined(manifest: Manifest) -> None:
    if isinstance(manifest.environment, Unconfined):
        message = "This session works in a folder of the host, where a client may mount nothing."
        raise ApiError(403, f"{message} Give the session an environment of your own.")


def check_mountable(details: Details, resource: NewResource) -> None:
    if details.self_hosted and not isinstance(resource, NewMemory):
        raise InvalidInput(
            f"A self_hosted environment cannot mount a {resource.type}. Put it on the worker.",
            code="self_hosted_resources_unsupported",
        )


async def _checked(call: Call, id: str, body: NewSession, inputs: list[Input]) -> _Checked:
    agent = await chosen_agent(call, body.agent)
    environment = await _usable_environment(call, body.environment_id)
    await call.catalog.vaults.check(body.vault_ids)
    prompts = await read_intents(call, body.initial_events)
    details = details_for(agent, environment, body.vault_ids)
    own_budget = declared_budget(call, agent)
    for resource in body.resources:
        check_mountable(details, resource)
    opening = await prepare_session(
        call,
        id,
        agent,
        body.metadata,
        title=body.title,
        environment=environment,
        inputs=inputs,
        secrets=await call.catalog.vaults.variables(body.vault_ids),
        budget=budget_of(body.budget, own_budget) if body.budget else None,
        commands=lambda state: commands_for(state, prompts),
    )
    if body.async_tools and body.async_tools.type == "enabled":
        opening = opening.with_async_tools()
    if inputs:
        check_confined(opening.manifest)
    return _Checked(opening, details)


async def _usable_environment(call: Call, id: str) -> StoredEnvironment:
    environment = await find_environment(call, id)
    if environment.archived_at is not None:
        raise InvalidInput(f"The environment {id} is archived. Use another.", code="archived")
    check_network(call, environment)
    return environment


async def _input(call: Call, session_id: str, resource: NewResource) -> Input:
    if not isinstance(resource, NewRepository) or resource.authorization_token is None:
        return input_of(resource)
    token = resource.authorization_token.get_secret_value()
    credential = await call.catalog.credentials.add("repository", token, parent=session_id)
    return input_of(resource, credential.id)
