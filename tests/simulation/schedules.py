"""Schedules that any driver may fire: into the simulated session, or into a new one each time."""

from collections import Counter
from datetime import UTC, datetime
from math import inf

from retinue import Flow, ToolContext, flow
from tests.simulation.audit import SESSION
from tests.simulation.books import SCHEDULED, require

ONCE = "an instant fires exactly once"
LINES = {"* * * * *": 60, "*/5 * * * *": 300, "0 * * * *": 3600}  # with their periods


async def _sweep(context: ToolContext) -> None:
    context.deps.world.schedules.swept[context.session_id] += 1


@flow
async def chore(flow: Flow, prompt: str) -> None:
    await flow.step("sweep", _sweep)


class RandomSchedule:
    def __init__(self, world, name, expert, prompt, session_id):
        rng, self._clock = world.rng, world.clock
        self.name, self.session_id, self.overlap = name, session_id, rng.random() < 0.4
        self._what = expert, prompt
        self._line = rng.choice([*LINES, *LINES, None])
        self._at = self._clock.now() + rng.choice([1, 40, 900])  # if it has no line
        self._on_since = self._clock.now()  # None unless it is known not to be paused
        self._pauses = []  # from when it was acknowledged, until a resume was first tried

    async def set(self, app):
        timing = (
            {"cron": self._line} if self._line else {"at": datetime.fromtimestamp(self._at, UTC)}
        )
        options = {"session_id": self.session_id, "overlap": self.overlap, **timing}
        await app.schedules.set(self.name, *self._what, **options)

    async def pause(self, app):
        self._on_since = None
        await app.schedules.pause(self.name)
        self._pauses.append([self._clock.now(), inf])

    async def resume(self, app):
        for pause in self._pauses:
            pause[1] = min(pause[1], self._clock.now())
        await app.schedules.resume(self.name)
        self._on_since = self._on_since or self._clock.now()

    def check_instants(self, runs):
        instants, now = [run.due_at for run in runs], self._clock.now()
        require(instants == sorted(set(instants)), ONCE, f"{self.name} fired for {instants}")
        for at in instants:
            require(at == self._latest(at) and at <= now, ONCE, f"{self.name} has no instant {at}")
            paused = self._line and any(start < at <= end for start, end in self._pauses)
            require(not paused, ONCE, f"{self.name} fired for {at}, when it was paused")
        if self._on_since and (latest := self._latest(now)):
            due = latest > self._on_since or not self._line
            require(latest in instants or not due, ONCE, f"{self.name} missed {latest}")

    def _latest(self, now):
        if self._line:
            return now - now % LINES[self._line]
        return self._at if self._at <= now else None


class RandomSchedules:
    def __init__(self, world, prompt):
        self._world, rng = world, world.rng
        self.all, self.experts = [], []
        self.swept = Counter()  # by session
        if rng.random() < 0.3:
            self.all.append(RandomSchedule(world, "again", world.definition, prompt, SESSION))
        if rng.random() < 0.15:
            self.all.append(RandomSchedule(world, "afresh", chore, "Sweep.", None))
            self.experts.append(chore)

    async def change(self, process):
        schedule, rng = self._world.rng.choice(self.all), self._world.rng
        changes = [schedule.pause, schedule.resume, schedule.resume]
        await rng.choice(changes + [schedule.set] * process.drives)(process.app)

    async def check(self, app):
        """While nothing moves. Returns how often each outcome occurred."""
        outcomes = Counter()
        for schedule in self.all:
            runs = (await app.schedules.list_runs(schedule.name, limit=1000))[::-1]
            schedule.check_instants(runs)
            for run in runs:
                require(_is_explained(schedule, run), ONCE, f"{schedule.name} has {run}")
                outcomes[f"schedule: {run.outcome}"] += 1
            if schedule.session_id:
                self._check_turns(schedule, runs)
            else:
                outcomes["schedule: in a new session"] += await self._check_sessions(app, runs)
        return outcomes

    def _check_turns(self, schedule, runs):
        facts = [fact for commit in self._world.audit.commits for fact in commit]
        ends = {fact.run_id: fact for fact in facts if fact.type == "run.ended"}
        turns = {fact.run_id: fact for fact in facts if _is_scheduled(fact)}
        started = [run.turn_id for run in runs if run.outcome == "started"]
        require(sorted(started) == sorted(turns), ONCE, f"{started} became {[*turns]}")
        last = None
        for run in runs if not schedule.overlap else ():
            if run.outcome == "failed":
                continue
            end = ends.get(last)
            if run.outcome == "skipped":
                right = last and (not end or end.at >= run.due_at)
            else:
                right = not last or (end and end.cursor < turns[run.turn_id].cursor)
            require(right, "a schedule skips only to avoid overlap", f"{run} follows {last}, {end}")
            last = run.turn_id or last

    async def _check_sessions(self, app, runs):
        started = {run.session_id: [run.turn_id] for run in runs if run.outcome == "started"}
        turns, listed = {}, await app.list_sessions(limit=1000)
        for id in (info.id for info in listed if info.id != SESSION):
            turns[id] = [turn.id for turn in await (await app.get_session(id)).list_turns()]
            require(self.swept[id] <= 1, "no step runs twice", f"in {id}")
        used = {id: ids for id, ids in turns.items() if ids}
        failed = sum(run.outcome == "failed" for run in runs)
        right = used == started and len(turns) - len(used) <= failed
        require(right, ONCE, f"{started} became {turns}")
        return len(used)


def _is_explained(schedule, run):
    if run.outcome == "failed":  # The clock may jump while a hook is checking the prompt.
        return "Limits.hook_time" in run.error.message
    return run.outcome == "started" or (run.outcome == "skipped" and not schedule.overlap)


def _is_scheduled(fact):
    prompted = fact.type == "run.queued" and not (fact.parent_id or fact.retry_of)
    return prompted and fact.content[0].text.startswith(SCHEDULED)
