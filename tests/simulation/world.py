"""One seed: a random team, two or three processes, and a user who does things at random."""

import asyncio
import logging
import random
from contextlib import contextmanager, suppress
from itertools import count
from math import inf

from retinue import AppClosed, Budget, Limits, Refused, RetinueError, StorageError, TicketError
from retinue.testing import ManualClock
from tests.simulation.actors import Actors
from tests.simulation.audit import SESSION, Audit
from tests.simulation.books import SCHEDULED, require
from tests.simulation.flow_ledger import FlowLedger
from tests.simulation.flows import RandomFlows
from tests.simulation.processes import Process
from tests.simulation.schedules import RandomSchedules
from tests.simulation.teams import RandomTeam

LONGEST_RUN = 900  # seconds of the loop's time; a seed takes a few


class World(logging.Handler):
    """It is a log handler too: an error that the engine survives and logs is still a failure."""

    scheduled_prompt = SCHEDULED

    def __init__(self, seed, database):
        super().__init__(logging.WARNING)
        self.seed, self.database = seed, database
        self.rng = rng = random.Random(seed)
        self.clock = ManualClock()
        self.policy = rng.choice(["continue", "continue", "interrupt"])
        self.limits = Limits(
            runs_per_turn=rng.choice([4, 12, 500, 500]),
            model_calls_per_run=rng.choice([5, 200, 200, 200]),
            model_attempts=rng.choice([3, Limits().model_attempts]),
        )
        self.failure_rate = rng.choice([0, 0.03, 0.1])
        self.crash_rate = rng.choice([0, 0.01, 0.03])
        self.stormy = False  # whether faults are being injected
        self.app_options, self.session_options = {}, {}
        self._cast()
        self.schedules = RandomSchedules(self, self.scheduled_prompt)
        self.processes = []
        self.stopped = set()  # turns whose interrupt their own driver has acknowledged
        self.failure = None
        self._serial = count(1)

    def _cast(self):
        self.actors = Actors(self)
        flows = RandomFlows(self.seed, self.rng)
        team = RandomTeam(self.rng, self.actors.expert, flows)
        self.definition = team.definition
        self.ledger = FlowLedger(team.rights, self.limits, flows.plan, self.actors.returned)

    @contextmanager
    def checking(self):
        """Keeps the first failure from the engine, which would take it for a tool's own."""
        try:
            yield
        except Exception as failure:
            self.failure = self.failure or failure

    def emit(self, record):
        error = record.exc_info and record.exc_info[1]
        if error and not isinstance(error, RetinueError):
            self.failure = self.failure or error

    async def run(self):
        log = logging.getLogger("retinue")
        log.addHandler(self)
        log.propagate = False
        try:
            await self._begin()
            with self.checking():
                async with asyncio.timeout(LONGEST_RUN):
                    await self._storm()
                    await self._finish()
        finally:
            for process in self.processes:
                await process.app.aclose()
            asyncio.get_running_loop().after_job = lambda: None
            log.removeHandler(self)
            log.propagate = True

    async def _begin(self):
        first = await Process.start(self, drives=True)
        await first.app.create_session(self.definition, session_id=SESSION, **self.session_options)
        await first.attach()
        self.processes.append(first)
        self.audit = Audit(self.database, self.ledger)
        asyncio.get_running_loop().after_job = self._after_job
        for schedule in self.schedules.all:
            await schedule.set(first.app)
        await self._start(drives=False)
        if self.rng.random() < 0.3:
            await self._start(drives=True)

    def _after_job(self):
        if self.failure is None:
            with self.checking():
                self.audit.catch_up()
                for process in self.processes:
                    if process.live:
                        self.audit.compare(process.live.state)

    async def _start(self, *, drives):
        process = await Process.start(self, drives=drives)
        self.processes.append(process)
        with suppress(AppClosed, StorageError):  # What it recovers may kill it at once.
            await process.attach()
        if process.crashed:
            await self._bury(replace=False)

    def _actions(self):
        """With their weights."""
        return {
            self._prompt: 1,
            self._answer: 8,
            self._steer: 2,
            self._interrupt: 0.4,
            self._set_budget: 0.4,
            self._let_time_pass: 4,
            self._stop_a_process: 0.5,
            self._cut_off_a_process: 1 if self.database.is_remote else 0,
            self._change_a_schedule: 0.7 if self.schedules.all else 0,
            self._check_at_rest: 2,
        }

    async def _storm(self):
        actions, self.stormy = self._actions(), True
        for _ in range(self.rng.randint(15, 40)):
            if self.failure or not (self.actors.fuel or self.ledger.unfinished()):
                break
            (action,) = self.rng.choices(list(actions), list(actions.values()))
            with suppress(StorageError, AppClosed):  # The outcome is unknown, and either will do.
                awaits_a_schedule = self.schedules.all and self.rng.random() < 0.5
                idle = self._let_time_pass if awaits_a_schedule else self._prompt
                await (action if self.ledger.unfinished() else idle)()
            await asyncio.sleep(self.rng.uniform(0, 0.06))
            await self._bury(replace=self.rng.random() < 0.6)
        self.stormy = False

    async def _finish(self):
        """With no more faults, and every ticket answered, every turn ends."""
        self.actors.fuel = 0
        await self._end_schedules()
        for _ in range(100):
            await self._check_at_rest()
            if self.failure or not self.ledger.unfinished():
                break
            for _ in list(self.ledger.tickets):
                with suppress(StorageError, AppClosed):
                    await self._answer(late=False)
            self.clock.advance(250)
        require(not self.ledger.unfinished(), "every turn ends", self.ledger.unfinished())
        session = self._anyone().session
        await self.audit.compare_api(session)
        await self.audit.compare_history(session)
        require(await session.get_status() == "idle", "every turn ends", "the session is busy")

    async def _end_schedules(self):
        if self.schedules.all:
            await self._come_to_rest()
            app = next(process.app for process in self.processes if not process.drives)
            self.ledger.seen += await self.schedules.check(app)
            for schedule in self.schedules.all:
                await schedule.pause(app)

    def _anyone(self):
        return self.rng.choice(self.processes)

    async def _any_turn(self, process):
        roots = [run for run in self.ledger.runs.values() if not run.parent]
        run = self.rng.choice([run for run in roots if not run.ended] * 4 + roots[-2:])
        return run, await process.session.get_turn(run.id)

    async def _prompt(self):
        text = f"prompt {next(self._serial)}"
        request_id = self.rng.choice([None, text])
        for _ in range(self.rng.randint(1, 2) if request_id else 1):
            with suppress(StorageError, AppClosed):
                turn = await self._anyone().session.prompt(text, request_id=request_id)
                stored = self.ledger.requests.get(text)
                require(stored and stored.id == turn.id, "acknowledged means durable", text)

    async def _answer(self, late=True):
        if not self.ledger.tickets:
            return
        ticket, session = self.rng.choice([*self.ledger.tickets.values()]), self._anyone().session
        if late:
            await asyncio.sleep(self.rng.uniform(0, 0.02))
        try:
            if ticket.kind == "result":
                await session.submit_result(ticket.id, "here it is")
            elif self.rng.random() < 0.8:
                await session.approve(ticket.id)
            else:
                await session.deny(ticket.id, "no")
        except TicketError as error:
            require(error.code in ("ticket_expired", "ticket_revoked"), "tickets", error)
        else:
            require(ticket.id not in self.ledger.tickets, "acknowledged means durable", ticket)

    async def _steer(self):
        text, (_, turn) = f"steer {next(self._serial)}", await self._any_turn(self._anyone())
        try:
            await turn.steer(text, delivery=self.rng.choice(["next_boundary", "after_current"]))
        except Refused as refusal:
            require(text not in self.ledger.steers, "a steer is delivered once", refusal)
        else:
            require(text in self.ledger.steers, "acknowledged means durable", text)

    async def _interrupt(self):
        process = self._anyone()
        run, turn = await self._any_turn(process)
        await turn.interrupt()
        require(run.ended, "acknowledged means durable", f"{run} was interrupted")
        if [other for other in self.processes if other.drives] == [process]:
            self.stopped.add(run.id)

    async def _set_budget(self):
        tokens = self.ledger.usage["input"] + self.rng.randint(0, 20_000)
        await self._anyone().session.set_budget(self.rng.choice([None, Budget(tokens=tokens)]))

    async def _change_a_schedule(self):
        await self.schedules.change(self._anyone())

    async def _let_time_pass(self):
        self.clock.advance(self.rng.choice([1, 3, 3, 35, 250, 700, 3 * 86400]))

    async def _stop_a_process(self):
        if drivers := [process for process in self.processes if process.drives]:
            process = self.rng.choice(drivers)
            if self.rng.random() < 0.6:
                return process.crash()
            self.ledger.seen["deploy"] += 1
            await process.app.aclose()
            self.processes.remove(process)
        return None

    async def _cut_off_a_process(self):
        """It lives on, and may come back to find that another has its session."""
        process = self._anyone()
        self.ledger.seen["cut off"] += 1
        process.link.up = False
        if self.rng.random() < 0.5 and sum(other.drives for other in self.processes) < 2:
            await self._start(drives=True)
        await asyncio.sleep(self.rng.uniform(0, 1.5) * self.database.slowest_takeover)
        process.link.up = not process.crashed

    async def _bury(self, *, replace):
        while dead := next((process for process in self.processes if process.crashed), None):
            await dead.app.aclose()
            self.processes.remove(dead)
        if replace and not any(process.drives for process in self.processes):
            await self._start(drives=True)

    async def _check_at_rest(self):
        stormy, self.stormy = self.stormy, False
        await self._come_to_rest()
        if not self.failure:
            self.audit.compare_cold()
            self._check_waits()
            await self.schedules.check(self._anyone().app)
        self.stormy = stormy

    async def _come_to_rest(self):
        await asyncio.sleep(0.01)  # A write that is to be fatal may be under way.
        head = None
        while not self.failure and (head != self.ledger.head or self._any_dead()):
            await self._bury(replace=True)
            head = self.ledger.head
            self.clock.advance(2)  # This is how long a dead driver may go unnoticed.
            await asyncio.sleep(self.database.slowest_takeover)

    def _check_waits(self):
        """Once nothing moves, whatever is left waits for a ticket, a timer or a slow call."""
        for run in self.ledger.unfinished():
            self._check_not_neglected(run)
        if not any(run.needs_a_process() for run in self.ledger.unfinished()):
            require(not self.audit.holder(), "waiting is free", "an idle session is held")

    def _any_dead(self):
        return any(process.crashed for process in self.processes)

    def _check_not_neglected(self, run):
        ledger, now = self.ledger, self.clock.now()
        require(not ledger.could_start(run), "no wake-up is lost", f"{run} has a free slot")
        require(now < (run.parked_until or inf), "no wake-up is lost", f"{run} is still parked")
        run.asking = run.at_a_request()
        if run.needs_a_process() and run.status != "ready":  # A harness may wait for a slot.
            busy = self.actors.in_flight[run]
            busy = busy or (run.recoveries >= 2 and self.actors.in_flight.total())  # In isolation.
            room = run.count("started") < ledger.rights[run.thread.expert].steps
            stalled = run.status == "running" and run.has("approved") and room
            stalled = stalled or run.has_unread()
            require(busy and not stalled, "no wake-up is lost", f"{run} is neglected")
        for until in run.sleeps():
            require(now < until, "no wake-up is lost", f"{run} is still asleep")
        for join in run.joins.values():
            if not all(child.ended or child.stuck(or_soon=True) for child in join.runs):
                ticking = (join.deadline or 0) > now
                require(ticking, "no wake-up is lost", f"{run}'s timeout is {join.deadline}")
