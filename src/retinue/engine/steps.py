"""Taking one step: ask the runtime, plan the calls in its reply, and commit the outcome."""

import random
from functools import partial

from msgspec.structs import replace

from retinue.core.commands import BeginStep, RecordFault, RecordReply
from retinue.core.content import ToolCall, storable, text_of
from retinue.core.state import Run
from retinue.core.step import Fault, Reply, Traits
from retinue.core.steps import without_runaway_calls
from retinue.core.summaries import request_size
from retinue.core.tokens import tokens_in_text
from retinue.core.transcript import Transcript
from retinue.core.work import TakeStep
from retinue.engine.driver import Driver
from retinue.engine.host import StepHost
from retinue.engine.lineup import ReadyExpert
from retinue.engine.open_step import OpenedStep
from retinue.engine.refusals import StepResult, Trial
from retinue.engine.window import Window
from retinue.store.ids import new_id
from retinue.tools.failures import explain_failure
from retinue.tools.offer import Site
from retinue.tools.toolbox import Toolbox
from retinue.tools.user_code import call_user


async def take_step(driver: Driver, step: TakeStep) -> None:
    try:
        await _take(driver, step)
    finally:
        driver.session.requests.pop(step, None)


async def _take(driver: Driver, step: TakeStep) -> None:
    if (run := driver.running(step.run_id)) is None:
        return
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
    if expert.runtime.stateful:  # It keeps the conversation, so we can leave nothing out.
        result = await _ask(driver, run, expert, toolbox, site, site.transcript, traits)
    else:
        trial = Trial(site.transcript)
        result = trial.judge(
            await _ask(driver, run, expert, toolbox, site, trial.transcript, traits)
        )
    await driver.commit(result)


async def _ask(
    driver: Driver,
    run: Run,
    expert: ReadyExpert,
    toolbox: Toolbox,
    site: Site,
    transcript: Transcript,
    traits: Traits,
) -> StepResult:
    """A step that finds the window full writes a summary, and leaves the answer to the next."""

    def failed(fault: Fault) -> RecordFault:
        answered_before = transcript.definition == expert.definition.digest
        fault = replace(fault, unreachable=fault.unreachable and not answered_before)
        return RecordFault(run.id, run.step, fault, random.random())

    added = () if run.parent_id else driver.session.state.added_instructions
    try:
        instructions = await _instructions(expert, site, [*toolbox.instructions, *added])
    except Exception as error:
        cause = await driver.persist(partial(explain_failure, error, site))
        why = f"The instructions function of {run.expert_id} failed. {cause}"
        return failed(Fault("instructions_failed", why))
    overhead = toolbox.tokens + tokens_in_text(instructions)
    window = Window(transcript, expert, traits.window, overhead)
    if summary := window.summary_due():
        written = await window.summarise(driver, run, summary)
        return failed(written) if isinstance(written, Fault) else written
    step = OpenedStep(driver, run, expert, toolbox, site)
    schema = expert.structure.schema if expert.structure else None
    host = StepHost(driver, run, instructions, toolbox.on_offer(), step, schema)
    outcome = await host.ask(expert, transcript, request_size(transcript, overhead))
    if isinstance(outcome, Fault):
        return failed(window.learn_from(outcome))
    reply = without_runaway_calls(outcome, driver.limits)
    return await driver.persist(lambda: _planned(run, expert, toolbox, site, reply))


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
