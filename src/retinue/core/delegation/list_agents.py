"""`list_agents`: the directory, and a page of the session's member threads."""

from collections.abc import Callable
from itertools import islice
from typing import ParamSpec

from retinue.core.decision import Decision
from retinue.core.delegation.authority import Role, may
from retinue.core.delegation.continue_expert import check_continue
from retinue.core.delegation.interrupt_expert import check_interrupt
from retinue.core.delegation.results import Result, lane_id
from retinue.core.delegation.spawn_expert import check_spawn
from retinue.core.delegation.verbs import ContextStatus, ListAgents
from retinue.core.errors import Refused
from retinue.core.facts import Thread
from retinue.core.state import Run, TurnState
from retinue.core.status import Status

P = ParamSpec("P")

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
    wanted = (
        thread
        for thread in islice(threads.values(), start, None)
        if thread.owners and not thread.purpose and thread.id != caller.thread_id
        if thread.id not in d.state.archived_threads
        if verb.expert_id in (None, thread.expert_id)
        if verb.status is None or verb.status == _status(turn, thread)
    )
    found = list(islice(wanted, verb.limit + 1))
    return {
        "availableExperts": [
            {
                "expertId": id,
                "description": text,
                "canSpawn": _passes(check_spawn, d, caller, role, id),
            }
            for id, text in role.directory.items()
        ],
        "contexts": [_describe(d, caller, role, t, tasks[t.id]) for t in found[: verb.limit]],
        "nextCursor": found[-2].id if len(found) > verb.limit else None,
    }


def _status(turn: TurnState, thread: Thread) -> ContextStatus:
    if thread.id not in turn.threads:
        return "resumable"
    return _STATUS[lane[0].status] if (lane := turn.lane(thread.id)) else "idle"


def _describe(d: Decision, caller: Run, role: Role, thread: Thread, task: str) -> Result:
    """A flag is true exactly if the call would be accepted just now."""
    turn = d.turn_of(caller)
    run = next(iter(turn.lane(thread.id)), None)
    listens = run is not None and run.status is not Status.QUEUED and run.flow is None
    may_steer = listens and may(role, caller.thread_id, "steer", thread)
    return {
        "contextId": thread.id,
        "expertId": thread.expert_id,
        "agentId": lane_id(turn.id, thread.id) if thread.id in turn.threads else None,
        "invocationId": run.id if run else None,
        "status": _status(turn, thread),
        "task": task,
        "canContinue": _passes(check_continue, d, caller, role, thread),
        "canSteerNextBoundary": may_steer and thread.steerable,
        "canQueueAfterCurrent": may_steer,
        "canInterrupt": bool(run) and _passes(check_interrupt, d, caller, role, thread, run),
    }


def _passes(check: Callable[P, None], *args: P.args, **kwargs: P.kwargs) -> bool:
    try:
        check(*args, **kwargs)
    except Refused:
        return False
    return True
