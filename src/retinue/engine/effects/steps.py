"""Taking one step: ask the runtime, plan the calls in its reply, and commit the outcome."""

import random
from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from retinue.core.commands import (
    Attempt,
    BeginStep,
    Grader,
    Park,
    RecordFault,
    RecordReply,
    RecordSummary,
)
from retinue.core.content import ToolCall, text_of
from retinue.core.context.summaries import request_size
from retinue.core.context.tokens import tokens_in_text
from retinue.core.context.transcript import Transcript
from retinue.core.facts import ContentWithheld
from retinue.core.rules import hooks
from retinue.core.rules.replies import without_runaway_calls
from retinue.core.state import Run
from retinue.core.step import Fault, Reply, Traits
from retinue.core.work import TakeStep
from retinue.engine.driver import Driver
from retinue.engine.effects.harness import OpenedStep
from retinue.engine.effects.host import StepHost
from retinue.engine.effects.refusals import StepResult, Trial
from retinue.engine.effects.requests import Choice, StepRequest, instructions_of, request_of
from retinue.engine.effects.window import Window
from retinue.engine.experts.loaded import LoadedExpert
from retinue.engine.experts.models import LoadedModel
from retinue.engine.hooks.calls import plan_call
from retinue.engine.hooks.requests import after_model
from retinue.engine.limiter.permits import Wait
from retinue.store.ids import new_id
from retinue.threads import to_thread
from retinue.tools.bound import RunContext
from retinue.tools.failures import explain_failure
from retinue.tools.toolbox import Toolbox


async def take_step(driver: Driver, work: TakeStep) -> None:
    if (run := driver.running(work.run_id)) is None:
        return
    trace = driver.traces.begin_run(run)
    if (admitted := await driver.admit(run)) is None:
        return
    try:
        if outcome := await _Step(driver, run, *admitted, trace).take():
            await driver.conclude(outcome)
    finally:
        driver.session.requests.pop(work, None)


class _Step(Struct):
    driver: Driver
    run: Run
    expert: LoadedExpert
    context: RunContext
    trace: str | None
    attempt: Attempt = Attempt()

    async def take(self) -> StepResult | Park | None:
        """None if the run has ended meanwhile."""
        toolbox, thread = await self.expert.toolbox.at(self.context), self.context.transcript
        if (begun := await self._begin(self.expert.models)) is None:
            return None
        if self.expert.runtime.stateful:  # It keeps the conversation, so we can leave nothing out.
            return await self._ask(toolbox, begun, thread, None)
        trial = Trial(thread)
        outcome = await self._ask(toolbox, begun, trial.transcript, trial.left_out)
        return outcome if outcome is None or isinstance(outcome, Park) else trial.judge(outcome)

    async def _begin(self, models: Sequence[LoadedModel]) -> tuple[Choice, Traits] | None:
        """Choose a model, and check the budget against it."""
        driver, run, session = self.driver, self.run, self.driver.session
        choice = Choice.among(models, driver, run)
        traits = await choice.model.traits()
        unpriced = None if traits.priced else choice.model.runtime.name
        if not session.is_moot(begin := BeginStep(run.id, run.step, unpriced, self.trace)):
            await driver.commit(begin)
        return (choice, traits) if driver.running(run.id) else None

    async def _ask(
        self,
        toolbox: Toolbox,
        begun: tuple[Choice, Traits] | None,
        transcript: Transcript,
        left_out: ContentWithheld | None,
    ) -> StepResult | Park | None:
        """A step that finds the window full writes a summary, and leaves the answer to the next."""
        driver, run = self.driver, self.run
        if isinstance(request := await self._request(toolbox, transcript), Fault):
            return self._failed(request)
        if request.models is not self.expert.models:
            begun = await self._begin(request.models)
        if begun is None:
            return None
        choice, traits = begun
        overhead = request.toolbox.tokens + tokens_in_text(request.instructions + request.note)
        window = Window(transcript, choice.model, traits.window, overhead)
        summary = window.summary_due()
        tokens = summary.tokens if summary else request_size(transcript, overhead)
        permit = await driver.limiter.ask(driver.session, run.id, choice.model.runtime.name, tokens)
        if isinstance(permit, Wait):
            has_other = Choice.among(request.models, driver, run).label != choice.label
            until = driver.session.clock.now() if has_other else permit.until
            return Park(run.id, run.step, permit.waiting_for, until)
        self.attempt = request.attempt(choice, self.context.transcript, left_out, summary)
        host = StepHost(driver, run, choice.model, permit, self.attempt.request)
        if summary:
            written = await window.summarise(host, summary)
            if isinstance(written, Fault):
                return self._failed(written)
            return RecordSummary(run.id, run.step, written, attempt=self.attempt)
        host.offer(request, OpenedStep(driver, run, self.expert, request.toolbox, self.context))
        outcome = await host.ask(transcript, tokens, self._reviewed)
        if isinstance(outcome, Fault):
            return self._failed(window.learn_from(outcome))
        return await driver.persist(partial(self._planned, request.toolbox, outcome))

    async def _request(self, toolbox: Toolbox, transcript: Transcript) -> StepRequest | Fault:
        driver, expert, context = self.driver, self.expert, self.context
        added = () if self.run.parent_id else driver.session.state.added_instructions
        try:
            instructions = await instructions_of(expert, context, [*toolbox.instructions, *added])
        except Exception as error:
            cause = await driver.persist(partial(explain_failure, error, context))
            why = f"The instructions function of {self.run.expert_id} failed. {cause}"
            return Fault("instructions_failed", why)
        request = await request_of(expert, instructions, toolbox, transcript, context)
        if veto := hooks.veto(request.rulings):
            self.attempt, why_not = Attempt(rulings=request.rulings), hooks.failure(veto)
            return Fault(why_not.code, why_not.message)
        return request

    async def _reviewed(self, reply: Reply) -> Reply:
        """With ids for its calls, and as hooks have left it."""
        reply = without_runaway_calls(reply, self.driver.limits)
        parts = tuple(
            replace(part, id=new_id("call", 16)) if isinstance(part, ToolCall) else part
            for part in reply.parts
        )
        if "after_model" in self.expert.hooks.at:
            parts, rulings = await after_model(self.expert.hooks, self.context.public, parts)
            self.attempt = replace(self.attempt, rulings=(*self.attempt.rulings, *rulings))
            if rulings and not self.expert.runtime.stateful:  # It may hold the text again.
                reply = replace(reply, opaque=None)
        return replace(reply, parts=parts)

    async def _planned(self, toolbox: Toolbox, reply: Reply) -> RecordReply:
        expert, context, limits = self.expert, self.context, self.driver.limits
        calls = [part for part in reply.parts if isinstance(part, ToolCall)]
        plans = []
        for call in calls[: limits.tool_calls_per_reply]:
            within = context.of_call(call.id)
            plans.append(await plan_call(expert.hooks, toolbox, call, within, limits))
        output = objection = None
        if expert.structure and not calls:
            output, objection = expert.structure.judge(text_of(reply.parts))
        known = expert.definition.digest == context.transcript.definition
        return RecordReply(
            self.run.id,
            self.run.step,
            reply,
            tuple(plans),
            expert.role,
            None if known else expert.definition,
            output,
            objection,
            attempt=self.attempt,
            grader=None if calls else await self._grader(),
        )

    async def _grader(self) -> Grader | None:
        session = self.driver.session
        if not ((turn := session.state.turns.get(self.run.id)) and turn.open_outcome):
            return None
        team = await self.driver.registry.team_of(session, self.run.id, for_call=True)
        return Grader(await to_thread(team.grader_thread), new_id("run"))

    def _failed(self, fault: Fault) -> RecordFault:
        answered_before = self.context.transcript.definition == self.expert.definition.digest
        fault = replace(fault, unreachable=fault.unreachable and not answered_before)
        return RecordFault(self.run.id, self.run.step, fault, random.random(), attempt=self.attempt)
