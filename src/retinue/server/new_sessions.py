"""What every protocol does to start a session on a server."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from msgspec.structs import replace

from retinue.catalog.environments import StoredEnvironment
from retinue.core.budget import Budget, capped
from retinue.core.commands import Command
from retinue.core.errors import InvalidInput, SessionExists
from retinue.core.facts import SessionUpdated
from retinue.core.hosts import is_listed
from retinue.core.state import State
from retinue.definitions.environments import Secret
from retinue.definitions.inputs import Input
from retinue.definitions.team import Definition
from retinue.server.agent_lookup import chosen_agent
from retinue.server.agents.models import AgentOverrides, SessionAgent
from retinue.server.agents.translation import definition_of
from retinue.server.context import Call
from retinue.server.details import Details
from retinue.server.loader import mcp_urls
from retinue.server.sandboxes import sandbox_of
from retinue.server.supplies import Supplies
from retinue.service.opening import Opening

DEFAULT_ENVIRONMENT = StoredEnvironment(
    id="default",
    name="default",
    description="A sandbox without network or, for an expert of the server's file, the file's own.",
    created_at=0,
    updated_at=0,
)


def details_for(
    agent: SessionAgent | Definition,
    environment: StoredEnvironment = DEFAULT_ENVIRONMENT,
    vault_ids: Sequence[str] = (),
) -> Details:
    details = Details(
        environment_id=environment.id,
        allows_mcp=environment.mcp,
        allowed_hosts=environment.allowed_hosts,
        vault_ids=vault_ids,
        agent=agent if isinstance(agent, SessionAgent) else None,
        self_hosted=environment.self_hosted,
    )
    check_details(details)
    return details


def check_details(details: Details) -> None:
    if details.agent is None and details.vault_ids:
        raise InvalidInput("vault_ids: an agent from the server's file has its own credentials.")
    if details.agent is None and details.self_hosted:
        raise InvalidInput(
            "An agent from the server's file runs its tools here. Use another environment."
        )
    urls = mcp_urls(details.agent) if details.agent and not details.allows_mcp else []
    if not all(is_listed(urlsplit(url).hostname or "", details.allowed_hosts) for url in urls):
        raise InvalidInput(
            f"The agent has MCP servers, but the environment {details.environment_id} does not "
            "allow them. Set its networking.allow_mcp_servers.",
            code="mcp_not_allowed",
        )


def declared_budget(call: Call, agent: SessionAgent | Definition) -> Budget | None:
    own = call.server.declared.session_options
    return None if isinstance(agent, SessionAgent) else own.get("budget")


def check_max_budget(call: Call, budget: Budget | None) -> None:
    if budget != (most := capped(budget, call.tenancy.max_budget)):
        assert most is not None
        raise InvalidInput(
            f"budget: a session on this server needs a cap of at most ${most.usd:,.2f}.",
            code="budget_too_high",
        )


async def prepare_session(
    call: Call,
    id: str,
    agent: SessionAgent | Definition,
    metadata: Mapping[str, str],
    *,
    title: str | None = None,
    environment: StoredEnvironment = DEFAULT_ENVIRONMENT,
    inputs: Sequence[Input] = (),
    secrets: Sequence[Secret] = (),
    budget: Budget | None = None,
    commands: Callable[[State], Iterable[Command]] = lambda state: (),
) -> Opening:
    """What the file says of new sessions goes with the file's experts, and with no others."""
    stored, own = isinstance(agent, SessionAgent), call.server.declared.session_options
    if budget is not None:
        check_max_budget(call, budget)
    budget = budget or declared_budget(call, agent)
    sandbox = await sandbox_of(environment, secrets, call.server.settings.package_hosts)
    if isinstance(agent, SessionAgent):
        agent, own = definition_of(agent, call.server.settings, {}), {}
    supplies = Supplies(call, of_file=not stored)
    opening = await call.tenancy.prepare(
        id,
        await call.tenancy.wiring.loader.load(agent),
        await supplies.environment(own.get("environment"))
        if environment is DEFAULT_ENVIRONMENT
        else sandbox,
        [*[await supplies.adopt(each) for each in own.get("inputs", ())], *inputs],
        metadata,
        budget,
        retention=own.get("retention"),
        commands=commands,
        adopt=supplies.adopt,
    )
    binding, facts, state = replace(opening.binding, stored=stored), opening.facts, opening.state
    if title is not None:
        facts = [*facts, SessionUpdated(title, binding.metadata)]
        state = replace(state, head=state.head + 1, title=title, metadata=binding.metadata)
    return dataclasses.replace(opening, binding=binding, facts=facts, state=state)


async def begin_unless_taken(
    call: Call, id: str, agent_id: str, metadata: Mapping[str, str]
) -> None:
    """For an id that derives from a client's own name for the session."""
    agent = await chosen_agent(call, AgentOverrides(type="agent", id=agent_id))
    opening = await prepare_session(call, id, agent, metadata)
    with suppress(SessionExists):  # Another request was first, or it has been deleted.
        await call.tenancy.begin(opening, None, [details_for(agent).saving(id)])
