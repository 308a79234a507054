"""The sessions of one agent, for a protocol whose client names the agent with each request."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from retinue.core.errors import BindingMismatch, SessionNotFound
from retinue.server.client_threads import session_id_of
from retinue.server.context import Call
from retinue.server.new_sessions import begin_unless_taken
from retinue.service.session import SessionService
from retinue.service.tenancy import session_id_from

REQUEST_ID = "retinue/request_id"
"""The key in `_meta` under which a client may name a prompt, to make it safe to repeat."""


@dataclass(frozen=True)
class AgentSessions:
    call: Call
    agent_id: str

    async def get(self, id: str) -> SessionService:
        session = await self.call.session(id)
        if (bound := session.binding.expert_id) != self.agent_id:
            raise BindingMismatch(
                f"Session {id} is with the agent {bound!r}, not {self.agent_id!r}. "
                "Send this to that agent, or begin a new session."
            )
        return session

    async def begin(self) -> SessionService:
        return await self._create(session_id_from(None), {})

    async def named(self, *name: str, metadata: Mapping[str, str] | None = None) -> SessionService:
        """The one that the client's own name for it stands for, begun if need be."""
        with suppress(SessionNotFound):
            return await self.get(self.id_for(*name))
        return await self._create(self.id_for(*name), metadata or {})

    def id_for(self, *name: str) -> str:
        return session_id_of(self.call.tenant, self.agent_id, *name)

    async def _create(self, id: str, metadata: Mapping[str, str]) -> SessionService:
        await begin_unless_taken(self.call, id, self.agent_id, metadata)
        return await self.get(id)
