"""Saying that a process has no room for more sessions, and what is taking it up."""

import logging
from collections import Counter
from collections.abc import Collection
from math import inf

from retinue.core.content import ToolCall
from retinue.core.state import State, runs_here
from retinue.engine.clock import Clock

log = logging.getLogger(__name__)

WARNING_INTERVAL = 60.0


def calls_under_way(state: State) -> list[ToolCall]:
    return [held.call for run in state.active() for held in run.calls.values() if runs_here(held)]


class Crowding:
    def __init__(self, clock: Clock, limit: int) -> None:
        self.awaited = f"room in this process, which drives {limit} sessions at once"
        self._clock = clock
        self._limit = limit
        self._warned_at = -inf

    @property
    def warning_is_due(self) -> bool:
        return self._clock.now() >= self._warned_at + WARNING_INTERVAL

    def warn(self, driven: Collection[State]) -> None:
        self._warned_at = self._clock.now()
        tools = Counter(call.name for state in driven for call in calls_under_way(state))
        log.warning(
            "Sessions are waiting for room: this process drives %d at once "
            "(Limits.driven_sessions, or --concurrency). Tool calls under way: %s.",
            self._limit,
            ", ".join(f"{count} of {name}" for name, count in tools.most_common(3)) or "none",
        )
