"""The limiter, as a step sees it: ask before each request, and say how that ended."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from retinue.core.errors import StorageError
from retinue.core.rules.retries import LONGEST_RETRY_AFTER
from retinue.core.step import Fault, Reply
from retinue.definitions.model_limit import ModelLimit, limit_key
from retinue.dispatch.supervision import supervise
from retinue.engine.clock import Clock, sleep_until
from retinue.engine.limiter.gate import Admission, Gate, Report
from retinue.engine.limiter.ledger import limits_on
from retinue.engine.limiter.permits import Permit, Wait
from retinue.engine.limiter.places import Request
from retinue.engine.limiter.waking import Sessions
from retinue.engine.live import LiveSession
from retinue.store.database import Database
from retinue.store.model_queue import ModelQueue

log = logging.getLogger(__name__)

DEFAULT_PAUSE = 1.0  # seconds, after a 429 that does not say
CLOSE_TIMEOUT = 2.0
WEIGHT = 0.2  # of the latest reply, in what is typical

_UNLIMITED = Permit()


@dataclass
class _Typical:
    """Of one model's recent replies in this process."""

    seconds: float = 10
    output_tokens: float = 0
    replies: int = 0

    def add(self, seconds: float, output_tokens: int) -> None:
        self.replies += 1
        weight = max(WEIGHT, 1 / self.replies)
        self.seconds += weight * (seconds - self.seconds)
        self.output_tokens += weight * (output_tokens - self.output_tokens)


class ModelLimiter:
    """`limits` are by `limit_key`. A model that has none costs no query."""

    def __init__(
        self,
        limits: Mapping[str, ModelLimit],
        db: Database,
        clock: Clock,
        heartbeat_timeout: float,
        sessions: Sessions,
    ) -> None:
        self._limits = limits
        self._clock = clock
        self._typical: defaultdict[str, _Typical] = defaultdict(_Typical)
        self._misnamed: set[str] = set()
        self._gates = {
            provider: Gate(ModelQueue(db, provider), limits, clock, heartbeat_timeout, sessions)
            for provider in {key.partition(":")[0] for key in limits}
        }

    async def run(self) -> None:
        """Until cancelled. With no limits, it returns at once."""
        async with asyncio.TaskGroup() as tasks:
            for provider, gate in self._gates.items():
                tasks.create_task(supervise(f"limiter of {provider}", gate.run))

    async def close(self) -> None:
        """Once `run` has stopped, and no request is under way."""
        with suppress(StorageError, TimeoutError):
            async with asyncio.timeout(CLOSE_TIMEOUT):
                for gate in self._gates.values():
                    await gate.leave()

    def is_paused(self, model: str) -> bool:
        """Whether a 429 has paused it, as far as this process has heard."""
        gate = self._gates.get((model := limit_key(model)).partition(":")[0])
        return gate is not None and gate.paused_until.get(model, 0) > self._clock.now()

    async def ask(
        self, session: LiveSession, run_id: str, model: str, tokens: int
    ) -> Permit | Wait:
        """`tokens` estimates the input. This may take a moment, to keep requests apart."""
        if not self._limits:
            return _UNLIMITED
        self._warn_if_misnamed(model := limit_key(model))
        if not limits_on(model, self._limits):
            return _UNLIMITED
        gate, typical, clock = self._gate_of(model), self._typical[model], self._clock
        tokens += round(typical.output_tokens)
        request = partial(
            Request, (session.id, run_id), session.tenant, model, tokens, typical.seconds
        )
        answer = await gate.ask(request(clock.now()))
        while isinstance(answer, Admission):
            try:
                await sleep_until(clock, answer.start)
            except asyncio.CancelledError:
                gate.withdraw(answer)
                raise
            if gate.paused_until.get(model, 0) <= clock.now():
                return Permit(partial(self._release, answer))
            gate.withdraw(answer)
            answer = await gate.ask(request(clock.now(), answer.waiter))
        return answer

    def _release(self, admission: Admission, outcome: Reply | Fault | None) -> None:
        """Where no usage is reported, the estimate stands."""
        model, counted, now = admission.waiter.model, admission.waiter.tokens, self._clock.now()
        more = ((outcome and outcome.usage.total_tokens) or counted) - counted
        pause_until = None
        if isinstance(outcome, Reply):
            self._typical[model].add(now - admission.start, outcome.usage.output_tokens)
        elif outcome and outcome.code == "model_rate_limited":
            pause_until = now + min(outcome.retry_after or DEFAULT_PAUSE, LONGEST_RETRY_AFTER)
        at = now if more > 0 else admission.start
        self._gate_of(model).release(Report(model, more, at, pause_until))

    def _gate_of(self, model: str) -> Gate:
        return self._gates[model.partition(":")[0]]

    def _warn_if_misnamed(self, model: str) -> None:
        """A key without its provider reads as a provider's name, and so limits nothing."""
        provider, _, name = model.partition(":")
        if name in self._limits and name != provider and model not in self._misnamed:
            self._misnamed.add(model)
            log.warning("model_limits[%r] does not apply to %s. Use the whole name.", name, model)
