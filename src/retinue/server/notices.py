"""The types of the Managed Agents API's webhook events, and announcing a change to a resource."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from retinue.catalog.records import Record
from retinue.core.errors import InvalidInput
from retinue.definitions.suggestions import suggest
from retinue.server.context import Call
from retinue.service.session import Writes

R = TypeVar("R", bound=Record)

_HAPPENINGS = {
    "session": "created updated archived deleted status_run_started status_idled "
    "status_rescheduled status_terminated requires_action budget_reached thread_created "
    "thread_idled thread_terminated outcome_evaluation_ended",
    "agent": "created updated archived",
    "environment": "created updated archived deleted",
    "deployment": "created updated paused unpaused archived",
    "deployment_run": "started succeeded failed",
    "memory_store": "created archived deleted",
    "vault": "created archived deleted",
    "vault_credential": "created archived deleted",
}
TYPES = [f"{subject}.{what}" for subject, each in _HAPPENINGS.items() for what in each.split()]

SYNONYMS = {
    "session.created": "session.pending",
    "session.status_run_started": "session.running",
    "session.status_idled": "session.idled",
}
"""These are sent only to a webhook that names them, so that no other hears anything twice."""


def accept_types(given: Sequence[str] | None) -> Sequence[str]:
    known = [*TYPES, *SYNONYMS.values()]
    for type in given or ():
        if type not in known:
            raise InvalidInput(f"types: {type!r:.80} is never sent. {suggest(type, known)}")
    return given or TYPES


def announcing(call: Call, type: str, record: Record) -> Writes:
    subject = type.partition(".")[0]
    vault = {"vault_id": record.parent} if subject == "vault_credential" else {}
    return [call.catalog.listeners.announcing(type, **{f"{subject}_id": record.id}, **vault)]


def announced(
    call: Call, type: str, show: Callable[[R], object] | None = None
) -> Callable[[R], Writes]:
    """As `call.also(show)`, and the change is owed to webhooks. Archiving again is no change."""
    began = call.catalog.scope.now()

    def writes(record: R) -> Writes:
        receipt = call.also(show)(record) if show else []
        repeats = type.endswith(".archived") and (record.archived_at or 0) < began
        return receipt if repeats else [*receipt, *announcing(call, type, record)]

    return writes
