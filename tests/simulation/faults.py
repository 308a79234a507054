"""Faults put into the engine on purpose, each with the complaint that it should draw."""

from unittest.mock import patch

from msgspec.structs import replace

from retinue import Flow
from retinue.catalog.records import RecordStore
from retinue.core.delegation import deadlocks
from retinue.core.rules import flows, joins, recovery, scheduling
from retinue.core.state import Approved, Sleeping
from retinue.core.status import Status
from retinue.engine.flows.execution import Execution
from retinue.engine.flows.journal import Journal
from retinue.service import firing
from retinue.service.schedules import ScheduleService
from retinue.store.facts import Facts
from retinue.store.ids import new_id
from retinue.store.sessions import touch
from tests.simulation.audit import SESSION


def no_cycle_check():
    return patch.object(deadlocks, "_waits_for", lambda *_: None)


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


def every_step_is_run_again_after_a_crash():
    real = recovery._go_on

    def go_on(d, run):
        real(d, replace(run, calls={}) if run.flow else run)

    return patch.object(recovery, "_go_on", go_on)


def a_replay_reads_the_latest_result_first():
    real = Journal.finish

    def finish(journal, entry, *rest):
        real(journal, entry, *rest)
        entry.order = entry.order and -entry.order

    return patch.object(Journal, "finish", finish)


def the_losers_of_first_go_on():
    return patch.object(Execution, "to_stop", lambda _: ())


def a_finished_operation_is_forgotten():
    real = Journal.finish

    def finish(journal, entry, result, at):
        real(journal, entry, replace(result, outcome="cancelled"), at)

    return patch.object(Journal, "finish", finish)


def gather_reverses_its_results():
    real = Flow.gather

    async def gather(*arguments, **options):
        return (await real(*arguments, **options))[::-1]

    return patch.object(Flow, "gather", gather)


def a_sleep_ends_early():
    real = flows.close_finished

    def close_finished(d, run):
        sleeps = (held for held in run.calls.values() if isinstance(held, Sleeping))
        early = {held.call.id: replace(held, until=held.until - 30) for held in sleeps}
        real(d, replace(run, calls=run.calls | early))

    return patch.object(flows, "close_finished", close_finished)


def approved_steps_need_no_room():
    def startable(run):
        approved = [held for held in run.calls.values() if isinstance(held, Approved)]
        return approved if run.status is Status.RUNNING else []

    return patch.object(scheduling, "_startable", startable)


def a_repeated_firing_is_a_new_request():
    real = firing._turn

    def turn(tenancy, team, schedule, run):
        return real(tenancy, team, schedule, replace(run, request_id=new_id("request")))

    return patch.object(firing, "_turn", turn)


def an_instant_is_claimed_and_its_run_not_stored():
    real = RecordStore.insertion

    def insertion(store, record, *rest, **options):
        lost = record.kind == "schedule_run"
        return touch(SESSION) if lost else real(store, record, *rest, **options)

    return patch.object(RecordStore, "insertion", insertion)


def a_schedule_is_never_busy():
    async def is_busy(*_):
        return False

    return patch.object(ScheduleService, "_is_busy", is_busy)


FAULTS = {
    no_cycle_check: "would_deadlock|canContinue",
    slots_ignore_grandchildren: "limits hold",
    timeouts_run_while_awaiting: "waiting is free",
    a_resent_commit_is_not_recognised: "accepted twice|UNIQUE constraint",
    every_step_is_run_again_after_a_crash: "no step runs twice",
    a_replay_reads_the_latest_result_first: "a flow follows its results|a flow's result",
    the_losers_of_first_go_on: "a flow follows its results: .* did not stop",
    a_finished_operation_is_forgotten: "an operation begins once",
    gather_reverses_its_results: "a flow's result",
    a_sleep_ends_early: "a sleep lasts",
    approved_steps_need_no_room: "too many steps",
    a_repeated_firing_is_a_new_request: "an instant fires exactly once: .* became",
    an_instant_is_claimed_and_its_run_not_stored: "an instant fires exactly once: .* missed",
    a_schedule_is_never_busy: "only to avoid overlap",
}
