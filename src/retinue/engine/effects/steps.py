"""Taking one step: ask the runtime, plan the calls in its reply, and commit the outcome."""

import random
from functools import partial

from msgspec.structs import replace

from retinue.core.commands import BeginStep, RecordFault, RecordReply
from retinue.core.content import ToolCall, storable, text_of
from retinue.core.context.summaries import request_size
from retinue.core.context.tokens import tokens_in_text
from retinue.core.context.transcript import Transcript
from retinue.core.rules.replies import without_runaway_calls
from retinue.core.state import Run
from retinue.core.step import Fault, Reply, Traits
from retinue.core.work import TakeStep
from retinue.engine.driver import Driver
from retinue.engine.effects.harness import OpenedStep
from retinue.engine.effects.host import StepHost
from retinue.engine.effects.refusals import StepResult, Trial
from retinue.engine.effects.window import Window
from retinue.engine.experts.loaded import LoadedExpert
from retinue.store.ids import new_id
from retinue.tools.bound import RunContext
from retinue.tools.failures import explain_failure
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
    expert, context = admitted
    toolbox, traits = await expert.toolbox.at(context), await expert.traits()
    unpriced = None if traits.priced else expert.runtime.name
    if not driver.session.is_moot(begin := BeginStep(run.id, step.step, unpriced, trace)):
        await driver.commit(begin)
    if driver.running(run.id) is None:
        return
    if expert.runtime.stateful:  # It keeps the conversation, so we can leave nothing out.
        result = await _ask(driver, run, expert, toolbox, context, context.transcript, traits)
    else:
        trial = Trial(context.transcript)
        result = trial.judge(
            await _ask(driver, run, expert, toolbox, context, trial.transcript, traits)
        )
    await driver.commit(result)


async def _ask(
    driver: Driver,
    run: Run,
    expert: LoadedExpert,
    toolbox: Toolbox,
    context: RunContext,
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
        instructions = await _instructions(expert, context, [*toolbox.instructions, *added])
    except Exception as error:
        cause = await driver.persist(partial(explain_failure, error, context))
        why = f"The instructions function of {run.expert_id} failed. {cause}"
        return failed(Fault("instructions_failed", why))
    overhead = toolbox.tokens + tokens_in_text(instructions)
    window = Window(transcript, expert, traits.window, overhead)
    if summary := window.summary_due():
        written = await window.summarise(driver, run, summary)
        return failed(written) if isinstance(written, Fault) else written
    step = OpenedStep(driver, run, expert, toolbox, context)
    schema = expert.structure.schema if expert.structure else None
    host = StepHost(driver, run, instructions, toolbox.on_offer(), step, schema)
    outcome = await host.ask(expert, transcript, request_size(transcript, overhead))
    if isinstance(outcome, Fault):
        return failed(window.learn_from(outcome))
    reply = without_runaway_calls(outcome, driver.limits)
    return await driver.persist(lambda: _planned(run, expert, toolbox, context, reply))


async def _instructions(expert: LoadedExpert, context: RunContext, more: list[str]) -> str:
    own = expert.expert.instructions
    if callable(own):
        own = await call_user(own, context.public)
    if not isinstance(own, str):
        raise TypeError(f"it returned {type(own).__name__}, not text")
    structure = expert.structure.instructions if expert.structure else ""
    return storable("\n\n".join(filter(None, [own, *more, structure])))


async def _planned(
    run: Run, expert: LoadedExpert, toolbox: Toolbox, context: RunContext, reply: Reply
) -> RecordReply:
    parts = tuple(
        replace(part, id=new_id("call", 16)) if isinstance(part, ToolCall) else part
        for part in reply.parts
    )
    calls = [part for part in parts if isinstance(part, ToolCall)]
    plans = tuple([await toolbox.plan(call, context.of_call(call.id)) for call in calls])
    output = objection = None
    if expert.structure and not calls:
        output, objection = expert.structure.judge(text_of(parts))
    defined = (
        expert.definition if expert.definition.digest != context.transcript.definition else None
    )
    reply = replace(reply, parts=parts)
    return RecordReply(run.id, run.step, reply, plans, expert.role, defined, output, objection)
