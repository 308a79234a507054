"""One request to a runtime: the host that it is given, and the watch that is kept on it."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from retinue.core.budget import Price, at_price
from retinue.core.content import storable
from retinue.core.context.tokens import BYTES_PER_TOKEN
from retinue.core.errors import RetinueError
from retinue.core.output import Delta
from retinue.core.state import Run
from retinue.core.step import Fault, Reply, ToolSpec, TranscriptView, Workplace
from retinue.core.usage import Usage
from retinue.core.work import TakeStep
from retinue.engine.clock import Expired, Expiry
from retinue.engine.driver import Driver
from retinue.engine.effects.harness import OpenedStep
from retinue.engine.experts.loaded import LoadedExpert
from retinue.tools.user_code import call_user, describe

log = logging.getLogger(__name__)


class StepHost:
    def __init__(
        self,
        driver: Driver,
        run: Run,
        instructions: str,
        tools: Sequence[ToolSpec],
        step: OpenedStep | None,
        output_schema: Mapping[str, Any] | None = None,
    ) -> None:
        """Without a `step`, the request is an aside: it is not shown, and may have no effects."""
        self.instructions = instructions
        self.tools = tools
        self.note = ""
        self.output_schema = output_schema
        self._usage = Usage(requests=1)
        self._final: Usage | None = None
        self._said = 0  # characters
        self._driver, self._run, self._step = driver, run, step
        self._opened: OpenedStep | None = None
        self._heard_at = driver.session.clock.now()

    def show(self, channel: Literal["message", "thought"], text: str) -> None:
        self.progress()
        self._said += len(text)
        run = self._run
        if text and self._step and self._driver.running(run.id):
            delta = Delta(channel, storable(text), run.turn_id, run.thread_id, run.id)
            self._driver.session.show(delta)

    def progress(self, usage: Usage | None = None) -> None:
        self._heard_at = self._driver.session.clock.now()
        self._usage = usage or self._usage

    async def workplace(self) -> Workplace:
        assert self._step is not None
        return await self._driver.workplace(self._step.context)

    async def open(self) -> OpenedStep:
        assert self._step is not None
        self._opened = self._step
        await self._opened.open()
        return self._opened

    async def ask(
        self, expert: LoadedExpert, transcript: TranscriptView, tokens: int
    ) -> Reply | Fault:
        """`tokens` is our estimate of the request's size."""
        traces, price = self._driver.traces, expert.expert.price
        listed = (await expert.runtime.traits()).price
        step = TakeStep(self._run.id, self._run.step)
        self._driver.session.requests[step] = lambda: self._so_far(tokens, price, listed)
        with traces.model_call(
            self._run, expert.runtime.name, self.instructions, transcript
        ) as end:
            outcome = await self._watch(expert, transcript)
            outcome = replace(outcome, usage=at_price(outcome.usage, price))
            self._final = outcome.usage
            end(outcome)
        if self._opened and isinstance(outcome, Reply):
            await self._opened.close()
        return outcome

    def _so_far(self, tokens: int, price: Price | None, listed: Price | None) -> Usage:
        """What the provider has reported, with estimates for what it has not."""
        if self._final is not None:
            return self._final
        reported = self._usage
        usage = replace(
            reported,
            input_tokens=reported.input_tokens or tokens,
            output_tokens=max(reported.output_tokens, self._said // BYTES_PER_TOKEN),
            estimated=True,
        )
        return at_price(usage, price or listed)

    async def _watch(self, expert: LoadedExpert, transcript: TranscriptView) -> Reply | Fault:
        self.progress()
        try:
            async with Expiry(self._driver.session.clock, self._stalls_at):
                outcome: Reply | Fault = await call_user(expert.runtime.step, transcript, self)
        except Expired:
            who, silence = self._patience()
            why = f"The {who} was silent for {silence:g} s (Limits.{who}_silence)."
            return Fault("model_stalled", why, self._usage, retryable=True)
        except RetinueError as refusal:
            return Fault(refusal.code, str(refusal))
        except Exception as error:
            log.exception("The runtime of %s failed", self._run.expert_id)
            return Fault("runtime_failed", describe(error), self._usage)
        return outcome

    def _patience(self) -> tuple[str, float]:
        limits = self._driver.limits
        return (
            ("harness", limits.harness_silence) if self._opened else ("model", limits.model_silence)
        )

    def _stalls_at(self) -> float:
        excused = self._opened.kept_waiting_until if self._opened else 0
        return max(self._heard_at, excused) + self._patience()[1]
