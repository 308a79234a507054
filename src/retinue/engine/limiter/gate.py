"""One process's part in one provider's limits.

It works in passes. Each reads the ledger and the front of the queue, decides on all that this
process has asked and reported since the last, and writes once, with a compare-and-swap.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from retinue.core.errors import StorageError
from retinue.definitions.model_limit import ModelLimit
from retinue.engine.clock import Clock, Signal, sleep_until
from retinue.engine.limiter.ledger import Ledger, Share, limits_on
from retinue.engine.limiter.permits import Wait
from retinue.engine.limiter.places import FRONT, Request, places_of
from retinue.engine.limiter.waking import Sessions, Waker
from retinue.store.database import Conflict, Statement
from retinue.store.ids import new_id
from retinue.store.model_queue import ModelQueue, RunKey, Waiter

log = logging.getLogger(__name__)

# Times, in seconds.
WAKE_AHEAD = 1.0  # A run is woken this long before its turn, as it takes a moment to come.
ADMIT_AHEAD = 1.5  # A shorter wait is not worth parking for.
BUSY_INTERVAL = 0.1
IDLE_INTERVAL = 2.0
SILENCE = 3.0  # After this, others wake a process's waiters.
BEATS_PER_TIMEOUT = 4
SHORTEST_PARK = 5.0
LONGEST_PARK = 600.0
KEPT = 60.0  # A place outlasts its run's parking by this much.

BATCH = 100


@dataclass(frozen=True)
class Admission:
    waiter: Waiter
    start: float


@dataclass(frozen=True)
class Report:
    """What a request's end has shown: `tokens` more than were counted, as of a time."""

    model: str
    tokens: int
    at: float
    pause_until: float | None = None


class Gate:
    def __init__(
        self,
        queue: ModelQueue,
        limits: Mapping[str, ModelLimit],
        clock: Clock,
        timeout: float,
        sessions: Sessions,
    ) -> None:
        """After `timeout` seconds of silence, a process's requests no longer count as in flight."""
        self.paused_until: dict[str, float] = {}  # by model, as far as this process knows
        self._queue = queue
        self._limits = limits
        self._clock = clock
        self._timeout = timeout
        self._holder = new_id("lim", 16)
        self._waker = Waker(sessions, clock, self._nudge)
        self._asked: dict[asyncio.Future[Admission | Wait], Request] = {}
        self._reports: list[Report] = []
        self._in_flight: Counter[str] = Counter()
        self._has_waiters = False
        self._last_start = self._next_pass = self._next_expiry = -inf
        self._nudged = Signal()

    async def ask(self, request: Request) -> Admission | Wait:
        """An admission must be released."""
        answer = asyncio.get_running_loop().create_future()
        self._asked[answer] = request
        self._nudge()
        try:
            return await answer  # type: ignore[no-any-return]
        except asyncio.CancelledError:
            if not answer.cancelled() and isinstance(admission := answer.result(), Admission):
                self.withdraw(admission)
            raise
        finally:
            self._asked.pop(answer, None)

    def release(self, report: Report) -> None:
        self._in_flight -= Counter([report.model])
        self._reports.append(report)
        if report.pause_until is not None:
            known = self.paused_until.get(report.model, 0)
            self.paused_until[report.model] = max(known, report.pause_until)
        self._nudge()

    def withdraw(self, admission: Admission) -> None:
        """The request was never sent."""
        self.release(Report(admission.waiter.model, -admission.waiter.tokens, admission.start))

    async def run(self) -> None:
        clock, failing = self._clock, False
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    while clock.now() < self._next_pass:
                        await self._nudged.wait(clock, until=self._next_pass)
                    self._next_pass = inf
                    try:
                        self._waker.expect(await self._pass(), tasks)
                        failing = False
                    except Conflict:
                        self._nudge()
                    except StorageError as error:
                        if not failing:
                            log.warning("Model limits are waiting for storage: %s", error)
                        failing = True
                        self._nudge()
                        await sleep_until(clock, clock.now() + SILENCE / BEATS_PER_TIMEOUT)
                    self._next_pass = min(self._next_pass, clock.now() + self._interval())
        finally:
            self._next_pass = -inf

    async def leave(self) -> None:
        """Hand back this process's share, so that nobody has to wait for its silence."""
        while self._last_start > -inf or self._has_waiters:
            version, stored = await self._queue.ledger()
            ledger = Ledger(stored, self._limits, self._clock.now())
            _enter(self._reports, ledger)
            ledger.record.shares[self._holder] = Share(0, {}, self._has_waiters)
            with suppress(Conflict):
                await self._queue.write(version, ledger.encode(), ())
                return

    def _nudge(self) -> None:
        self._next_pass = -inf
        self._nudged.fire()

    def _interval(self) -> float:
        """A run that is admitted, and has yet to start, must hear of a pause."""
        if self._has_waiters or self._last_start > self._clock.now():
            return BUSY_INTERVAL
        return min(IDLE_INTERVAL, self._timeout / BEATS_PER_TIMEOUT)

    async def _pass(self) -> list[RunKey]:
        """Returns the runs to wake. Nothing here changes until the write has landed."""
        asked = dict(list(self._asked.items())[:BATCH])
        reports, no_shows = self._reports.copy(), self._waker.no_shows.copy()
        version, stored = await self._queue.ledger()
        ledger = Ledger(stored, self._limits, self._clock.now())
        unchanged = ledger.encode()
        fronts = {model: await self._queue.front(model, FRONT) for model in ledger.record.queued}
        places = await places_of(list(asked.values()), fronts, self._queue, self._holder)
        ledger.now = self._clock.now()

        _enter(reports, ledger)
        changes = self._relieve_silent(ledger)
        share = self._own_share(ledger, adopted=bool(changes))
        for run, why in no_shows.items():
            ended = why == "ended"
            changes.append(
                self._queue.removal(run) if ended else self._queue.setting_aside(run, self._holder)
            )
        moved = {*no_shows, *(place.run for place in places)}
        staying = (each for front in fronts.values() for each in front if each.run not in moved)
        waiters = sorted([*staying, *places])
        due = set(ledger.due(waiters, ADMIT_AHEAD)).intersection(places)
        starts = {waiter: ledger.take(waiter, share) for waiter in sorted(due)}
        waiters = [waiter for waiter in waiters if waiter not in starts]

        answers: list[Admission | Wait] = []
        changes += [self._queue.removal(place.run) for place in places]
        for place, request in zip(places, asked.values(), strict=True):
            if place in starts:
                answers.append(Admission(place, starts[place]))
            else:
                answers.append(wait := _wait(ledger, place, waiters, request.duration))
                changes.append(self._queue.insertion(place, wait.until + KEPT))
                share.has_waiters = True
        queued = {model for model, front in fronts.items() if front}
        ledger.record.queued = sorted(queued.union(waiter.model for waiter in waiters))
        share.has_waiters &= bool(ledger.record.queued)
        self._beat(ledger, share, anyway=bool(changes))
        if changes or ledger.encode() != unchanged:
            await self._queue.write(version, ledger.encode(), [*changes, *self._expiry()])

        del self._reports[: len(reports)]
        for run in moved:
            self._waker.forget(run)
        self._has_waiters = share.has_waiters
        for model, until in ledger.record.paused_until.items():
            self.paused_until[model] = max(until, self.paused_until.get(model, 0))
        for future, answer in zip(asked, answers, strict=True):
            self._deliver(future, answer)
        if self._asked:
            self._nudge()
        return [each.run for each in ledger.due(waiters, WAKE_AHEAD) if each.holder == self._holder]

    def _relieve_silent(self, ledger: Ledger) -> list[Statement]:
        """Adopt the waiters of a process that is silent, and later free what it had in flight."""
        adoptions = []
        for holder, share in list(ledger.record.shares.items()):
            silence = 0 if holder == self._holder else ledger.now - share.seen_at
            if share.has_waiters and silence > min(SILENCE, self._timeout):
                adoptions.append(self._queue.adoption(holder, self._holder))
                share.has_waiters = False
            if silence > self._timeout:
                del ledger.record.shares[holder]
        return adoptions

    def _own_share(self, ledger: Ledger, *, adopted: bool) -> Share:
        """Stated afresh, so a lost write or a late heartbeat leaves nothing wrong for long."""
        share = ledger.record.shares.setdefault(self._holder, Share(ledger.now, {}, False))
        share.has_waiters |= adopted
        share.in_flight = {
            model: count
            for model, count in self._in_flight.items()
            if any(limit.concurrency for limit in limits_on(model, self._limits).values())
        }
        return share

    def _beat(self, ledger: Ledger, share: Share, *, anyway: bool) -> None:
        allowed = min(SILENCE, self._timeout) if share.has_waiters else self._timeout
        if not (share.has_waiters or share.in_flight):
            del ledger.record.shares[self._holder]
        elif anyway or ledger.now >= share.seen_at + allowed / BEATS_PER_TIMEOUT:
            share.seen_at = ledger.now

    def _expiry(self) -> list[Statement]:
        if (now := self._clock.now()) < self._next_expiry:
            return []
        self._next_expiry = now + KEPT
        return [self._queue.expiry(now)]

    def _deliver(self, future: asyncio.Future[Admission | Wait], answer: Admission | Wait) -> None:
        self._asked.pop(future, None)
        if isinstance(answer, Admission):
            self._in_flight[answer.waiter.model] += 1
            self._last_start = max(self._last_start, answer.start)
        if not future.cancelled():
            future.set_result(answer)
        elif isinstance(answer, Admission):
            self.withdraw(answer)


def _enter(reports: Sequence[Report], ledger: Ledger) -> None:
    for report in reports:
        ledger.count_tokens(report.model, report.tokens, report.at)
        if report.pause_until is not None:
            ledger.pause(report.model, report.pause_until)


def _wait(ledger: Ledger, waiter: Waiter, waiters: Sequence[Waiter], duration: float) -> Wait:
    """The time is a guess, and errs on the late side: a run that comes early parks again."""
    ahead = [each for each in waiters if each < waiter and each.model == waiter.model]
    unseen = waiter.round - ahead[FRONT - 1].round if len(ahead) >= FRONT else 0
    expected = ledger.estimate(waiter, len(ahead) + unseen, duration) - ledger.now
    seconds = max(expected, ledger.now - waiter.since) + SHORTEST_PARK
    return Wait(
        f"its turn at {waiter.model} (model_limits)", ledger.now + min(seconds, LONGEST_PARK)
    )
