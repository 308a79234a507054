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
IN_WORKSPACE = {"bash"}


@dataclass(frozen=True)
class Evidence:
    """One session, as its client, its tools, a server and the database each have it."""

    acknowledged: list[str]
    seen: list[dict]
    ledger: list[tuple[str, str, str]]  # call id, tool, order
    listed: list[dict]
    facts: list[f.Fact]
    stored: State
    files: dict[str, list[str]]  # the lines of each, on a machine that had none
    posted: set[int]  # the cursors that the webhook was told of

    def of(self, kind):
        return [fact for fact in self.facts if isinstance(fact, kind)]


def violations(evidence):
    checks = _prompts, _effects, _log, _events, _workspace, _webhook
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
    isolated = {fact.call_id for fact in e.of(f.CallIsolated)}  # A third crash gives one up.
    for result in results:
        once = result.name in (EFFECTS | IN_WORKSPACE) - IDEMPOTENT or result.call_id in isolated
        excused = once and result.outcome == "indeterminate"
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


def _workspace(e):
    """Each call adds its order to one file, copies that, and prints it."""
    calls = [c for reply in e.of(f.ModelReplied) for c in reply.calls if c.name == "bash"]
    began = {fact.call_id: fact.cursor for fact in e.of(f.CallStarted)}
    ends = {fact.result.call_id: fact for fact in e.of(f.CallFinished)}
    saved = [fact.cursor for fact in e.of(f.WorkspaceSaved)]
    lines, expected = e.files.get("outputs/orders", []), []
    for order, call in zip(e.acknowledged, calls, strict=False):
        if (end := ends.get(call.id)) and end.result.outcome == "ok":
            expected.append(order)
            if not text_of(end.result.content).split() == e.files.get(order) == expected:
                yield f"the files are not what the model was told for {order}"
        elif end and order in lines and any(began[call.id] < at < end.cursor for at in saved):
            expected.append(order)  # Its outcome is unknown, and another call's snapshot had it.
    if lines != expected:
        yield "the workspace does not agree with the log"


def _webhook(e):
    if {fact.cursor for fact in e.of(f.RunEnded)} != e.posted:
        yield "the webhook was not told of exactly the runs that ended"


@dataclass(frozen=True)
class Stocktakes:
    """The schedule's runs, and all the sessions of its flow."""

    runs: list
    sessions: list[Evidence]


def schedule_violations(stocktakes):
    runs, sessions = stocktakes.runs, stocktakes.sessions
    started = [run.session_id for run in runs if run.outcome == "started"]
    if len({run.due_at for run in runs}) != len(runs) or len(started) != len(runs):
        yield "an instant of the schedule did not start exactly one run"
    if sorted(started) != sorted(e.stored.session_id for e in sessions):
        yield "the schedule's runs are not its sessions"
    for e in sessions:
        found = [*_log(e), *_webhook(e)]
        if [end.status for end in e.of(f.RunEnded)] != ["succeeded"] * 2:
            found.append("the flow and its clerk did not each succeed once")
        effects = Counter(tool for _, tool, _ in e.ledger)
        unknown = any(fact.result.outcome == "indeterminate" for fact in e.of(f.CallFinished))
        reserved = effects["reserve"] or (unknown and e.of(f.CallIsolated))
        if not reserved or effects["ship"] not in ((0, 1) if unknown else (1,)):
            found.append(f"the flow's effects were {dict(effects)}")
        yield from (f"{e.stored.session_id}: {violation}" for violation in found)
