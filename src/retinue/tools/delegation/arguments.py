"""The delegation tools' arguments. The docstrings and descriptions here are what models read."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from retinue.core.delegation import verbs as v
from retinue.core.facts import Thread
from retinue.core.status import Delivery
from retinue.store.ids import new_id
from retinue.tools.bound import RunContext


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it must not be blank")
    return text


Prose = Annotated[str, AfterValidator(_not_blank)]


class Arguments(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", defer_build=True)

    async def verb(self, context: RunContext) -> v.Verb:
        raise NotImplementedError


class SpawnArguments(Arguments):
    """Give a task to an expert, in a new context of its own. Returns at once, while the expert
    works: make several calls in one reply to work in parallel, then call wait_experts with their
    invocationIds to get the results."""

    expert_id: str = Field(description="Which expert.")
    task: Prose = Field(
        description="The whole task. The expert sees nothing of your conversation, so include "
        "what it needs to know and say what to report back."
    )

    async def verb(self, context: RunContext) -> v.Verb:
        return v.SpawnExpert(context.new_thread(self.expert_id), self.task, new_id("run"))


class ContinueArguments(Arguments):
    """Give another task to an existing context, which remembers all of its past: a follow-up, a
    retry or a recovery. If the context is busy, the task queues behind its present work. Returns at
    once with a new invocationId; call wait_experts with it to get the result."""

    context_id: str = Field(description="From spawn_expert or list_agents, in any turn.")
    task: Prose = Field(description="What to do next.")

    async def verb(self, context: RunContext) -> v.Verb:
        stored = await context.store.index.thread(context.session_id, self.context_id)
        return v.ContinueExpert(self.context_id, self.task, new_id("run"), stored)


class ListArguments(Arguments):
    """List the experts there are, and the contexts of this turn and earlier ones, with what you
    may do to each just now. It shows no output. Do not poll it for progress: use wait_experts."""

    expert_id: str | None = Field(None, description="Only this expert's contexts.")
    status: v.ContextStatus | None = Field(
        None,
        description="Only contexts with this status. idle: finished in this turn. resumable: from "
        "an earlier turn. Both can be continued.",
    )
    cursor: str | None = Field(None, description="nextCursor from the last page.")
    limit: int = Field(50, ge=1, le=100, description="The most contexts to return.")

    async def verb(self, context: RunContext) -> v.Verb:
        stored = tuple(await context.store.index.threads(context.session_id))
        return v.ListAgents(stored, self.expert_id, self.status, self.cursor, self.limit)


class WaitArguments(Arguments):
    """Wait for runs that you started during your current task, and get each one's output or
    error. Waiting costs nothing. A timeout stops no run: you may wait again."""

    invocation_ids: list[str] = Field(
        min_length=1, description="From your own calls to spawn_expert and continue_expert."
    )
    return_when: Literal["all", "any"] = Field(
        "all", description="Return when all have ended, or as soon as any has."
    )
    timeout_ms: int = Field(
        600_000, ge=30_000, le=3_600_000, description="From 30 seconds to 60 minutes."
    )

    async def verb(self, context: RunContext) -> v.Verb:
        return v.WaitExperts(tuple(self.invocation_ids), self.return_when, self.timeout_ms / 1000)


class SteerArguments(Arguments):
    """Correct a run that is under way, without starting another. For a run that has ended, use
    continue_expert."""

    invocation_id: str = Field(description="The run to correct.")
    instruction: Prose = Field(description="What it should do differently.")
    delivery: Delivery = Field(
        description="next_boundary: before its next model call. after_current: once it has "
        "finished its present answer, after which the same run goes on."
    )

    async def verb(self, context: RunContext) -> v.Verb:
        stored = await _thread_of(self.invocation_id, context)
        return v.SteerExpert(self.invocation_id, self.instruction, self.delivery, stored)


class InterruptArguments(Arguments):
    """Stop one run, and whatever it delegated. Its context can still be continued, and other
    tasks queued on that context stay."""

    invocation_id: str = Field(description="The run to stop.")
    reason: str | None = Field(None, description="Recorded, and shown to whoever waits for it.")

    async def verb(self, context: RunContext) -> v.Verb:
        stored = await _thread_of(self.invocation_id, context)
        return v.InterruptExpert(self.invocation_id, self.reason, stored)


class HandOffArguments(Arguments):
    """Hand the conversation with the user to another expert, who sees all of it, answers in your
    place and takes the user's later messages."""

    expert_id: str = Field(description="Who takes over.")
    reason: str = Field("", description="Why, and what is still to do.")

    async def verb(self, context: RunContext) -> v.Verb:
        return v.HandOff(self.expert_id, self.reason)


async def _thread_of(run_id: str, context: RunContext) -> Thread | None:
    index, session_id = context.store.index, context.session_id
    run = await index.run(session_id, run_id)
    return await index.thread(session_id, run.thread_id) if run else None


BY_NAME: dict[str, type[Arguments]] = {
    "spawn_expert": SpawnArguments,
    "continue_expert": ContinueArguments,
    "list_agents": ListArguments,
    "wait_experts": WaitArguments,
    "steer_expert": SteerArguments,
    "interrupt_expert": InterruptArguments,
    "hand_off": HandOffArguments,
}
