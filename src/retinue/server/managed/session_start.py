"""Starting a session: all is checked first, and what was stored is undone if the rest fails."""

from contextlib import AsyncExitStack
from dataclasses import replace
from functools import reduce

from retinue.app.edge import Opening, commit, create_session, inputs_of, prepare_session
from retinue.catalog.environments import StoredEnvironment
from retinue.core.apply import apply
from retinue.core.errors import InvalidInput
from retinue.core.facts import Fact
from retinue.core.manifest import Manifest, Unconfined
from retinue.definitions.environments import Sandbox
from retinue.definitions.inputs import Input
from retinue.definitions.team import Definition
from retinue.server.context import Call
from retinue.server.errors import ApiError
from retinue.server.managed.agent_models import SessionAgent
from retinue.server.managed.agents import chosen_agent
from retinue.server.managed.details import Details, mcp_urls
from retinue.server.managed.environments import DEFAULT, check_network, find_environment
from retinue.server.managed.resource_models import NewRepository, NewResource, input_of
from retinue.server.managed.sending import commands_for, read_intents
from retinue.server.managed.session_models import NewSession, Session, Snapshot
from retinue.server.managed.spending import budget_of
from retinue.server.managed.translation import definition_of
from retinue.store.database import Statement
from retinue.store.ids import new_id


async def start_session(call: Call, body: NewSession, id: str | None = None) -> Session:
    """The receipt goes with the last commit. A crash before that leaves only an empty session."""
    agent = await chosen_agent(call, body.agent)
    environment = await _usable_environment(call, body.environment_id)
    await call.catalog.vaults.check(body.vault_ids)
    prompts = await read_intents(call, body.initial_events)
    details = Details(
        title=body.title,
        environment_id=environment.id,
        allows_mcp=environment.mcp,
        vault_ids=body.vault_ids,
        agent=agent if isinstance(agent, SessionAgent) else None,
    )
    check_details(details)
    id = id or new_id("sesn", 24)
    async with AsyncExitStack() as undo:
        undo.push_async_callback(inputs_of(call.app).forget_tokens, id)
        inputs = [await _input(call, id, resource) for resource in body.resources]
        opening = await _prepare(call, id, agent, environment, inputs, body)
        if inputs:
            check_confined(opening.manifest)
        binding = opening.binding
        snapshot = Snapshot(binding, opening.state, details, opening.manifest, binding.created_at)
        shown = [snapshot.show(call.server)]
        receipt = [] if prompts else call.receipt(shown[0])
        live = await create_session(call.app, opening, [details.saving(id), *receipt])
        if prompts:
            undo.push_async_callback(call.app.delete_session, id)

            def statements(facts: list[Fact]) -> list[Statement]:
                state = reduce(apply, facts, live.state)
                shown.append(replace(snapshot, state=state).show(call.server))
                return call.receipt(shown[-1])

            commands = list(commands_for(opening.state, prompts))
            await commit(live, lambda _: commands, statements)
        undo.pop_all()
    return shown[-1]


def check_details(details: Details) -> None:
    if details.agent is None and details.vault_ids:
        raise InvalidInput("vault_ids: an agent from the server's file has its own credentials.")
    if details.agent and mcp_urls(details.agent) and not details.allows_mcp:
        raise InvalidInput(
            f"The agent has MCP servers, but the environment {details.environment_id} does not "
            "allow them. Set its networking.allow_mcp_servers."
        )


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


async def _prepare(
    call: Call,
    id: str,
    agent: SessionAgent | Definition,
    environment: StoredEnvironment,
    inputs: list[Input],
    body: NewSession,
) -> Opening:
    """The file's environment, inputs and budget go with the file's experts, and with no others."""
    stored, own = isinstance(agent, SessionAgent), call.server.declared.session_options
    if isinstance(agent, SessionAgent):
        agent, own = definition_of(agent, call.server.settings, {}), {}
    budget, sandbox = own.get("budget"), Sandbox(network=environment.network)
    return await prepare_session(
        call.app,
        agent,
        id,
        stored=stored,
        environment=own.get("environment") if environment is DEFAULT else sandbox,
        inputs=[*own.get("inputs", ()), *inputs],
        metadata=body.metadata,
        budget=budget_of(body.budget, budget) if body.budget else budget,
    )
