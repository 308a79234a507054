"""The ledger's part for flows: each does, and answers, what its plan and its results say."""

import json

from tests.simulation.books import require
from tests.simulation.ledger import Ledger
from tests.simulation.plans import Ended, Group, Waiting, outcome, short

FOLLOWS = "a flow follows its results"
RESULT = "a flow's result is what its recorded results give"
FAILED_BY_THE_ENGINE = ("depth_limit", "crash_loop", "would_deadlock")


class FlowLedger(Ledger):
    """`returned` is what each call's tool last gave."""

    def __init__(self, rights, limits, plan_of, returned):
        super().__init__(rights, limits)
        self._plan_of, self._returned = plan_of, returned

    def _outcome(self, run, read=None):
        results = {key: ended for key, ended in run.flow.results[:read] if ended}
        return outcome(run.flow.plan, short(run.task), results)

    def _check_run(self, run):
        super()._check_run(run)
        if run.flow:
            most = self.rights[run.thread.expert].steps
            require(run.count("started") <= most, "limits hold", f"{run} has too many steps")
            for child in run.delegated():
                require(not child.ended, "a parent wakes", f"{run} still waits for {child}")

    def _run_queued(self, fact, twin):
        super()._run_queued(fact, twin)
        run = self.runs[fact.run_id]
        if run.parent and run.parent.flow:
            run.parent.flow.children[fact.call_id] = run
            self.seen["flow.run: a flow" if run.flow else "flow.run: an expert"] += 1
        if run.flow:
            run.flow.plan = self._plan_of(run.thread.expert, run.task)
            self.seen["flow: as a member" if run.parent else "flow: as a root"] += 1

    def _flow_advanced(self, fact, run):
        flow, now = run.flow, self._outcome(run, fact.read)
        require(flow.read <= fact.read <= len(flow.results), FOLLOWS, f"{run} read {fact.read}")
        require(isinstance(now, Waiting), FOLLOWS, f"{run} goes on after {now}")
        flow.read, flow.more = fact.read, fact.more
        for each in fact.operations:
            again = each.key in flow.begun()
            require(not again, "an operation begins once", f"{run} repeats {each.key}")
            require(each.key in now.wanted, FOLLOWS, f"{run} began {each}, not {now}")
            _check_operation(each, *now.wanted[each.key])
            flow.operations[each.call.id], self.calls[each.call.id] = each, each.call
            run.calls[each.call.id] = {"run": "delegated", "sleep": "asleep"}.get(each.kind, "made")
            self.seen[f"flow.{each.kind}"] += 1
        unwanted = {flow.operations[id].key for id in run.calls} - set(now.wanted)
        require(not unwanted, FOLLOWS, f"{run} did not stop {unwanted}")
        put_off = (key for key, (each, _) in now.wanted.items() if each.kind != "step")
        require(flow.begun().issuperset(put_off), FOLLOWS, f"{run} did not begin all of {now}")

    def _hook_ruled(self, fact, run):
        self.seen[f"flow: a hook {fact.verdict}"] += 1
        if fact.verdict == "asked":
            self.asked.add(fact.call_id)

    def _call_finished(self, fact, run):
        if run.flow:
            operation = run.flow.operations[fact.result.call_id]
            run.flow.results.append((operation.key, self._read(fact, run, operation)))
            self.seen[f"flow.{operation.kind}: {fact.result.outcome}"] += 1
            self.seen["flow: read ahead"] += fact.read_at is not None
        super()._call_finished(fact, run)

    def _read(self, fact, run, operation):
        """A result as the flow should see it, if it is to see it."""
        result, value = fact.result, None
        if result.outcome == "cancelled":
            return None
        match operation.kind, result.outcome:
            case "run", how:
                child = run.flow.children[result.call_id]
                told = how == "ok" and (result.text, "succeeded") == (child.answer, child.status)
                told = told or (how == "error" and json.loads(result.text)["code"] == child.error)
                require(told, "reports", f"{run} was told {result} of {child}")
                value = child.answer
            case "step", "ok":
                value = json.loads(result.text)
                require(value == self._returned.get(result.call_id), "reports", result)
            case "ask", "ok":
                value = result.text
            case "sleep", _:
                require(fact.at >= operation.until, "a sleep lasts", f"{run} woke at {fact.at}")
        expired = (operation.kind, result.outcome) == ("ask", "denied")
        if result.outcome == "ok" or expired:
            return Ended(fact.cursor, short(value))
        return Ended(fact.cursor, operation.key, failed=True)

    def _model_replied(self, fact, run):
        if not run.flow:
            return super()._model_replied(fact, run)
        run.answered, run.answer = True, fact.message.text
        run.untold = [child for child in run.untold if not child.ended]
        return None

    def _run_ended(self, fact, run):
        super()._run_ended(fact, run)
        if not run.flow:
            return
        require(run.parent or run.error != "restarted", "a root flow outlives its process", run)
        due = self._outcome(run)
        spent = run.error == "budget_reached" and not run.parent and self.over_budget()
        if fact.status == "succeeded":
            right = isinstance(due, Ended) and (due.failed, due.value) == (False, run.answer)
            require(right, RESULT, f"{run} answered {run.answer}, not {due}")
        elif fact.status == "failed" and not (spent or run.error in FAILED_BY_THE_ENGINE):
            right = isinstance(due, Ended) and due.failed and repr(due.value) in fact.error.message
            require(right, RESULT, f"{run} failed with {fact.error}, not {due}")
        else:
            return
        self.seen[f"flow: {fact.status}"] += 1
        self.seen["flow: ended after a recovery"] += bool(run.recoveries)
        self.seen.update(f"flow.{kind}" for kind in _joins_begun(run.flow.plan, run.flow.begun()))


def _check_operation(begun, planned, given):
    arguments = begun.call.arguments
    target, due = {
        "step": (planned.target, {"key": planned.key, "given": given}),
        "run": (planned.target, {"task": given, "thread": planned.thread}),
        "ask": (planned.key, {"question": given}),
        "sleep": ("sleep", {"seconds": planned.seconds}),
    }[planned.kind]
    same = all(arguments.get(name) == value for name, value in due.items())
    same = same and (begun.kind, begun.call.name) == (planned.kind, target)
    require(same, FOLLOWS, f"{begun} should be {planned}, given {given}")


def _joins_begun(plan, keys):
    """Each `gather` and `first` that the flow came to."""
    if not isinstance(plan, Group):
        return []
    head = plan
    while isinstance(head, Group):
        head = head.parts[0]
    own = ["first" if plan.kind == "first" else "gather"] * (plan.kind != "each")
    inner = [kind for part in plan.parts for kind in _joins_begun(part, keys)]
    return own * (head.key in keys) + inner
