"""The session record: what a session is bound to, and who holds it."""

from typing import Any

from msgspec import Struct

from retinue.core.status import RestartPolicy


class Binding(Struct, frozen=True, omit_defaults=True):
    """Fixed when the session is created. `expert_id` is a team's id if it was given a team."""

    expert_id: str
    on_restart: RestartPolicy
    created_at: float
    metadata: dict[str, Any] = {}
    branched_from: str | None = None


class Hold(Struct, frozen=True):
    """Who may drive. Taking a session and letting it go each raise the epoch."""

    holder: str | None = None
    epoch: int = 0
