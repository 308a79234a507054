"""Starting a session: all is checked first, and what was stored is undone if the rest fails."""

from contextlib import AsyncExitStack
from dataclasses import replace
from functools import reduce

from retinue.catalog.environments import StoredEnvironment
from retinue.core.apply import apply
from retinue.core.errors import InvalidInput
from retinue.core.facts import Fact
from retinue.core.manifest import Manifest, Unconfined
from retinue.definitions.inputs import Input
from retinue.protocols.managed.environments import check_network, find_environment
from retinue.protocols.managed.events.decode import commands_for, read_intents
from retinue.protocols.managed.sessions.models import NewSession, Session, Snapshot
from retinue.protocols.managed.sessions.resource_models import NewRepository, NewResource, input_of
from retinue.protocols.managed.spending import budget_of
from retinue.server.agent_lookup import chosen_agent
from retinue.server.context import Call
from retinue.server.errors import ApiError
from retinue.server.new_sessions import declared_budget, details_for, prepare_session
from retinue.service.commands import new_id
from retinue.service.session import Writes


async def start_session(call: Call, body: NewSession) -> Session:
    """The receipt goes with the last commit. A crash before that leaves only an empty session."""
    agent = await chosen_agent(call, body.agent)
    environment = await _usable_environment(call, body.environment_id)
    await call.catalog.vaults.check(body.vault_ids)
    prompts = await read_intents(call, body.initial_events)
    details = details_for(agent, environment, body.vault_ids)
    own_budget = declared_budget(call, agent)
    id = new_id("sesn", 24)
    async with AsyncExitStack() as undo:
        undo.push_async_callback(call.tenancy.inputs.forget_tokens, id)
        inputs = [await _input(call, id, resource) for resource in body.resources]
        opening = await prepare_session(
            call,
            id,
            agent,
            body.metadata,
            title=body.title,
            environment=environment,
            inputs=inputs,
            budget=budget_of(body.budget, own_budget) if body.budget else None,
        )
        if inputs:
            check_confined(opening.manifest)
        binding = opening.binding
        snapshot = Snapshot(binding, opening.state, details, opening.manifest, binding.created_at)
        shown = [snapshot.show(call.server)]
        receipt = [] if prompts else call.receipt(shown[0], id)
        live = await call.tenancy.begin(opening, None, [details.saving(id), *receipt])
        if prompts:
            undo.push_async_callback(call.tenancy.delete, id)

            def statements(facts: list[Fact]) -> Writes:
                state = reduce(apply, facts, live.state)
                shown.append(replace(snapshot, state=state).show(call.server))
                return call.receipt(shown[-1], id)

            commands = list(commands_for(opening.state, prompts))
            await call.tenancy.service(live).submit(commands, statements)
        undo.pop_all()
    return shown[-1]


def check_confined(manifest: Manifest) -> None:
    if isinstance(manifest.environment, Unconfined):
        message = "This session works in a folder of the host, where a client may mount nothing."
        raise ApiError(403, f"{message} Give the session an environment of your own.")


async def _usable_environment(call: Call, id: str) -> StoredEnvironment:
    environment = await find_environment(call, id)
    if environment.archived_at is not None:
        raise InvalidInput(f"The environment {id} is archived. Use another.", code="archived")
    check_network(call, environment.network)
    return environment


async def _input(call: Call, session_id: str, resource: NewResource) -> Input:
    if not isinstance(resource, NewRepository) or resource.authorization_token is None:
        return input_of(resource)
    token = resource.authorization_token.get_secret_value()
    credential = await call.catalog.credentials.add("repository", token, parent=session_id)
    return input_of(resource, credential.id)
