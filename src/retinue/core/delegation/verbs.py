"""A call to a delegation tool, with the new ids and the look-ups that deciding it needs."""

from typing import Literal

from msgspec import Struct

from retinue.core.facts import Thread
from retinue.core.status import Delivery

ContextStatus = Literal["running", "waiting", "queued", "idle", "resumable"]


class SpawnExpert(Struct, frozen=True):
    """`thread` is the new thread, as yet without its owners."""

    thread: Thread
    task: str
    run_id: str


class ContinueExpert(Struct, frozen=True):
    thread_id: str
    task: str
    run_id: str
    stored: Thread | None


class ListAgents(Struct, frozen=True):
    """`stored` holds the session's threads, oldest first, each with a summary of its last task."""

    stored: tuple[tuple[Thread, str], ...]
    expert_id: str | None = None
    status: ContextStatus | None = None
    cursor: str | None = None
    limit: int = 50


class WaitExperts(Struct, frozen=True):
    run_ids: tuple[str, ...]
    when: Literal["all", "any"]
    timeout: float


class SteerExpert(Struct, frozen=True):
    """`stored` is the thread of the run, if the index knows the run."""

    run_id: str
    instruction: str
    delivery: Delivery
    stored: Thread | None


class InterruptExpert(Struct, frozen=True):
    run_id: str
    reason: str | None
    stored: Thread | None


class HandOff(Struct, frozen=True):
    expert_id: str
    reason: str


class Consult(Struct, frozen=True):
    """`conversation` is the caller's, up to the reply that makes this call."""

    thread: Thread
    conversation: str
    run_id: str


Verb = (
    SpawnExpert
    | ContinueExpert
    | ListAgents
    | WaitExperts
    | SteerExpert
    | InterruptExpert
    | HandOff
    | Consult
)
