"""One request to a runtime: the host that it is given, and the watch that is kept on it."""

import logging
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from retinue.core.budget import at_price
from retinue.core.content import storable
from retinue.core.output import Delta
from retinue.core.state import Run
from retinue.core.step import Fault, Reply, ToolSpec, TranscriptView
from retinue.core.usage import Usage
from retinue.engine.clock import Expired, expire_at
from retinue.engine.driver import Driver
from retinue.engine.lineup import ReadyExpert
from retinue.tools.user_code import call_user, describe

log = logging.getLogger(__name__)


class StepHost:
    def __init__(
        self,
        driver: Driver,
        run: Run,
        instructions: str,
        tools: Sequence[ToolSpec],
        *,
        live: bool = True,
    ) -> None:
        self.instructions = instructions
        self.tools = tools
        self._usage = Usage(requests=1)
        self._driver, self._run, self._live = driver, run, live
        self._heard_at = driver.session.clock.now()

    def show(self, channel: Literal["message", "thought"], text: str) -> None:
        self.progress()
        run = self._run
        if text and self._live and self._driver.running(run.id):
            delta = Delta(channel, storable(text), run.turn_id, run.thread_id, run.id)
            self._driver.session.show(delta)

    def progress(self, usage: Usage | None = None) -> None:
        self._heard_at = self._driver.session.clock.now()
        self._usage = usage or self._usage

    async def ask(self, expert: ReadyExpert, transcript: TranscriptView) -> Reply | Fault:
        traces = self._driver.traces
        with traces.model_call(
            self._run, expert.runtime.name, self.instructions, transcript
        ) as end:
            outcome = await self._watch(expert, transcript)
            outcome = replace(outcome, usage=at_price(outcome.usage, expert.expert.price))
            end(outcome)
        return outcome

    async def _watch(self, expert: ReadyExpert, transcript: TranscriptView) -> Reply | Fault:
        silence = self._driver.limits.model_silence
        self.progress()
        try:
            async with expire_at(self._driver.session.clock, lambda: self._heard_at + silence):
                outcome: Reply | Fault = await call_user(expert.runtime.step, transcript, self)
        except Expired:
            why = f"The model was silent for {silence:g} s (Limits.model_silence)."
            return Fault("model_stalled", why, self._usage, retryable=True)
        except Exception as error:
            log.exception("The runtime of %s failed", self._run.expert_id)
            return Fault("runtime_failed", describe(error), self._usage)
        return outcome
