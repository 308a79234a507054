"""Seeded orders of all that can happen to a turn with an outcome, an advisor, async tools and a
budget, decided by the core alone."""

import random
from collections import Counter
from contextlib import suppress
from functools import reduce
from itertools import count

from retinue import Budget, RetinueError, Usage
from retinue.core import commands as c
from retinue.core import facts as f
from retinue.core.apply import apply
from retinue.core.content import Text, ToolCall, ToolResult
from retinue.core.context.transcript import Transcript
from retinue.core.decide import decide
from retinue.core.decision import Moment
from retinue.core.delegation.authority import Role
from retinue.core.delegation.verbs import Consult, SpawnExpert
from retinue.core.rules.scheduling import has_work, next_deadline
from retinue.core.state import State
from retinue.core.step import Fault, Reply
from retinue.core.work import RunCall, TakeStep, work_due
from retinue.protocols.managed.events.encode import encode
from retinue.views.fold import Fold
from tests.outcomes.support import grade

START = State("session", f.Thread("root", "lead", "model", True), async_tools=True)
ROLE = Role({"member": ""}, frozenset({"member"}), max_concurrency=1)


class World:
    def __init__(self, seed):
        self.random, self.ids = random.Random(seed), map(str, count())
        self.state, self.now, self.commits, self.stopped = START, 0.0, [], set()

    def commit(self, command, driving=True):
        before = set(work_due(self.state))
        decision = decide(self.state, command, Moment(self.now, driving))
        self.state = decision.state
        self.commits += [decision.facts] if decision.facts else []
        due = set(work_due(self.state))
        assert not due & self.stopped, "Work that had ceased to be due is due again."
        self.stopped |= before - due

    def thread(self, expert_id):
        return f.Thread(next(self.ids), expert_id, "model", True)

    def drive(self, calm):
        """One thing that the driver does, or that time does. False if there is none."""
        self.commit(c.Tick())
        if not (due := work_due(self.state)):
            deadline = next_deadline(self.state)
            assert deadline or not has_work(self.state), "It is running, and nothing is due."
            self.now = deadline or self.now
            return deadline is not None
        slow_calls = [1 if isinstance(work, RunCall) else 9 for work in due]
        match self.random.choices(due, slow_calls)[0]:
            case RunCall(run_id, call_id) if calm or self.random.random() < 0.3:
                self.commit(c.RecordResult(run_id, call_id, (Text("Done."),)))
            case TakeStep(run_id, step):
                self.commit(c.BeginStep(run_id, step))
                if run := self.state.at_step(run_id, step):
                    self.commit(self.reply(run, calm))
        return True

    def reply(self, run, calm):
        chance, choose = self.random.random(), self.random.choice
        if not calm and chance < 0.15:
            fault = Fault("model_unavailable", "Down.", retryable=chance > 0.02)
            return c.RecordFault(run.id, run.step, fault)
        plans = [
            *[c.Execute(False)] * 3,
            c.OpenTicket("approval"),
            c.OpenTicket("result"),
            Consult(self.thread("advisor"), "", next(self.ids)),
            SpawnExpert(self.thread("member"), "Go.", next(self.ids)),
        ]
        plans = self.random.sample(plans, 0 if calm or run.parent_id else choose([0, 0, 1, 2]))
        text = grade(choose(["satisfied", "needs_revision"]))
        parts = (Text(text), *(ToolCall(next(self.ids), "tool", "{}") for _ in plans))
        graded = run.parent_id is None and self.state.turn.open_outcome
        grader = c.Grader(self.thread("grader"), next(self.ids)) if graded else None
        reply = Reply(parts, Usage(10), "model")
        return c.RecordReply(run.id, run.step, reply, tuple(plans), ROLE, grader=grader)

    def answers(self):
        outcomes = {"approval": "approved", "result": "submitted"}
        return [c.Answer(ticket.id, outcomes[ticket.kind]) for ticket in self.state.tickets()]

    def disturb(self):
        id, spent = next(self.ids), self.state.usage.total_tokens
        outcome, said = f.OutcomeDefined("Good.", 2), (Text("Hi"),)
        options = [
            *[c.Prompt(id, id, said, on_busy="steer", metered=True)] * 3,
            c.Prompt(id, id, said, outcome=outcome, metered=True),
            *[c.SetBudget(Budget(tokens=spent + self.random.choice([1, 30, 300])))] * 2,
            *self.answers(),
            *(c.Unpark(run.id) for run in self.state.active() if run.parked),
        ]
        if self.random.random() < 0.1:
            options = [c.Recover("continue"), *map(c.Interrupt, self.state.turns)]
        command = self.random.choice(options)
        with suppress(RetinueError):
            self.commit(command, isinstance(command, c.Recover) or self.random.random() < 0.5)

    def play(self):
        for _ in range(60):
            self.disturb() if self.random.random() < 0.4 else self.drive(calm=False)
        self.commit(c.SetBudget(None))
        for _ in range(2000):
            if not self.drive(calm=True) and not self.state.turns:
                return [fact for commit in self.commits for fact in commit]
            self.commit(c.Batch(tuple(self.answers())))
        raise AssertionError("It never ends.")


def test_every_order_ends_with_a_whole_conversation_and_a_verdict_on_each_outcome():
    seen = Counter()
    for seed in range(60):
        world = World(seed)
        facts = world.play()
        kinds = Counter(fact.type for fact in facts)
        seen += kinds
        assert reduce(apply, facts, START) == world.state and world.state.active_since is None
        final = [x for x in facts if isinstance(x, f.Evaluated) and x.result != "needs_revision"]
        assert len(final) == kinds["outcome.defined"], seed
        assert kinds["call.detached"] == kinds["call.result_delivered"], seed

        transcript, awaited = Transcript(), []
        for fact in facts:
            if fact.thread_id == "root":
                transcript.add(fact)
        for message in transcript.messages:
            if isinstance(result := message.parts[0], ToolResult):
                assert result.call_id == awaited.pop(0), seed
            else:
                assert not awaited, seed
                awaited = [part.id for part in message.parts if isinstance(part, ToolCall)]

        fold = Fold(START)
        ids = [x.id for each in world.commits for x in encode(fold.commit(each), "root", "lead")]
        assert len(ids) == len(set(ids)), seed
    rare = "call.detached", "run.paused", "call.advisor_consulted", "outcome.evaluation_began"
    assert min(seen[kind] for kind in (*rare, "run.parked", "run.recovered")) > 5
