"""Experts whose every reply the test gives by hand, so that it can hold each run where it likes."""

import asyncio
import json
from collections import defaultdict
from contextlib import aclosing

from pydantic_ai.exceptions import ModelHTTPError

from retinue import App, Expert, Limits, Team, ToolContext, tool
from retinue.testing import Crash, ManualClock, ScriptedModel, call

PATIENCE = 60  # seconds after which a wait that will never end fails the test


async def _own_run(context: ToolContext):
    return context.run_id


class Stage:
    """A model call stays open, and its run keeps its slot, until the test replies to it."""

    def __init__(self, database):
        self.database = database
        self.clock = ManualClock()
        self.app = None
        self.events = []
        self.paid = []
        self.model = ScriptedModel(self._await_reply, record=True)
        self.asked = defaultdict(lambda: asyncio.get_running_loop().create_future())

        @tool(approval=True)
        async def pay(amount: int) -> str:
            """Pay someone."""
            self.paid.append(amount)
            return "paid"

        self.pay = pay

    def expert(self, id, *tools, **options):
        options = {"model": self.model, "description": f"Is {id}", **options}
        return Expert(id, instructions=_own_run, tools=tools, **options)

    def team(self, *members, **options):
        """Unless the test says otherwise, members `a` and `b`, with no rights over each other."""
        members = [self.expert(m) if isinstance(m, str) else m for m in members or "ab"]
        return Team("team", self.expert("lead"), members, **options)

    async def begin(self, definition=None, **limits):
        """Open an app and a session, and return the root run of a first turn."""
        self.definition = definition or self.team()
        self._limits = Limits(model_silence=10**9, **limits)
        await self._open()
        self.session = await self.app.create_session(self.definition)
        return await self.prompt()

    async def prompt(self, text="Go"):
        self.turn = await self.session.prompt(text)
        return Puppet(self, self.turn.id, (await self.turn.get_run_tree()).thread_id)

    async def crash(self):
        Crash(self.app).now()
        await self.app.aclose()

    async def resume(self):
        await self._open()
        self.session = await self.app.resume_session(self.definition, self.session.id)
        self.turn = await self.session.get_turn(self.turn.id)

    async def restart(self):
        await self.crash()
        await self.resume()

    def bystander(self):
        """Another process, which commits and never drives."""
        return App(self.database, drive=False, clock=self.clock)

    async def log(self, type=None):
        self.events += await self.session.list_events(after=len(self.events))
        return [event for event in self.events if type in (None, event.type)]

    async def next_event(self, wanted, after):
        events = self.session.subscribe_events(after=after)
        async with asyncio.timeout(PATIENCE), aclosing(events):
            async for event in events:
                if wanted(event):
                    return event
        return None

    async def _open(self):
        self.app = await App.open(
            self.database,
            clock=self.clock,
            limits=self._limits,
            on_restart="continue",
            drain_timeout=0,
        )

    async def _await_reply(self, request):
        run_id, reply = request.instructions.split()[0], asyncio.get_running_loop().create_future()
        self.asked[run_id].set_result((request, reply))
        try:
            return await reply
        finally:
            del self.asked[run_id]


class Puppet:
    """One run. `started` is the result of the call that created it."""

    def __init__(self, stage, id, thread, started=None):
        self._stage = stage
        self.id, self.thread, self.started = id, thread, started

    async def request(self):
        """Wait for its next model call, and leave it open."""
        return (await self._asked())[0]

    async def reads(self):
        return [message.text for message in (await self.request()).messages]

    async def reply(self, *parts):
        """Returns once the reply is committed."""
        await self._conclude(lambda reply: reply.set_result(list(parts)))

    async def fail(self):
        await self._conclude(lambda reply: reply.set_exception(ModelHTTPError(401, "scripted")))

    async def result(self):
        """The result of its last call, which has one by the time its model is next asked."""
        result = (await self.request()).results[-1]
        body = json.loads(result.text)
        assert result.is_error == ("error" in body)
        return body

    async def call(self, name, arguments_json=None, **arguments):
        await self.reply(call(name, arguments_json, **arguments))
        return await self.result()

    async def refused(self, name, arguments_json=None, **arguments):
        """The refusal of a call, having checked that nothing else came of it."""
        await self.request()
        before = len(await self._stage.log())
        refusal = await self.call(name, arguments_json, **arguments)
        since = [event.type for event in (await self._stage.log())[before:]]
        assert since[since.index("model.replied") :] == ["model.replied", "call.finished"]
        assert set(refusal) == {"error", "message"}
        return refusal

    async def spawn(self, expert, task="Work"):
        return self._child(await self.call("spawn_expert", expertId=expert, task=task))

    async def follow_up(self, other, task="More"):
        return self._child(await self.call("continue_expert", contextId=other.thread, task=task))

    async def wait(self, *children, **options):
        """Begin to wait. `result` gives the outcome."""
        ids = [child.id for child in children]
        await self.reply(call("wait_experts", invocationIds=ids, **options))

    async def steer(self, other, delivery, instruction="Change course"):
        return await self.call(
            "steer_expert", invocationId=other.id, instruction=instruction, delivery=delivery
        )

    async def interrupt(self, other, **options):
        return await self.call("interrupt_expert", invocationId=other.id, **options)

    async def contexts(self, **filters):
        listing = await self.call("list_agents", **filters)
        return {context["contextId"]: context for context in listing["contexts"]}

    async def node(self):
        nodes = [await turn.get_run_tree() for turn in await self._stage.session.list_turns()]
        for node in nodes:
            nodes += node.children
        return next(node for node in nodes if node.id == self.id)

    async def status(self):
        return (await self.node()).status

    def _child(self, started):
        assert "error" not in started, started
        return Puppet(self._stage, started["invocationId"], started["contextId"], started)

    async def _asked(self):
        return await asyncio.wait_for(asyncio.shield(self._stage.asked[self.id]), PATIENCE)

    async def _conclude(self, settle):
        _, reply = await self._asked()
        before, ends = len(await self._stage.log()), ("model.replied", "model.failed")
        settle(reply)
        await self._stage.next_event(lambda e: e.run_id == self.id and e.type in ends, before)


async def statuses(*runs):
    return [await run.status() for run in runs]


def ids(entries):
    return [entry["invocationId"] for entry in entries]
