"""Enters each commit's facts in the books, and checks the invariants as it goes."""

import json
from collections import Counter

from retinue import Limits
from retinue.core.context.notes import REMOVED
from retinue.core.step import OVERFLOW, REFUSAL, REJECTED
from tests.simulation.books import SCHEDULED, Books, Flow, Join, Run, Thread, require, tally
from tests.simulation.verdicts import ARGUMENTS, check_listing, verdict

OUTAGES = ("model_unavailable", "model_rate_limited", "model_stalled")
BOUNDARIES = (
    "run.started",
    "run.moved",
    "model.replied",
    "model.failed",
    "call.finished",
    "thread.summary_drafted",
    "thread.summarised",
)


class Ledger(Books):
    """A fact of the type `a.b` is entered by `_a_b`. `seen` counts what the run has covered."""

    def __init__(self, rights, limits):
        super().__init__(rights, limits)
        self.head = 0
        self.seen = Counter()
        self._replies = set()
        self._verdict = None  # on the call that is being decided
        self._effects = []  # the facts since that call's turn came

    def enter(self, facts):
        for fact in facts:
            require(fact.cursor == self.head + 1, "one order", fact)
            self.head = fact.cursor
            self.seen[fact.type] += 1
            self._effects.append(fact)
            run = self.runs.get(fact.run_id)
            require(not (run and run.ended), "an end is final", fact)
            if (usage := getattr(fact, "usage", None)) is not None:
                self.usage.update(tally(usage))
                run.usage.update(tally(usage))
                run.asking = False
            if handler := getattr(self, "_" + fact.type.replace(".", "_"), None):
                handler(fact, run)
            if fact.type in BOUNDARIES:
                run.boundary, run.over_budget = fact.cursor, self.over_budget()
        for run in self.unfinished():
            self._check_run(run)
            for key, join in run.joins.items():
                self._check_join(run, key, join)

    def _check_run(self, run):
        require(self.free_slots(run) >= 0, "limits hold", f"too many runs work below {run}")
        require(not run.reaches(run), "no deadlock", f"{run} waits on itself")
        require(not run.has("made"), "a call has one result", f"{run} left a call undecided")
        waits = run.joins or run.has("ticketed", "delegated", "asleep")
        if run.has("started"):
            due = ["running", "ready"] if run.in_step else ["running"]
        elif run.has("approved") or run.has_unread() or not waits:
            due = ["running", "ready", "queued"]
        else:
            due = ["awaiting" if run.has("ticketed") else "joining"]
        if run.has("allowed"):  # It was woken to be told so, and goes back at the next commit.
            due.append("running")
        require(run.status in due, "slots come back", f"{run} should be {due}")

    def _check_join(self, run, key, join):
        steered = any(key is None or s.delivery == "next_boundary" for s in run.steers.values())
        require(not (join.satisfied() or steered), "a parent wakes", f"{run} is still joining")
        at_rest = all(other.status != "running" for other in self.runs.values())
        if at_rest or all(child.ended or child.stuck() for child in join.runs):
            require(join.deadline is None, "waiting is free", f"{run}'s timeout is not suspended")

    # Runs

    def _thread_opened(self, fact, _):
        given = fact.thread
        require((given.id in self.threads) == fact.restored, "threads", f"{fact} is misplaced")
        thread = Thread(given.id, given.expert_id, given.steerable, given.stateful)
        self.threads.setdefault(given.id, thread)

    def _run_queued(self, fact, twin):
        require(twin is None, "a request is one turn", f"{twin} was queued twice")
        thread, parent = self.threads[fact.thread_id], self.runs.get(fact.parent_id)
        run = Run(fact.run_id, fact.turn_id, thread, parent, fact.content[0].text)
        run.flow = Flow() if self.rights[thread.expert].is_flow else None
        self.runs[run.id] = run
        thread.runs.append(run)
        if parent is None:  # `schedules.py` counts the turns that a schedule prompts.
            first = run if run.task == SCHEDULED else self.requests.setdefault(run.task, run)
            require(first is run, "a request is one turn", f"{run} repeats {first}")
        else:
            thread.owner = thread.owner or parent.thread
            parent.children.append(run)
            parent.untold.append(run)
            parent.lapsed = False

    def _run_started(self, fact, run):
        require(not run.ahead(), "a lane keeps its order", f"{run} passed {run.ahead()}")
        self._move(fact, run, "running")
        run.thread.texts[fact.cursor] = run.task

    def _run_moved(self, fact, run):
        self._move(fact, run, fact.status)

    def _move(self, fact, run, status):
        if status == "running":
            woken = (r for r in self.unfinished() if r.status == "ready" and self.could_start(r))
            first = min(woken, key=lambda other: other.moved, default=run)
            require(first is run, "oldest first", f"{run} took the slot of {first}")
        early = fact.at < (run.parked_until or 0)
        require(not early, "outages are waited out", f"{run} woke before {run.parked_until}")
        run.status, run.moved, run.parked_until = str(status), fact.cursor, None

    def _run_ended(self, fact, run):
        require(not run.calls, "a call has one result", f"{run} ended with {run.calls}")
        require(not run.steers, "a steer is delivered once", f"{run} ended with {run.steers}")
        require(all(c.ended for c in run.children), "no orphans", f"{run} left a child behind")
        require(not run.asking, "usage sums exactly", f"{run}'s last request was not counted")
        begun = run.status != "queued"
        require(begun != (fact.status == "cancelled"), "statuses", f"{run} ended {fact.status}")
        if fact.status == "succeeded":
            require(run.answered, "statuses", f"{run} succeeded without an answer")
            require(run.lapsed or not run.untold, "closing barrier", f"{run} missed {run.untold}")
            dropped = (f for f in self._effects if f.type == "steer.undelivered")
            require(all(f.run_id != run.id for f in dropped), "a steer is delivered once", run)
        run.status, run.joins = str(fact.status), {}
        run.error = fact.error and fact.error.code
        own_error = None if run.flow else run.error  # A flow may fail with its child's.
        require(own_error != "budget_reached" or self.over_budget(), "limits hold", fact)
        require(run.error != "internal_error", "nothing is unexpected", fact)
        if own_error == "retries_exhausted":
            require(self._exhausted(run), "outages are waited out", f"{run} gave up too soon")
        self.seen[f"ended: {run.error or 'succeeded'}"] += 1
        if run.parent and fact.by == run.parent.id:
            run.parent.untold.remove(run)

    # Steps and calls

    def _model_step_opened(self, fact, run):
        require(run.at_a_request(), "steps", f"{run} opened a step out of turn")
        run.in_step, run.asking = True, False

    def _model_replied(self, fact, run):
        if fact.interim:
            require(run.in_step, "steps", f"{run} made a call outside its step")
        else:
            require(
                run.status == "running" and not run.calls, "steps", f"{run} replied out of turn"
            )
            require(fact.model not in self._replies, "usage sums exactly", f"{fact} is a repeat")
            self._replies.add(fact.model)
            run.in_step, run.faults = False, []
        run.answered, run.refused = not fact.calls, False
        run.answer = run.thread.texts[fact.cursor] = fact.message.text
        for call in fact.calls:
            require(call.id not in self.calls, "a call has one result", f"{call} was made twice")
            self.calls[call.id] = call
            run.calls[call.id] = "observed" if call.observed else "made"
        self._next_call(run)

    def _model_failed(self, fact, run):
        if run.in_step:
            final = fact.error.code == "step_indeterminate" and fact.retry_at is None
            require(final, "effects are bracketed", f"{run}'s open step is to be taken again")
        run.faults.append(fact)
        run.refused = run.refused or fact.error.code in (OVERFLOW, REJECTED, REFUSAL)

    def _exhausted(self, run):
        first, last = run.faults[0], run.faults[-1]
        if last.error.code in OUTAGES and self.limits.model_attempts is Limits().model_attempts:
            self.seen["outage: given up"] += 1
            return last.at >= first.at + self.limits.model_outage
        return len(run.faults) >= self.limits.model_attempts

    def _model_request_cut(self, fact, run):
        require(run.at_a_request(), "usage sums exactly", f"{run} had no request to cut")
        require(not run.cut, "usage sums exactly", f"{run}'s request was cut twice")
        run.cut = True

    def _run_recovered(self, fact, run):
        require(run.needs_a_process(), "steps", f"{run} had nothing to recover")
        require(run.cut == run.at_a_request(), "usage sums exactly", f"{run}'s request is lost")
        if run.in_step:
            require(not run.calls, "a call has one result", f"nobody waits for {run.calls}")
            self.seen["harness: recovered"] += 1
        run.recoveries += 1
        run.in_step = run.cut = False

    def _run_parked(self, fact, run):
        require(run.at_a_request(), "steps", f"{run} parked out of turn")
        require(fact.until <= fact.at + 120, "outages are waited out", f"{fact} is too long")
        run.parked_until = fact.until
        if len(run.faults) >= self.limits.model_attempts:
            self.seen["outage: outlasts the attempts"] += 1

    def _thread_content_withheld(self, fact, run):
        texts = run.thread.texts
        require(set(fact.messages) <= set(texts), "a thread remembers", f"{fact} names no message")
        texts |= dict.fromkeys(fact.messages, REMOVED.text)

    def _model_note_added(self, fact, run):
        run.thread.texts[fact.cursor] = fact.text

    def _thread_summary_drafted(self, fact, run):
        run.faults = []

    def _thread_summarised(self, fact, run):
        run.faults = []
        kept = {at: text for at, text in run.thread.texts.items() if at > fact.covers}
        run.thread.texts = {fact.covers: fact.text, **kept}
        forgotten = [child for child in run.untold if child.id not in fact.text]
        require(not forgotten, "a thread remembers", f"{run}'s summary leaves out {forgotten}")

    def _session_budget_set(self, fact, _):
        self.budget = fact.budget
        for run in self.unfinished():
            run.over_budget = False

    def _next_call(self, run):
        """A reply's calls are decided in order, each on the state that the last one left."""
        call = next((self.calls[id] for id, stage in run.calls.items() if stage == "made"), None)
        judged = call and call.name in ARGUMENTS and self.rights[run.thread.expert].delegates
        self._verdict, self._effects = verdict(self, run, call) if judged else None, []

    def _advance(self, run, call_id, stage, *, after):
        before = run.calls.get(call_id)
        require(before in after, "a call has one result", f"{call_id} is {before}, then {stage}")
        run.calls[call_id] = stage
        if before == "made":
            self._next_call(run)

    def _call_started(self, fact, run):
        call = self.calls[fact.call_id]
        gated = self.is_gated(call.id)
        stage = "allowed" if call.observed else "started"
        self._advance(run, call.id, stage, after=["approved" if gated else "made"])

    def _call_isolated(self, fact, run):
        suspect = run.recoveries >= 2 and fact.call_id not in self.isolated
        require(suspect, "crash loops end", f"{fact.call_id} is isolated for nothing")
        self.isolated.add(fact.call_id)

    def _call_finished(self, fact, run):
        result, id = fact.result, fact.result.call_id
        if result.outcome != "cancelled":
            if run.calls.get(id) == "made" and self._verdict:
                self._check_verb(run, self.calls[id], result)
            elif run.calls.get(id) == "joined":
                self._check_report(json.loads(result.text))
        stages = ["made", "observed", "allowed", "approved", "started", "joined", "answered"]
        stages += ["delegated", "asleep"]
        self._advance(run, id, "done", after=stages)
        self.results[id] = result
        if result.outcome == "indeterminate" and "given up" in result.text:
            require(id in self.isolated, "crash loops end", f"{id} never ran alone")
            self.seen["call: given up"] += 1
        del run.calls[id]
        run.thread.texts[fact.cursor] = result.text

    def _check_verb(self, run, call, result):
        body, effects = json.loads(result.text), self._effects[:-1]
        got = body["error"] if result.is_error else "ok"
        self.seen[f"{call.name}: {got}"] += 1
        require(got == self._verdict, "verdicts", f"{call} of {run}: {got}, not {self._verdict}")
        if result.is_error or call.name == "list_agents":
            require(not effects, "a bad call changes nothing", f"{call} led to {effects}")
            if not result.is_error:
                check_listing(self, run, call.arguments, body)
        elif call.name == "interrupt_expert":
            target = self.runs[call.arguments["invocationId"]]
            hit = [self.runs[fact.run_id] for fact in effects]
            exact = target.ended and all(r is target or target in r.ancestors() for r in hit)
            status = target.status if effects else "already_terminal"
            require(exact and body["status"] == status, "interrupts", f"{call} stopped {hit}")
        else:
            kind = "steer.accepted" if call.name == "steer_expert" else "run.queued"
            done = [fact.run_id for fact in effects if fact.type == kind]
            require(done == [body["invocationId"]], "one decision, one commit", f"{call}: {done}")

    def _check_report(self, report):
        for entry in report["completed"] + report["pending"]:
            child = self.runs[entry["invocationId"]]
            told = entry["status"], entry.get("output"), entry.get("error", {}).get("code")
            answer = child.answer if child.status == "succeeded" else None
            right = told == (child.status, answer, child.error)
            require(right and (entry in report["completed"]) == child.ended, "reports", entry)

    # Tickets, steers and joins

    def _ticket_opened(self, fact, run):
        self.tickets[fact.ticket.id] = fact.ticket
        self._advance(run, fact.ticket.id, "ticketed", after=["made", "observed"])

    def _ticket_closed(self, fact, run):
        stage = "approved" if fact.outcome == "approved" else "answered"
        self._advance(run, fact.ticket_id, stage, after=["ticketed"])
        del self.tickets[fact.ticket_id]
        self.seen[f"ticket: {fact.outcome}"] += 1
        if fact.outcome == "approved":
            self.approved.add(fact.ticket_id)

    def _steer_accepted(self, fact, run):
        fresh = fact.instruction not in self.steers
        require(fresh, "a steer is delivered once", f"{fact.instruction!r} was accepted twice")
        self.steers[fact.instruction] = "accepted"
        run.steers[fact.cursor] = fact

    def _steer_delivered(self, fact, run):
        steer = self._take_steer(fact, run, "delivered")
        run.thread.texts[fact.cursor] = steer.instruction
        in_time = run.answered or steer.delivery == "next_boundary"
        require(in_time, "a steer is delivered once", f"{steer} came before the answer")

    def _steer_undelivered(self, fact, run):
        self._take_steer(fact, run, "undelivered")

    def _take_steer(self, fact, run, fate):
        require(fact.steer in run.steers, "a steer is delivered once", f"{fact} is not pending")
        steer = run.steers.pop(fact.steer)
        self.steers[steer.instruction] = fate
        return steer

    def _join_opened(self, fact, run):
        runs = [self.runs[id] for id in fact.run_ids]
        run.joins[fact.call_id] = Join(runs, fact.when, fact.timeout, fact.at + fact.timeout)
        if fact.call_id is None:
            require(runs == run.untold, "closing barrier", f"{run} joins {runs}, not {run.untold}")
        else:
            require(self._verdict == "ok", "verdicts", f"{run} may not wait: {self._verdict}")
            self._advance(run, fact.call_id, "joined", after=["made"])

    def _join_timed(self, fact, run):
        join = run.joins[fact.call_id]
        afresh = fact.deadline in (None, fact.at + join.timeout)
        require(afresh, "waiting is free", f"{fact} does not start afresh")
        join.deadline = fact.deadline

    def _join_closed(self, fact, run):
        join = run.joins.pop(fact.call_id)
        if fact.timed_out:
            overdue = join.deadline is not None and join.deadline <= fact.at
            require(overdue, "waiting is free", f"{run} timed out before its time")
            self.seen["barrier: timed out" if fact.call_id is None else "wait: timed out"] += 1
        elif run.in_step and not fact.told:  # Its harness may have stopped waiting.
            return
        else:
            require(join.satisfied() or run.steers, "a parent wakes", f"{run} woke for nothing")
        run.untold = [child for child in run.untold if not (child in join.runs and child.ended)]
        run.lapsed = fact.timed_out and (run.lapsed or fact.call_id is None)
