"""The session behind a conversation whose id a front end chose."""

import json
from contextlib import suppress
from hashlib import sha256
from typing import ClassVar

from retinue.core.commands import Command, Interrupt
from retinue.core.errors import BindingMismatch, InvalidInput, SessionNotFound
from retinue.core.facts import Brief, RunEnded
from retinue.definitions.team import Definition
from retinue.server.agent_lookup import chosen_agent
from retinue.server.agents.models import AgentOverrides, SessionAgent
from retinue.server.agents.translation import definition_of
from retinue.server.context import Call
from retinue.server.new_sessions import begin_unless_taken
from retinue.server.wire import Wire
from retinue.service.session import SessionService
from retinue.tools.bound import ToolError
from retinue.tools.external import TicketedTool

_NO_BRIEF = Brief()


def session_id_of(tenant: str, *name: str) -> str:
    """Sessions are found again by this, so it never changes."""
    return f"sesn_{sha256(json.dumps([tenant, *name]).encode()).hexdigest()[:32]}"


class Stopped(Wire):
    """The turns that the request ended. If none was under way, there are none."""

    turn_ids: list[str]


class ClientThread:
    """An id may also be that of a session which began some other way."""

    id_field: ClassVar[str]  # what the protocol calls the id
    metadata_key: ClassVar[str]
    session_prefix: ClassVar[str] = ""  # how an id must begin to be taken for a session's

    def __init__(self, call: Call, agent_id: str, id: str) -> None:
        self._call = call
        self._agent = AgentOverrides(type="agent", id=agent_id)
        self._id = id
        self.session_id = session_id_of(call.tenant, id)

    async def find(self, brief: Brief = _NO_BRIEF) -> SessionService | None:
        """Its session, if it has begun. Either way, the agent can take the brief."""
        call, agent_id = self._call, self._agent.id
        if (session := await self._existing()) is None:
            await self._check_names(await chosen_agent(call, self._agent), brief)
            return None
        self._check_agent(session)
        stored = (await call.details(session)).agent
        if agent := stored or call.server.declared.find(agent_id):
            await self._check_names(agent, brief)
        return session

    async def begin(self) -> SessionService:
        metadata = {self.metadata_key: self._id}
        await begin_unless_taken(self._call, self.session_id, self._agent.id, metadata)
        try:
            session = await self._call.session(self.session_id)
        except SessionNotFound:
            message = f"The session of thread {self._id!r} was deleted. Use a new {self.id_field}."
            raise SessionNotFound(message) from None
        self._check_agent(session)
        return session

    async def _existing(self) -> SessionService | None:
        as_given = [self._id] if self._id.startswith(self.session_prefix) else []
        for id in self.session_id, *as_given:
            with suppress(SessionNotFound):
                session = await self._call.session(id)
                self.session_id = id
                return session
        return None

    def _check_agent(self, session: SessionService) -> None:
        if (bound := session.binding.expert_id) != self._agent.id:
            raise BindingMismatch(
                f"Thread {self._id!r} is with the agent {bound!r}, not {self._agent.id!r}. "
                f"Use a new {self.id_field}."
            )

    async def _check_names(self, agent: SessionAgent | Definition, brief: Brief) -> None:
        """A client may name an external tool of the agent's, which it thereby offers to run."""
        if not brief.tools:
            return
        if isinstance(agent, SessionAgent):
            agent = definition_of(agent, self._call.server.settings, {})
        toolbox = (await self._call.tenancy.wiring.loader.load(agent)).root.toolbox
        for tool in brief.tools:
            with suppress(ToolError):
                if not isinstance(toolbox.get(tool.name), TicketedTool):
                    message = f"tools: the agent has its own tool named {tool.name}. Rename yours."
                    raise InvalidInput(message)


async def stop(session: SessionService, turn_id: str | None) -> Stopped:
    """Ends one turn, or else all. A stop that names its turn cannot come late and end the next."""

    async def interrupts() -> list[Command]:
        return [Interrupt(id) for id in reversed(session.state.turns) if turn_id in (None, id)]

    ends = (fact for fact in await session.submit(interrupts) if isinstance(fact, RunEnded))
    return Stopped(turn_ids=[end.run_id for end in ends if end.run_id == end.turn_id])
