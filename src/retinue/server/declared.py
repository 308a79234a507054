"""What the operator's file declares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from retinue.definitions.expert import Expert
from retinue.definitions.model_limit import ModelLimit
from retinue.definitions.team import Team


@dataclass(frozen=True)
class Declared:
    """`session_options` are arguments to `create_session`. Only a team file has `schedules`."""

    experts: Sequence[Expert | Team] = ()
    session_options: Mapping[str, Any] = field(default_factory=dict)
    model_limits: Mapping[str, ModelLimit] = field(default_factory=dict)
    schedules: Mapping[str, Mapping[str, Any]] | None = None

    def find(self, id: str) -> Expert | Team | None:
        return next((expert for expert in self.experts if expert.id == id), None)
