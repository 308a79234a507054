"""The definition that a stored agent's session runs on."""

from weakref import WeakValueDictionary

from retinue.catalog.catalog import Catalog
from retinue.definitions.team import Definition
from retinue.engine.experts.registry import missing
from retinue.engine.live import LiveSession
from retinue.server.agents.models import SessionAgent, members_of
from retinue.server.agents.translation import definition_of
from retinue.server.details import Details
from retinue.server.settings import Settings
from retinue.store import details as stored


class Loader:
    """Gives the definition of a stored agent's session. Sessions that are alike share one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._in_use: WeakValueDictionary[str, Definition] = WeakValueDictionary()

    async def __call__(self, live: LiveSession) -> Definition:
        details = Details.decode(await stored.read(live.store.db, live.id))
        if details.agent is None and (source := live.binding.branched_from):
            # The library made this branch.
            details = Details.decode(await stored.read(live.store.db, source))
        if details.agent is None:
            raise missing(live.binding.expert_id)
        vaults = Catalog(live.store, live.tenant).vaults
        found = await vaults.credentials_for(details.vault_ids, mcp_urls(details.agent))
        key = f"{details.agent.model_dump_json()}{sorted(found.items())}"
        if (definition := self._in_use.get(key)) is None:
            definition = self._in_use[key] = definition_of(details.agent, self._settings, found)
        return definition


def mcp_urls(agent: SessionAgent) -> list[str]:
    return [mcp.url for each in (agent, *members_of(agent.multiagent)) for mcp in each.mcp_servers]
