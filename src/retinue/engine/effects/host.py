"""One request to a runtime: the host that it is given, and the watch that is kept on it."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from retinue.core.budget import Price, at_price
from retinue.core.content import storable
from retinue.core.context.tokens import BYTES_PER_TOKEN
from retinue.core.errors import RetinueError
from retinue.core.facts import RequestCut, RequestSpec
from retinue.core.output import Delta
from retinue.core.state import Run
from retinue.core.step import Fault, Reply, ToolSpec, TranscriptView, Workplace
from retinue.core.usage import Usage
from retinue.core.work import TakeStep
from retinue.engine.clock import Expired, Expiry
from retinue.engine.driver import Driver
from retinue.engine.effects.harness import OpenedStep
from retinue.engine.effects.requests import StepRequest
from retinue.engine.experts.models import LoadedModel
from retinue.engine.limiter.permits import Permit
from retinue.tools.user_code import call_user, describe

log = logging.getLogger(__name__)


class StepHost:
    """Until `offer` is called, its request is an aside: it is not shown, and has no effects."""

    def __init__(
        self, driver: Driver, run: Run, model: LoadedModel, permit: Permit, spec: RequestSpec | None
    ) -> None:
        self.instructions = self.note = ""
        self.tools: Sequence[ToolSpec] = ()
        self.output_schema: Mapping[str, Any] | None = None
        self._model, self._permit, self._spec = model, permit, spec
        self._usage = Usage(requests=1)
        self._final: Usage | None = None
        self._said = 0  # characters
        self._driver, self._run = driver, run
        self._step: OpenedStep | None = None
        self._opened: OpenedStep | None = None
        self._heard_at = driver.session.clock.now()

    def offer(self, request: StepRequest, step: OpenedStep) -> None:
        """Make it the thread's own request."""
        self.instructions, self.note = request.instructions, request.note
        self.tools, self._step = request.toolbox.on_offer, step
        self.output_schema = step.expert.structure.schema if step.expert.structure else None

    def show(self, channel: Literal["message", "thought"], text: str) -> None:
        self.progress()
        self._said += len(text)
        run = self._run
        if text and self._step and self._step.expert.hooks.streams and self._driver.running(run.id):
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
        self,
        transcript: TranscriptView,
        tokens: int,
        review: Callable[[Reply], Awaitable[Reply]] | None = None,
    ) -> Reply | Fault:
        """`tokens` estimates the request's size. Only what `review` leaves is traced."""
        run, model, traces = self._run, self._model, self._driver.traces
        with traces.model_call(run, model.runtime.name, self.instructions, transcript) as end:
            outcome = await self._send(transcript, tokens)
            if review and isinstance(outcome, Reply):
                outcome = await review(outcome)
            end(outcome)
        if self._opened and isinstance(outcome, Reply):
            await self._opened.close()
        return outcome

    async def _send(self, transcript: TranscriptView, tokens: int) -> Reply | Fault:
        outcome = None
        try:
            price, step = (await self._model.traits()).price, TakeStep(self._run.id, self._run.step)
            self._driver.session.requests[step] = lambda: RequestCut(
                self._so_far(tokens, price), self._spec, self._driver.session.feed.said(step.run_id)
            )
            outcome = await self._watch(transcript)
        finally:
            self._permit.release(outcome)
        self._final = at_price(outcome.usage, self._model.price)
        return replace(outcome, usage=self._final)

    def _so_far(self, tokens: int, price: Price | None) -> Usage:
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
        return at_price(usage, price)

    async def _watch(self, transcript: TranscriptView) -> Reply | Fault:
        self.progress()
        try:
            async with Expiry(self._driver.session.clock, self._stalls_at):
                outcome: Reply | Fault = await call_user(self._model.runtime.step, transcript, self)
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
