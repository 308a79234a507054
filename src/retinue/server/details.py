"""What a session has over HTTP and not in the library. One that the library made has no row."""

from collections.abc import Sequence
from typing import Any, Self

from retinue.core.binding import Binding
from retinue.core.facts import Ticket
from retinue.core.state import State
from retinue.server.agents.models import SessionAgent
from retinue.server.agents.worker_tools import worker_tools
from retinue.server.wire import Wire
from retinue.service.writes import Write, saving_details


class Details(Wire):
    """`agent` is set if it is a stored one.

    `title` and `metadata` are from format 4, whose log lacked them. They stand until the session's
    next update moves them there.
    """

    revision: int = 0
    title: str | None = None
    metadata: dict[str, str] | None = None
    environment_id: str = "default"
    allows_mcp: bool = True
    allowed_hosts: Sequence[str] = ()
    vault_ids: Sequence[str] = ()
    agent: SessionAgent | None = None
    past_session_ids: Sequence[str] = ()  # that a dream may read
    archived_at: float | None = None
    self_hosted: bool = False
    deployment_id: str | None = None

    @classmethod
    def decode(cls, body: bytes | None) -> Self:
        return cls.model_validate_json(body) if body else cls()

    def title_at(self, state: State) -> str | None:
        return self.title if state.title is None else state.title

    def metadata_at(self, binding: Binding, state: State) -> dict[str, Any]:
        return binding.metadata_at(state) if self.metadata is None else self.metadata

    def agent_name(self, binding: Binding) -> str:
        return self.agent.name if self.agent else binding.expert_id

    @property
    def worker_tools(self) -> frozenset[str]:
        """The built-in tools whose calls are for a worker to answer."""
        return worker_tools(self.agent) if self.agent and self.self_hosted else frozenset()

    def is_for_a_worker(self, ticket: Ticket) -> bool:
        return ticket.kind == "result" and ticket.tool in self.worker_tools

    def saving(self, session_id: str) -> Write:
        """It conflicts if the row has changed since this was read."""
        revision = self.revision + 1
        body = self.model_copy(update={"revision": revision}).model_dump_json().encode()
        return saving_details(session_id, revision, body)
