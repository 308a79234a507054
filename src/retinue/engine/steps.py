"""Taking one step: ask the runtime, plan the calls in its reply, and commit the outcome."""

import logging
import random
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from retinue.core.commands import BeginStep, RecordFault, RecordReply
from retinue.core.content import ToolCall, storable
from retinue.core.output import Delta
from retinue.core.state import Run
from retinue.core.step import Fault, Reply, ToolSpec
from retinue.core.usage import Usage
from retinue.core.work import TakeStep
from retinue.engine.clock import Expired, expire_at, sleep_until
from retinue.engine.driver import Driver
from retinue.engine.lineup import ReadyExpert
from retinue.store.ids import new_id
from retinue.tools.offer import Site
from retinue.tools.toolbox import Toolbox
from retinue.tools.user_code import call_user, describe

log = logging.getLogger(__name__)


async def take_step(driver: Driver, step: TakeStep) -> None:
    if (run := driver.running(step.run_id)) is None:
        return
    if run.retry_at is not None:
        await sleep_until(driver.session.clock, run.retry_at)
    if (admitted := await driver.admit(run)) is None:
        return
    expert, site = admitted
    toolbox = await expert.toolbox.at(site)
    await driver.commit(BeginStep(run.id, step.step))
    if driver.running(run.id) is None:
        return
    outcome = await _ask(driver, run, expert, toolbox, site)
    if isinstance(outcome, Reply):
        await driver.commit(await _planned(run, expert, toolbox, site, outcome))
    else:
        await driver.commit(RecordFault(run.id, step.step, outcome, random.random()))


class StepHost:
    def __init__(self, driver: Driver, run: Run, tools: Sequence[ToolSpec]) -> None:
        self.instructions = ""
        self.tools = tools
        self.usage = Usage(requests=1)
        self._driver, self._run = driver, run
        self._heard_at = driver.session.clock.now()

    def show(self, channel: Literal["message", "thought"], text: str) -> None:
        self.progress()
        run = self._run
        if text and self._driver.running(run.id):
            delta = Delta(channel, storable(text), run.turn_id, run.thread_id, run.id)
            self._driver.session.feed.show(delta)

    def progress(self, usage: Usage | None = None) -> None:
        self._heard_at = self._driver.session.clock.now()
        self.usage = usage or self.usage

    def stalls_at(self) -> float:
        return self._heard_at + self._driver.limits.model_silence


async def _ask(
    driver: Driver, run: Run, expert: ReadyExpert, toolbox: Toolbox, site: Site
) -> Reply | Fault:
    transcript = site.transcript
    host = StepHost(driver, run, toolbox.on_offer(transcript))
    instructions = expert.expert.instructions
    try:
        if callable(instructions):
            instructions = await call_user(instructions, site.context)
        if not isinstance(instructions, str):
            raise TypeError(f"it returned {type(instructions).__name__}, not text")
    except Exception as error:
        why = f"The instructions function of {run.expert_id} failed. {describe(error)}"
        return Fault("instructions_failed", why)
    host.instructions = storable("\n\n".join(filter(None, [instructions, *toolbox.instructions])))
    try:
        async with expire_at(driver.session.clock, host.stalls_at):
            outcome: Reply | Fault = await call_user(expert.runtime.step, transcript, host)
    except Expired:
        why = f"The model was silent for {driver.limits.model_silence:g} s (Limits.model_silence)."
        return Fault("model_stalled", why, host.usage, retryable=True)
    except Exception as error:
        log.exception("The runtime of %s failed", run.expert_id)
        return Fault("runtime_failed", describe(error), host.usage)
    return outcome


async def _planned(
    run: Run, expert: ReadyExpert, toolbox: Toolbox, site: Site, reply: Reply
) -> RecordReply:
    parts = tuple(
        replace(part, id=new_id("call", 16)) if isinstance(part, ToolCall) else part
        for part in reply.parts
    )
    plans = [
        await toolbox.plan(call, site.of_call(call.id))
        for call in parts
        if isinstance(call, ToolCall)
    ]
    defined = expert.definition if expert.definition.digest != site.transcript.definition else None
    reply = replace(reply, parts=parts)
    return RecordReply(run.id, run.step, reply, tuple(plans), expert.role, defined)
