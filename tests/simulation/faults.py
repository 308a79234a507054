"""Faults put into the engine on purpose, each with the complaint that it should draw."""

from unittest.mock import patch

from msgspec.structs import replace

from retinue.core.delegation import continue_expert
from retinue.core.rules import joins, scheduling
from retinue.core.status import Status
from retinue.store.facts import Facts


def no_cycle_check():
    return patch.object(continue_expert, "_waits_for", lambda *_: None)


def slots_ignore_grandchildren():
    real = scheduling.next_to_start

    def next_to_start(turn):
        deep = (r for r in turn.active.values() if r.parent_id not in (None, turn.id))
        hidden = {r.id: replace(r, status=Status.JOINING) for r in deep if r.status == "running"}
        return real(replace(turn, active=turn.active | hidden))

    return patch.object(scheduling, "next_to_start", next_to_start)


def timeouts_run_while_awaiting():
    return patch.object(joins, "time_joins", lambda *_: None)


def a_resent_commit_is_not_recognised():
    async def commit_at(*_):
        return None

    return patch.object(Facts, "commit_at", commit_at)


FAULTS = {
    no_cycle_check: "would_deadlock|canContinue",
    slots_ignore_grandchildren: "limits hold",
    timeouts_run_while_awaiting: "waiting is free",
    a_resent_commit_is_not_recognised: "accepted twice|UNIQUE constraint",
}
