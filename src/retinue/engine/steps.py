"""Taking one step: ask the runtime, plan the calls in its reply, and commit the outcome."""

import random

from msgspec.structs import replace

from retinue.core.commands import BeginStep, RecordFault, RecordReply, RecordSummary
from retinue.core.content import ToolCall, storable, text_of
from retinue.core.state import Run
from retinue.core.step import Fault, Reply
from retinue.core.tokens import tokens_in_text
from retinue.core.work import TakeStep
from retinue.engine.clock import sleep_until
from retinue.engine.driver import Driver
from retinue.engine.host import StepHost
from retinue.engine.lineup import ReadyExpert
from retinue.engine.open_step import OpenedStep
from retinue.engine.window import Window
from retinue.store.ids import new_id
from retinue.tools.offer import Site
from retinue.tools.toolbox import Toolbox
from retinue.tools.user_code import call_user, describe


async def take_step(driver: Driver, step: TakeStep) -> None:
    if (run := driver.running(step.run_id)) is None:
        return
    if run.retry_at is not None:
        await sleep_until(driver.session.clock, run.retry_at)
    trace = driver.traces.begin_run(run)
    if (admitted := await driver.admit(run)) is None:
        return
    expert, site = admitted
    toolbox, traits = await expert.toolbox.at(site), await expert.traits()
    unpriced = None if traits.priced else expert.runtime.name
    if not driver.session.is_moot(begin := BeginStep(run.id, step.step, unpriced, trace)):
        await driver.commit(begin)
    if driver.running(run.id) is None:
        return
    outcome = await _ask(driver, run, expert, toolbox, site, traits.window)
    if isinstance(outcome, Fault):
        await driver.commit(RecordFault(run.id, step.step, outcome, random.random()))
    else:
        await driver.commit(outcome)


async def _ask(
    driver: Driver, run: Run, expert: ReadyExpert, toolbox: Toolbox, site: Site, size: int | None
) -> RecordReply | RecordSummary | Fault:
    """A step that finds the window full writes a summary, and leaves the answer to the next."""
    added = () if run.parent_id else driver.session.state.added_instructions
    try:
        instructions = await _instructions(expert, site, [*toolbox.instructions, *added])
    except Exception as error:
        why = f"The instructions function of {run.expert_id} failed. {describe(error)}"
        return Fault("instructions_failed", why)
    step = OpenedStep(driver, run, expert, toolbox, site)
    schema = expert.structure.schema if expert.structure else None
    host = StepHost(driver, run, instructions, toolbox.on_offer(), step, schema)
    overhead = toolbox.tokens + tokens_in_text(instructions)
    window = Window(site.transcript, expert, size, overhead)
    if summary := window.summary_due():
        return await window.summarise(driver, run, summary)
    outcome = await host.ask(expert, site.transcript)
    if isinstance(outcome, Fault):
        return window.learn_from(outcome)
    return await driver.persist(lambda: _planned(run, expert, toolbox, site, outcome))


async def _instructions(expert: ReadyExpert, site: Site, more: list[str]) -> str:
    own = expert.expert.instructions
    if callable(own):
        own = await call_user(own, site.context)
    if not isinstance(own, str):
        raise TypeError(f"it returned {type(own).__name__}, not text")
    structure = expert.structure.instructions if expert.structure else ""
    return storable("\n\n".join(filter(None, [own, *more, structure])))


async def _planned(
    run: Run, expert: ReadyExpert, toolbox: Toolbox, site: Site, reply: Reply
) -> RecordReply:
    parts = tuple(
        replace(part, id=new_id("call", 16)) if isinstance(part, ToolCall) else part
        for part in reply.parts
    )
    calls = [part for part in parts if isinstance(part, ToolCall)]
    plans = tuple([await toolbox.plan(call, site.of_call(call.id)) for call in calls])
    output = objection = None
    if expert.structure and not calls:
        output, objection = expert.structure.judge(text_of(parts))
    defined = expert.definition if expert.definition.digest != site.transcript.definition else None
    reply = replace(reply, parts=parts)
    return RecordReply(run.id, run.step, reply, plans, expert.role, defined, output, objection)
