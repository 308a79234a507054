"""The session record: what a session is bound to, and who holds it."""

from typing import Any

from msgspec import Struct

from retinue.core.state import State
from retinue.core.status import RestartPolicy

STORED = ""
"""The route of sessions whose definition is in the catalog. No expert has this id."""


class Binding(Struct, frozen=True, omit_defaults=True):
    """Fixed when the session is created. `expert_id` is a team's id if it was given a team."""

    expert_id: str
    on_restart: RestartPolicy
    created_at: float
    metadata: dict[str, Any] = {}
    branched_from: str | None = None
    stored: bool = False
    retention: float | None = None  # seconds of idleness after which it is deleted

    @property
    def route(self) -> str:
        """What a process must hold to drive the session."""
        return STORED if self.stored else self.expert_id

    def metadata_at(self, state: State) -> dict[str, Any]:
        """`metadata` is only how the session began."""
        return self.metadata if state.metadata is None else state.metadata


class Lease(Struct, frozen=True, gc=False):
    """Who may drive. Taking a session and letting it go each raise the epoch."""

    holder: str | None = None
    epoch: int = 0
