"""What all processes have used of one provider's limits, and the rule for who may go. No I/O."""

from collections.abc import Iterable, Mapping
from math import ceil, inf

import msgspec
from msgspec import Struct

from retinue.definitions.model_limit import ModelLimit
from retinue.store.model_queue import Waiter

MINUTE = 60
SPACING = 1.03
"""Requests go a little further apart than they must, as some take longer to arrive than others."""


class Share(Struct):
    """One process's part, which it states afresh in every write."""

    seen_at: float
    in_flight: dict[str, int]  # by model
    has_waiters: bool


class Record(Struct):
    """The stored form. A key is a model or its provider."""

    shares: dict[str, Share] = {}  # by holder
    next_request: dict[str, float] = {}  # by key
    tokens: dict[str, dict[int, int]] = {}  # by key, and then by second
    paused_until: dict[str, float] = {}  # by model
    queued: list[str] = []  # the models that may have waiters


def limits_on(model: str, limits: Mapping[str, ModelLimit]) -> dict[str, ModelLimit]:
    return {key: limits[key] for key in (model, model.partition(":")[0]) if key in limits}


class Ledger:
    """A record as of `now`, read in the light of the limits."""

    def __init__(self, stored: bytes | None, limits: Mapping[str, ModelLimit], now: float) -> None:
        self.record = msgspec.msgpack.decode(stored, type=Record) if stored else Record()
        self.now = now
        self._limits = limits

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self.record)

    def due(self, waiters: Iterable[Waiter], within: float) -> list[Waiter]:
        """Who could start within so many seconds, if all of them came, in this order.

        Nobody passes a waiter at the limit that holds it up, so a large request is not starved.
        """
        trial = Ledger(self.encode(), self._limits, self.now)
        trial.record.shares[""] = share = Share(self.now, {}, False)
        due: list[Waiter] = []
        full: set[str] = set()
        for waiter in waiters:
            if full.isdisjoint(limits_on(waiter.model, self._limits)):
                times = trial.free_at(waiter)
                if late := {key for key, at in times.items() if at > self.now + within}:
                    full |= late
                else:
                    trial.take(waiter, share)
                    due.append(waiter)
        return due

    def free_at(self, waiter: Waiter) -> dict[str, float]:
        """When each key has room for it. Nobody knows when a request in flight will end."""
        times = {waiter.model: max(self.now, self.record.paused_until.get(waiter.model, 0))}
        for key, limit in limits_on(waiter.model, self._limits).items():
            at = max(times.get(key, 0), self.record.next_request.get(key, 0))
            if limit.tokens_per_minute:
                at = max(at, self._room_at(key, limit.tokens_per_minute - waiter.tokens))
            if limit.concurrency and self._in_flight(key) >= limit.concurrency:
                at = inf
            times[key] = at
        return times

    def take(self, waiter: Waiter, share: Share) -> float:
        """Count a request that is due. Returns the time at which it may start."""
        start, limits = max(self.free_at(waiter).values()), limits_on(waiter.model, self._limits)
        for key, limit in limits.items():
            if limit.requests_per_minute:
                self.record.next_request[key] = start + SPACING * MINUTE / limit.requests_per_minute
        if any(limit.concurrency for limit in limits.values()):
            share.in_flight[waiter.model] = share.in_flight.get(waiter.model, 0) + 1
        self.count_tokens(waiter.model, waiter.tokens, start)
        return start

    def count_tokens(self, model: str, tokens: int, at: float) -> None:
        """A negative number corrects an estimate that was counted at that time."""
        for key, limit in limits_on(model, self._limits).items():
            if limit.tokens_per_minute:
                counted, second = self.record.tokens.get(key, {}), ceil(at)
                counted[second] = max(counted.get(second, 0) + tokens, 0)
                recent = {s: n for s, n in counted.items() if n and s + MINUTE > self.now}
                self.record.tokens[key] = recent

    def pause(self, model: str, until: float) -> None:
        self.record.paused_until[model] = max(until, self.record.paused_until.get(model, 0))

    def estimate(self, waiter: Waiter, ahead: int, duration: float) -> float:
        """When its turn may come, if those ahead are like it, and each takes `duration`."""
        paces = [0.0]
        for limit in limits_on(waiter.model, self._limits).values():
            paces.append(duration / (limit.concurrency or inf))
            paces.append(SPACING * MINUTE / (limit.requests_per_minute or inf))
            paces.append(MINUTE * min(waiter.tokens / (limit.tokens_per_minute or inf), 1))
        known = max((at for at in self.free_at(waiter).values() if at < inf), default=self.now)
        return known + ahead * max(paces)

    def _in_flight(self, key: str) -> int:
        counts = (each for share in self.record.shares.values() for each in share.in_flight.items())
        return sum(count for model, count in counts if key in (model, model.partition(":")[0]))

    def _room_at(self, key: str, most: int) -> float:
        """When no more than `most` tokens count. A request above the whole limit goes alone."""
        counted = 0
        for second, tokens in sorted(self.record.tokens.get(key, {}).items(), reverse=True):
            if (counted := counted + tokens) > most:
                return second + MINUTE
        return 0
