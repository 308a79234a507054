"""A harness that acts at random, heard through the ACP runtime's own `Observer`.

Only the process and its pipes are left out, since no seed could decide their timing.
"""

import asyncio

from acp import schema as s

from retinue.core.step import Fault, Reply, Traits
from retinue.runtimes.acp.observer import Observer
from tests.simulation.books import require

OPTIONS = [
    s.PermissionOption(option_id=kind, name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_once")
]


class RandomHarness:
    kind = name = "simulated harness"
    stateful = True
    steerable = False

    def __init__(self, world, actors):
        self._world, self._actors, self._rng = world, actors, world.rng

    async def traits(self):
        return Traits()

    async def aclose(self):
        pass

    async def step(self, transcript, host):
        actors, rng = self._actors, self._rng
        with actors.stepping(transcript.messages) as run:
            await actors.take_time()
            if actors.fuel and rng.random() < 0.05:
                return Fault("provider_error", "It did not start.", retryable=True)
            observer = Observer(host, str)
            observer.listen(await host.open(), "its snapshot")
            with self._world.checking():
                durable = run.in_step or run.ended or run.recoveries
                require(durable, "effects are bracketed", f"{run} acts in a step that is not open")
            await self._work(run, observer)
            if actors.fuel and rng.random() < 0.08:
                return Fault("provider_error", "It exited.", actors.usage(), retryable=True)
            name = f"reply {actors.serial()}"
            if rng.random() < 0.9:
                await _say(observer, name)
            return Reply(tuple(observer.take_draft()), actors.usage(), name)

    async def _work(self, run, observer):
        """Its calls overlap, it gives some up, and it may answer while others are open."""
        actors, rng, tasks = self._actors, self._rng, []
        async with asyncio.TaskGroup() as group:
            while actors.fuel and rng.random() < 0.75:
                actors.fuel -= 1
                if rng.random() < 0.3:
                    await _say(observer, "Next.")
                act = rng.choice([self._call_ours] * 3 + [self._use_its_own] * 2)
                tasks.append(group.create_task(act(run, observer)))
                await asyncio.wait(tasks[-1:], timeout=rng.choice([None, None, 0.001, 0.02]))
                if rng.random() < 0.1:
                    rng.choice(tasks).cancel()
            if rng.random() < 0.3:
                for task in tasks:
                    task.cancel()

    async def _call_ours(self, run, observer):
        (call,) = self._actors.calls(run, 1)
        result = await observer.call_ours(call)
        with self._world.checking():
            same = self._world.ledger.results.get(result.call_id) == result
            require(same and result.name == call.name, "a call has one result", result)

    async def _use_its_own(self, run, observer):
        rng = self._rng
        title = f"edit {self._actors.serial()}"
        report = {"tool_call_id": title, "title": title, "kind": "edit"}
        status = rng.choice(["pending", "in_progress"])
        start = s.ToolCallStart(session_update="tool_call", status=status, **report)
        await observer.session_update("", start)
        status = rng.choice(["completed", "completed", "failed"])
        if rng.random() < 0.6:
            answer = await observer.request_permission("", s.ToolCallUpdate(**report), OPTIONS)
            allowed = answer.outcome.option_id == "allow_once"
            with self._world.checking():
                self._check_answer(run, title, answer.outcome.option_id)
            status = status if allowed else "failed"
        await self._actors.take_time()
        end = s.ToolCallProgress(session_update="tool_call_update", status=status, **report)
        await observer.session_update("", end)

    def _check_answer(self, run, title, option):
        ledger = self._world.ledger
        approved = any(ledger.calls[id].arguments.get("title") == title for id in ledger.approved)
        due = ["allow_once"] if approved else ["reject_once"]
        if not run.in_step:
            due.append("reject_once")
        require(option in due, "tickets", f"{title} was answered with {option}")
        ledger.seen[f"harness: {option}"] += 1


async def _say(observer, text):
    content = s.TextContentBlock(type="text", text=text)
    chunk = s.AgentMessageChunk(session_update="agent_message_chunk", content=content)
    await observer.session_update("", chunk)
