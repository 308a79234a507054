"""`list_agents`: the directory, and a page of the session's member threads."""

from itertools import islice

from retinue.core.decision import Decision
from retinue.core.delegation.authority import Role, may
from retinue.core.delegation.results import Result, lane_id
from retinue.core.delegation.verbs import ContextStatus, ListAgents
from retinue.core.errors import Refused
from retinue.core.facts import Thread
from retinue.core.state import Run, TurnState
from retinue.core.status import Status

_STATUS: dict[Status, ContextStatus] = {
    Status.RUNNING: "running",
    Status.JOINING: "waiting",
    Status.AWAITING: "waiting",
    Status.READY: "waiting",
    Status.QUEUED: "queued",
}


def list_agents(d: Decision, caller: Run, role: Role, verb: ListAgents) -> Result:
    turn = d.turn_of(caller)
    tasks = {thread.id: task for thread, task in verb.stored} | turn.tasks
    threads = {thread.id: thread for thread, _ in verb.stored} | turn.threads
    if verb.cursor is not None and verb.cursor not in threads:
        raise Refused(
            "That is not a cursor. Pass nextCursor from the last page, or leave it out.",
            code="invalid_cursor",
        )
    start = 0 if verb.cursor is None else list(threads).index(verb.cursor) + 1
    contexts = (
        _describe(turn, caller, role, thread, tasks[thread.id])
        for thread in islice(threads.values(), start, None)
        if thread.owners and thread.id != caller.thread_id
        if thread.id not in d.state.archived_threads
        if verb.expert_id in (None, thread.expert_id)
    )
    found = list(
        islice((c for c in contexts if verb.status in (None, c["status"])), verb.limit + 1)
    )
    return {
        "availableExperts": [
            {"expertId": id, "description": description, "canSpawn": id in role.spawn}
            for id, description in role.directory.items()
        ],
        "contexts": found[: verb.limit],
        "nextCursor": found[-2]["contextId"] if len(found) > verb.limit else None,
    }


def _describe(turn: TurnState, caller: Run, role: Role, thread: Thread, task: str) -> Result:
    in_turn = thread.id in turn.threads
    run = next(iter(turn.lane(thread.id)), None)
    active = run is not None and run.status is not Status.QUEUED
    may_steer = active and may(role, caller.thread_id, "steer", thread)
    return {
        "contextId": thread.id,
        "expertId": thread.expert_id,
        "agentId": lane_id(turn.id, thread.id) if in_turn else None,
        "invocationId": run.id if run else None,
        "status": _STATUS[run.status] if run else "idle" if in_turn else "resumable",
        "task": task,
        "canContinue": may(role, caller.thread_id, "continue", thread),
        "canSteerNextBoundary": may_steer and thread.steerable,
        "canQueueAfterCurrent": may_steer,
        "canInterrupt": run is not None and may(role, caller.thread_id, "interrupt", thread),
    }
