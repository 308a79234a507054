"""Enters each commit's facts in the books, and checks the invariants as it goes."""

import json
from collections import Counter

from retinue.core.context.notes import REMOVED
from tests.simulation.books import Books, Join, Run, Thread, require, tally
from tests.simulation.verdicts import ARGUMENTS, check_listing, verdict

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
            require(fact.cursor == self.head + 1, "one order", f"{fact} follows {self.head}")
            self.head = fact.cursor
            self.seen[fact.type] += 1
            self._effects.append(fact)
            run = self.runs.get(fact.run_id)
            require(not (run and run.ended), "an end is final", f"{fact} after {run}")
            if (usage := getattr(fact, "usage", None)) is not None:
                self.usage.update(tally(usage))
                run.usage.update(tally(usage))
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
        if run.has("started"):
            due = ["running"]
        elif run.has("approved") or not (run.calls or run.joins):
            due = ["running", "ready", "queued"]
        else:
            due = ["awaiting" if run.has("ticketed") else "joining"]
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
        self.threads.setdefault(given.id, Thread(given.id, given.expert_id, given.steerable))

    def _run_queued(self, fact, twin):
        require(twin is None, "a request is one turn", f"{twin} was queued twice")
        thread, parent = self.threads[fact.thread_id], self.runs.get(fact.parent_id)
        run = Run(fact.run_id, fact.turn_id, thread, parent, fact.content[0].text)
        self.runs[run.id] = run
        thread.runs.append(run)
        if parent is None:
            first = self.requests.setdefault(run.task, run)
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
        run.status, run.moved = str(status), fact.cursor

    def _run_ended(self, fact, run):
        require(not run.calls, "a call has one result", f"{run} ended with {run.calls}")
        require(not run.steers, "a steer is delivered once", f"{run} ended with {run.steers}")
        require(all(c.ended for c in run.children), "no orphans", f"{run} left a child behind")
        begun = run.status != "queued"
        require(begun != (fact.status == "cancelled"), "statuses", f"{run} ended {fact.status}")
        if fact.status == "succeeded":
            require(run.answered, "statuses", f"{run} succeeded without an answer")
            require(run.lapsed or not run.untold, "closing barrier", f"{run} missed {run.untold}")
            dropped = (f for f in self._effects if f.type == "steer.undelivered")
            require(all(f.run_id != run.id for f in dropped), "a steer is delivered once", run)
        run.status, run.joins = str(fact.status), {}
        run.error = fact.error and fact.error.code
        require(run.error != "budget_reached" or self.over_budget(), "limits hold", fact)
        self.seen[f"ended: {run.error or 'succeeded'}"] += 1
        if run.parent and fact.by == run.parent.id:
            run.parent.untold.remove(run)

    # Steps and calls

    def _model_replied(self, fact, run):
        require(run.status == "running" and not run.calls, "steps", f"{run} replied out of turn")
        require(fact.model not in self._replies, "usage sums exactly", f"{fact} is a repeat")
        self._replies.add(fact.model)
        run.answered, run.refused = not fact.calls, False
        run.answer = run.thread.texts[fact.cursor] = fact.message.text
        for call in fact.calls:
            self.calls[call.id] = call
            run.calls[call.id] = "made"
        self._next_call(run)

    def _model_failed(self, fact, run):
        run.retry_at = fact.retry_at
        run.refused = run.refused or fact.error.code != "provider_error"

    def _run_recovered(self, fact, run):
        run.recoveries += 1

    def _run_parked(self, fact, run):
        require(run.status == "running" and not run.calls, "steps", f"{run} parked out of turn")

    def _thread_content_withheld(self, fact, run):
        texts = run.thread.texts
        require(set(fact.messages) <= set(texts), "a thread remembers", f"{fact} names no message")
        texts |= dict.fromkeys(fact.messages, REMOVED.text)

    def _model_note_added(self, fact, run):
        run.thread.texts[fact.cursor] = fact.text

    def _thread_summarised(self, fact, run):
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
        gated = self.calls[fact.call_id].name.startswith("gated")
        self._advance(run, fact.call_id, "started", after=["approved" if gated else "made"])

    def _call_finished(self, fact, run):
        result, id = fact.result, fact.result.call_id
        if result.outcome != "cancelled":
            if run.calls.get(id) == "made" and self._verdict:
                self._check_verb(run, self.calls[id], result)
            elif run.calls.get(id) == "joined":
                self._check_report(json.loads(result.text))
        self._advance(run, id, "done", after=["made", "approved", "started", "joined", "answered"])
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
        self._advance(run, fact.ticket.id, "ticketed", after=["made"])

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
        else:
            require(join.satisfied() or run.steers, "a parent wakes", f"{run} woke for nothing")
        run.untold = [child for child in run.untold if not (child in join.runs and child.ended)]
        run.lapsed = fact.timed_out and (run.lapsed or fact.call_id is None)
