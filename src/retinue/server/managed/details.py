"""What a session has over HTTP and not in the library. One that the library made has no row."""

from collections.abc import Sequence
from typing import Self
from weakref import WeakValueDictionary

from retinue.catalog.catalog import Catalog
from retinue.definitions.team import Definition
from retinue.engine.live import LiveSession
from retinue.engine.staff import missing
from retinue.server.managed.agent_models import SessionAgent, members_of
from retinue.server.managed.translation import definition_of
from retinue.server.settings import Settings
from retinue.server.wire import Wire
from retinue.store.database import Database, Statement


class Details(Wire):
    """`agent` is set if it is a stored one. `metadata`, once set, stands for the binding's."""

    revision: int = 0
    title: str | None = None
    metadata: dict[str, str] | None = None
    environment_id: str = "default"
    allows_mcp: bool = True
    vault_ids: Sequence[str] = ()
    agent: SessionAgent | None = None
    archived_at: float | None = None

    @classmethod
    def decode(cls, body: bytes | None) -> Self:
        return cls.model_validate_json(body) if body else cls()

    @classmethod
    async def read(cls, db: Database, session_id: str) -> Self:
        rows = await db.read("SELECT body FROM session_details WHERE id = ?", session_id)
        return cls.decode(rows[0][0] if rows else None)

    def saving(self, session_id: str) -> Statement:
        """It conflicts if the row has changed since this was read."""
        revision = self.revision + 1
        body = self.model_copy(update={"revision": revision}).model_dump_json().encode()
        if revision == 1:
            sql = "INSERT INTO session_details (id, revision, body) VALUES (?, ?, ?)"
            return Statement(sql, (session_id, revision, body))
        sql = "UPDATE session_details SET revision = ?, body = ? WHERE id = ? AND revision = ?"
        return Statement(sql, (revision, body, session_id, self.revision), guard=True)


class Loader:
    """Gives the definition of a stored agent's session. Sessions that are alike share one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._in_use: WeakValueDictionary[str, Definition] = WeakValueDictionary()

    async def __call__(self, live: LiveSession) -> Definition:
        details = await Details.read(live.store.db, live.id)
        if details.agent is None and (source := live.binding.branched_from):
            details = await Details.read(live.store.db, source)  # The library made this branch.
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
