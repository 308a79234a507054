"""Flows that follow a random plan, which the seed and their prompt decide."""

import random

from retinue import Ask, Flow, Hook, Reject, ToolContext, flow, tool
from tests.simulation.actors import POLICIES
from tests.simulation.plans import Operation, random_plan, short


async def _step(context: ToolContext, key: str, given: str) -> str:
    return await context.deps.world.actors.run_tool(context, key)


STEPS = {name: tool(name=name, **policy)(_step) for name, policy in POLICIES.items()}


class Inspector(Hook):
    def __init__(self, rng):
        self._rng = rng

    async def before_tool(self, context, call):
        return self._rng.choice([None] * 5 + [Ask(), Reject("No.")])


class RandomFlows:
    def __init__(self, seed, rng):
        self._seed, self._rng = seed, rng
        self.runnable = {}  # by flow: the experts that it may run, by id

    def plan(self, id, prompt):
        return random_plan(random.Random(f"{self._seed} {id} {prompt}"), list(self.runnable[id]))

    def expert(self, id, experts, concurrency, depth):
        self.runnable[id] = {expert.id: expert for expert in experts}
        hooks = [Inspector(self._rng)] if self._rng.random() < 0.25 else []

        @flow(id=id, experts=experts, max_concurrency=concurrency, max_depth=depth, hooks=hooks)
        async def planned(flow: Flow, prompt: str) -> str:
            return await _follow(flow, self.plan(id, prompt), short(prompt), self.runnable[id])

        return planned


async def _follow(flow, plan, given, experts):
    if isinstance(plan, Operation):
        return short(await _perform(flow, plan, given, experts))
    if plan.kind == "each":
        for part in plan.parts:
            given = await _follow(flow, part, given, experts)
        return given
    parts = [_follow(flow, part, given, experts) for part in plan.parts]
    if plan.kind == "first":
        return await flow.first(*parts)
    values = await flow.gather(*parts, return_exceptions=plan.kind == "settle")
    return short([value if isinstance(value, str) else value.key for value in values])


def _perform(flow, operation, given, experts):
    key = operation.key
    match operation.kind:
        case "step":
            return flow.step(key, STEPS[operation.target], key, given)
        case "run":
            return flow.run(key, experts[operation.target], given, thread=operation.thread)
        case "ask":
            return flow.ask(key, given, timeout=operation.seconds)
    return flow.sleep(key, operation.seconds)
