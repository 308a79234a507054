"""What must hold of each session, whatever happened to the processes."""

from collections import Counter
from dataclasses import dataclass
from functools import reduce

from retinue.core import facts as f
from retinue.core.apply import apply
from retinue.core.content import text_of
from retinue.core.state import State

IDEMPOTENT = {"reserve"}
EFFECTS = {"reserve", "ship", "charge"}


@dataclass(frozen=True)
class Evidence:
    """One session, as its client, its tools, a server and the database each have it."""

    acknowledged: list[str]
    seen: list[dict]
    ledger: list[tuple[str, str, str]]  # call id, tool, order
    listed: list[dict]
    facts: list[f.Fact]
    stored: State

    def of(self, kind):
        return [fact for fact in self.facts if isinstance(fact, kind)]


def violations(evidence):
    checks = _prompts, _effects, _log, _events
    return [f"{evidence.stored.session_id}: {v}" for check in checks for v in check(evidence)]


def _prompts(e):
    queued = e.of(f.RunQueued)
    if [text_of(run.content) for run in queued if not run.parent_id] != e.acknowledged:
        yield "the turns are not the acknowledged prompts"
    ends = Counter((end.run_id, end.status == "succeeded") for end in e.of(f.RunEnded))
    if ends != Counter((run.run_id, True) for run in queued):
        yield "a run did not succeed exactly once"
    if len(queued) != 2 * len(e.acknowledged):
        yield "a turn did not delegate exactly once"


def _effects(e):
    for (tool, order), times in Counter(entry[1:] for entry in e.ledger).items():
        if times > 1 and tool not in IDEMPOTENT:
            yield f"{tool} ran {times} times for {order}"
    started = {fact.call_id for fact in e.of(f.CallStarted)}
    approved = {fact.ticket_id for fact in e.of(f.TicketClosed) if fact.outcome == "approved"}
    for id, tool, order in e.ledger:
        if id not in started or (tool == "charge" and id not in approved):
            yield f"{tool} ran for {order} with no start or approval committed"

    results = [fact.result for fact in e.of(f.CallFinished)]
    calls = [call.id for reply in e.of(f.ModelReplied) for call in reply.calls]
    if sorted(calls) != sorted(result.call_id for result in results):
        yield "a call does not have exactly one result"
    entered = {id for id, _, _ in e.ledger}
    for result in results:
        excused = result.outcome == "indeterminate" and result.name in EFFECTS - IDEMPOTENT
        happened = result.call_id in entered or result.name not in EFFECTS
        if not excused and not (result.outcome == "ok" and happened):
            yield f"{result.name} is recorded as {result.outcome}, and that is not what happened"


def _log(e):
    if [fact.cursor for fact in e.facts] != list(range(1, e.stored.head + 1)):
        yield "the log has a gap or a repeat"
    elif reduce(apply, e.facts, State(e.stored.session_id, e.stored.root)) != e.stored:
        yield "the log does not replay to the stored state"


def _events(e):
    if e.seen != e.listed or len({event["id"] for event in e.seen}) != len(e.seen):
        yield "the client did not see every event once"
