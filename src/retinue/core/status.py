"""The states of a run, and the one table of moves between them."""

from enum import StrEnum
from typing import Literal, Self


class Status(StrEnum):
    """Where a run or a turn stands. It compares equal to its name."""

    QUEUED = "queued"  # not begun
    RUNNING = "running"  # calling its model or its tools, or parked until it can
    JOINING = "joining"  # waiting for its children
    AWAITING = "awaiting"  # holding a ticket, or paused at the budget
    READY = "ready"  # woken, and waiting for a driver or a slot
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    INTERRUPTED = "interrupted"  # stopped while active
    CANCELLED = "cancelled"  # stopped while queued

    @property
    def ended(self) -> bool:
        return self not in MOVES

    def __repr__(self) -> str:
        return repr(self.value)


S = Status
# Only an open step makes calls while it is joining or ready, and so may begin another wait.
# Only a run that has joined its grader succeeds with no further step.
MOVES = {
    S.QUEUED: {S.RUNNING, S.CANCELLED},
    S.RUNNING: {S.JOINING, S.AWAITING, S.READY, S.SUCCEEDED, S.FAILED, S.INTERRUPTED},
    S.JOINING: {S.READY, S.AWAITING, S.SUCCEEDED, S.FAILED, S.INTERRUPTED},
    S.AWAITING: {S.READY, S.JOINING, S.FAILED, S.INTERRUPTED},
    S.READY: {S.RUNNING, S.JOINING, S.AWAITING, S.FAILED, S.INTERRUPTED},
}

SessionPhase = Literal["idle", "running", "awaiting", "closed"]
RestartPolicy = Literal["interrupt", "continue"]
Delivery = Literal["next_boundary", "after_current"]
OnBusy = Literal["queue", "interrupt", "steer", "refuse"]
HookPoint = Literal["on_input", "before_model", "after_model", "before_tool", "after_tool"]


class SessionStatus(str):
    """`idle`, `running`, `awaiting` or `closed`.

    `waiting_for` says what a running session needs before it can go on, such as a process to drive
    it or a model that is down. `waiting_until` is the time of its next attempt, if it has one.
    """

    waiting_for: str | None
    waiting_until: float | None

    def __new__(
        cls, name: str, waiting_for: str | None = None, waiting_until: float | None = None
    ) -> Self:
        status = super().__new__(cls, name)
        status.waiting_for, status.waiting_until = waiting_for, waiting_until
        return status
