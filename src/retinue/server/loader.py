"""The definition that a stored agent's session runs on."""

import dataclasses
from weakref import WeakValueDictionary

from retinue.definitions.expert import Expert
from retinue.definitions.team import Definition
from retinue.server.agents.models import SessionAgent, members_of
from retinue.server.agents.translation import definition_of
from retinue.server.details import Details
from retinue.server.past_sessions import session_reader
from retinue.server.settings import Settings
from retinue.service.directory import Directory
from retinue.service.reading import SessionReader
from retinue.service.tenancy import Tenancy


class Loader:
    """Gives the definition of a stored agent's session. Sessions that are alike share one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._in_use: WeakValueDictionary[str, Definition] = WeakValueDictionary()

    async def __call__(self, tenancy: Tenancy, session: SessionReader) -> Definition | None:
        directory = Directory(tenancy)
        details = Details.decode(await directory.details(session.id))
        if details.agent is None and (source := session.binding.branched_from):
            details = Details.decode(await directory.details(source))  # The library branched it.
        if details.agent is None:
            return None
        vaults = tenancy.inputs.catalog.vaults
        found = await vaults.credentials_for(details.vault_ids, mcp_urls(details.agent))
        key = f"{details.agent.model_dump_json()}{sorted(found.items())}{details.self_hosted}"
        if (definition := self._in_use.get(key)) is None:
            definition = self._in_use[key] = definition_of(
                details.agent, self._settings, found, self_hosted=details.self_hosted
            )
        if details.past_session_ids and isinstance(definition, Expert):
            reader = session_reader(tenancy, details.past_session_ids)
            return dataclasses.replace(definition, tools=[*definition.tools, reader])
        return definition


def mcp_urls(agent: SessionAgent) -> list[str]:
    return [mcp.url for each in (agent, *members_of(agent.multiagent)) for mcp in each.mcp_servers]
