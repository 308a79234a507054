"""What each call to one of the six tools should come to, worked out from the books."""

import json
from itertools import zip_longest

from tests.simulation.books import require

ARGUMENTS = {
    "spawn_expert": ({"expertId", "task"}, set()),
    "continue_expert": ({"contextId", "task"}, set()),
    "list_agents": (set(), {"expertId", "status", "cursor", "limit"}),
    "wait_experts": ({"invocationIds"}, {"returnWhen", "timeoutMs"}),
    "steer_expert": ({"invocationId", "instruction", "delivery"}, set()),
    "interrupt_expert": ({"invocationId"}, {"reason"}),
}
LISTED_AS = {"running": "running", "queued": "queued"}


def verdict(books, run, call):
    """The code with which the call should be refused, or "ok"."""
    given = _arguments(call)
    if given is None:
        return "invalid_arguments"
    rights = books.rights[run.thread.expert]
    match call.name:
        case "spawn_expert":
            if given["expertId"] not in rights.spawn:
                return "not_authorized" if given["expertId"] in rights.sees else "unknown_expert"
            return _room_for_a_child(books, run)
        case "continue_expert":
            return _continue(books, run, books.threads.get(given["contextId"]))
        case "wait_experts":
            own = {child.id for child in run.children}
            return "ok" if own.issuperset(given["invocationIds"]) else "not_authorized"
        case "list_agents":
            return "ok" if given.get("cursor") in (None, *books.threads) else "invalid_cursor"
    if (target := books.runs.get(given["invocationId"])) is None:
        return "unknown_invocation"
    if call.name == "interrupt_expert":
        return "ok" if _may_interrupt(books, run, target) else "not_authorized"
    return _steer(books, run, target, given["delivery"])


def check_listing(books, run, given, listing):
    threads = list(books.threads.values())
    if cursor := given.get("cursor"):
        threads = threads[threads.index(books.threads[cursor]) + 1 :]
    rows = [_row(books, run, t) for t in threads if t.owner and t is not run.thread]
    for name in "expertId", "status":
        rows = [row for row in rows if given.get(name) in (None, row[name])]
    page = rows[: given.get("limit", 50)]
    got = [{key: context[key] for key in _ROW} for context in listing["contexts"]]
    for theirs, ours in zip_longest(got, page):
        require(theirs == ours, "listing", f"{theirs} should be {ours}")
    require(bool(listing["nextCursor"]) == (page != rows), "listing", "a wrong nextCursor")


_ROW = (
    "contextId",
    "expertId",
    "status",
    "canContinue",
    "canSteerNextBoundary",
    "canQueueAfterCurrent",
    "canInterrupt",
)


def _row(books, run, thread):
    head = next(iter(thread.lane()), None)
    at_rest = "idle" if thread.runs[-1].turn == run.turn else "resumable"
    values = (
        thread.id,
        thread.expert,
        LISTED_AS.get(head.status, "waiting") if head else at_rest,
        _continue(books, run, thread) == "ok",
        bool(head) and _steer(books, run, head, "next_boundary") == "ok",
        bool(head) and _steer(books, run, head, "after_current") == "ok",
        bool(head) and _may_interrupt(books, run, head),
    )
    return dict(zip(_ROW, values, strict=True))


def _arguments(call):
    try:
        given = json.loads(call.arguments_json)
    except ValueError:
        return None
    required, optional = ARGUMENTS[call.name]
    well_formed = (
        required <= set(given) <= required | optional
        and given.get("task", "x").strip()
        and given.get("invocationIds") != []
        and 1 <= given.get("limit", 1) <= 100
        and 30_000 <= given.get("timeoutMs", 30_000) <= 3_600_000
    )
    return given if well_formed else None


def _may(books, run, thread, *, by_interact):
    rights, owners = books.rights[run.thread.expert], []
    while owner := (owners[-1] if owners else thread).owner:
        owners.append(owner)
    if not owners or thread is run.thread:
        return False
    commands = run.thread in (owners if rights.coordinates else owners[:1])
    return commands or (by_interact and thread.expert in rights.interact)


def _may_interrupt(books, run, target):
    return _may(books, run, target.thread, by_interact=False) and target not in run.ancestors()


def _room_for_a_child(books, run):
    for levels, above in enumerate([run, *run.ancestors()], start=1):
        if levels > books.rights[above.thread.expert].depth:
            return "depth_limit"
    return "ok" if len(books.of_turn(run.turn)) < books.limits.runs_per_turn else "run_limit"


def _continue(books, run, thread):
    if thread is None:
        return "unknown_context"
    if not _may(books, run, thread, by_interact=True):
        return "not_authorized"
    if any(ahead.reaches(run) for ahead in thread.lane()):
        return "would_deadlock"
    return _room_for_a_child(books, run)


def _steer(books, run, target, delivery):
    if not _may(books, run, target.thread, by_interact=True):
        return "not_authorized"
    if target.ended:
        return "too_late"
    if target.flow:
        return "runtime_unsupported"
    if target.status == "queued":
        return "not_started"
    return "ok" if target.thread.steerable or delivery == "after_current" else "runtime_unsupported"
