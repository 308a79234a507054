"""A second story for the same faults: hooks, hand-offs, fallback, limits, retries and rewinds."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from pydantic_ai.exceptions import ModelHTTPError

from retinue import (
    AppClosed,
    Ask,
    Expert,
    ExternalTool,
    Hook,
    Message,
    ModelLimit,
    Refused,
    Reject,
    Rejected,
    Retry,
    StorageError,
    Team,
    Text,
    TicketError,
    ToolContext,
    tool,
)
from retinue.testing import ScriptedModel, call
from tests.simulation.audit import check_pairing
from tests.simulation.books import SCHEDULED, require, tally
from tests.simulation.world import World

SECRET = "SECRET"
GOVERNED = {
    "on_input": {"run.queued", "steer.accepted", "thread.message_inherited"},
    "before_model": {"model.replied", "model.reply_rejected", "model.failed"},
    "after_model": {"model.replied", "model.reply_rejected"},
    "before_tool": {"model.replied", "ticket.closed"},
    "after_tool": {"call.finished"},
}


@dataclass
class Run:
    id: str
    is_root: bool
    status: str = "queued"
    ended: bool = False
    calls: set = field(default_factory=set)


class ControlLedger:
    def __init__(self):
        self.head = 0
        self.seen, self.usage = Counter(), Counter()
        self.runs, self.tickets, self.accepted = {}, {}, Counter()
        self.calls, self.approved = set(), {}
        self.speaker = self.next_speaker = "desk"
        self.starts = []  # each turn that began, and who spoke first in it
        self.said = []  # the prompts and steers that the model should see, with their turns
        self._held = {}

    def unfinished(self):
        return [run for run in self.runs.values() if not run.ended]

    def enter(self, facts):
        types = {fact.type for fact in facts}
        for fact in facts:
            require(SECRET not in repr(fact), "nothing leaks", fact)
            self.head = fact.cursor
            self.seen[fact.type] += 1
            if usage := getattr(fact, "usage", None):
                self.usage.update(tally(usage))
            if fact.type == "hook.ruled":
                require(types & GOVERNED[fact.point], "a verdict commits with its subject", fact)
                self.seen[f"{fact.point}: {fact.verdict}"] += 1
            self._runs(fact)
            self._conversation(fact, self.runs.get(fact.run_id))

    def _runs(self, fact):
        run = self.runs.get(fact.run_id)
        match fact.type:
            case "run.queued":
                self.runs[fact.run_id] = Run(fact.run_id, fact.parent_id is None)
                self.seen["retry"] += bool(fact.retry_of)
            case "run.started":
                run.status = "running"
            case "run.moved" | "run.ended":
                run.status, run.ended = str(fact.status), fact.type == "run.ended"
                require(not (run.ended and run.calls), "a call has one result", run)
                require("internal_error" not in repr(fact), "nothing is unexpected", fact)
            case "run.parked":
                self.seen["limited"] += "model_limits" in fact.waiting_for
            case "model.failed":
                self.seen["fell back"] += fact.falls_back
            case "model.replied":
                run.calls = {each.id for each in fact.calls}
                self.calls |= run.calls
            case "call.finished":
                run.calls.remove(fact.result.call_id)
            case "ticket.opened":
                self.tickets[fact.ticket.id] = fact.ticket
            case "ticket.closed":
                ticket = self.tickets.pop(fact.ticket_id)
                if fact.outcome == "approved":
                    self.approved[ticket.id] = fact.arguments or ticket.arguments
                    self.seen["changed"] += fact.arguments is not None

    def _conversation(self, fact, run):
        if run and not run.is_root:
            return
        match fact.type:
            case "run.queued" | "steer.accepted":
                self._held[fact.run_id if fact.type == "run.queued" else fact.cursor] = fact.content
                self.accepted[fact.request_id] += bool(fact.request_id)
                require(self.accepted[fact.request_id] < 2, "a request is one turn", fact)
            case "run.started":
                self.speaker = self.next_speaker
                self.starts.append((run.id, self.speaker))
                self.said += [(run.id, part.text) for part in self._held[run.id]]
            case "steer.delivered":
                self.said += [(run.id, part.text) for part in self._held[fact.steer]]
            case "thread.handed_off":
                self.next_speaker = fact.to
            case "call.finished" if not run.calls:
                self.speaker = self.next_speaker
            case "model.replied":
                require(fact.expert_id == self.speaker, "one speaker", fact)
            case "thread.rewound":
                later = list(self.runs)[list(self.runs).index(fact.before) :]
                self.said = [(id, text) for id, text in self.said if id not in later]
                speakers = (speaker for id, speaker in self.starts if id in later)
                self.speaker = self.next_speaker = next(speakers, self.next_speaker)


class House(Hook):
    def __init__(self, world):
        self.world, self.rng = world, world.rng

    async def on_input(self, context, content):
        await asyncio.sleep(self.rng.uniform(0, 0.02))
        if "forbidden" in content.text:
            return Reject("No.")
        return content.text.replace(SECRET, "…")

    async def before_model(self, context, request):
        if self.rng.random() < 0.02:
            raise KeyError(SECRET)
        return request.replace(note="A note.") if self.rng.random() < 0.2 else None

    async def after_model(self, context, reply):
        await asyncio.sleep(self.rng.uniform(0, 0.02))
        if SECRET not in reply.text:
            return None
        return self.rng.choice([Retry("Again."), Reject("No."), *[reply.replace(text="…")] * 3])

    async def before_tool(self, context, call):
        if call.id in self.world.ledger.calls and call.arguments.get("changed") is not True:
            self.world.failure = self.world.failure or AssertionError(f"{call} was asked again")
        if call.name == "pay" and call.arguments["cents"] > 80:
            return call.replace(arguments={**call.arguments, "cents": 80})
        return self.rng.choice([None] * 4 + [Ask(), Ask(), Reject("No.")])

    async def after_tool(self, context, call, result):
        await asyncio.sleep(self.rng.uniform(0, 0.02))
        return result.replace(content=result.text.replace(SECRET, "…"))


class Cast:
    """`fuel` is how many more replies may make calls."""

    def __init__(self, world):
        self.world, self.rng = world, world.rng
        self.fuel = self.rng.randint(10, 30)
        self._paid, self._serial = set(), count(1)

    def expert(self, id, to):
        @tool(approval=True)
        async def pay(context: ToolContext, cents: int, changed: bool = False) -> str:
            with self.world.checking():
                ran, shown = {"cents": cents, "changed": changed}, self.world.ledger.approved
                require(ran == shown[context.call_id] and cents <= 80, "what was approved", ran)
                require(context.call_id not in self._paid, "no effect twice", context.call_id)
            self._paid.add(context.call_id)
            return f"Paid {SECRET}"

        async def reply(request):
            return await self._reply(request, to)

        tools = [pay, ExternalTool("outside", "Ask.", {"type": "object"})]
        return Expert(id, model=ScriptedModel(reply), fallback=[ScriptedModel(reply)], tools=tools)

    async def _reply(self, request, to):
        rng, is_member = self.rng, request.messages[0].text == "A task"
        await asyncio.sleep(rng.uniform(0, 0.1))
        with self.world.checking():
            require(SECRET not in repr(request.messages), "nothing leaks", request.messages)
            check_pairing([m for m in request.messages if m.text != "A note."])
        if self.fuel and rng.random() < 0.15:
            raise ModelHTTPError(rng.choice([503, 503, 429, 401]), "scripted")
        text = f"reply {next(self._serial)}" + SECRET * (rng.random() < 0.25)
        if is_member or not self.fuel or rng.random() < 0.3:
            return text
        self.fuel -= 1
        moves = [
            call("pay", cents=rng.randint(1, 100)),
            call("outside"),
            call("hand_off", expertId=to),
            call("spawn_expert", expertId="billing", task="A task"),
            call("list_agents"),
        ]
        return [text, *rng.sample(moves, rng.randint(1, 3))]


class ControlWorld(World):
    scheduled_prompt = f"{SCHEDULED} {SECRET}"

    def _cast(self):
        self.actors, self.ledger = Cast(self), ControlLedger()
        desk, billing = self.actors.expert("desk", "billing"), self.actors.expert("billing", "desk")
        handoff = {"desk": ["billing"], "billing": ["desk"]}
        self.definition = Team("team", desk, [billing], handoff=handoff)
        limits = {"retinue": ModelLimit(concurrency=1)} if self.rng.random() < 0.4 else None
        self.app_options = {"hooks": [House(self)], "model_limits": limits}
        history = [Message("user", (Text(f"Old {SECRET}"),)), Message("assistant", (Text("Ok"),))]
        self.session_options = {"history": history}

    def _actions(self):
        return {
            self._prompt: 3,
            self._answer: 8,
            self._interrupt: 1,
            self._go_back: 2,
            self._update: 0.5,
            self._let_time_pass: 3,
            self._stop_a_process: 0.5,
            self._cut_off_a_process: 1 if self.database.is_remote else 0,
            self._change_a_schedule: 0.7 if self.schedules.all else 0,
            self._check_at_rest: 1 if self.schedules.all else 0,
        }

    def _check_waits(self):
        """Its ledger does not follow what each run waits for."""

    async def _prompt(self):
        rng, id = self.rng, f"prompt {next(self._serial)}"
        if self.ledger.runs and not self.ledger.unfinished() and rng.random() < 0.5:
            return await self._go_back()
        text = f"{id} {SECRET}" + " forbidden" * (rng.random() < 0.1)
        on_busy = rng.choice(["queue", "interrupt", "steer", "refuse"])
        for _ in range(rng.randint(1, 2)):
            try:
                await self._anyone().session.prompt(text, request_id=id, on_busy=on_busy)
            except (StorageError, AppClosed):
                continue
            except (Refused, Rejected):
                return None
            require(self.ledger.accepted[id] == 1, "acknowledged means durable", id)
        return None

    async def _answer(self, late=True):
        if not self.ledger.tickets:
            return
        ticket, session = self.rng.choice([*self.ledger.tickets.values()]), self._anyone().session
        with suppress(TicketError, Rejected, Refused):  # A process may lack the definitions.
            if ticket.kind == "result":
                await session.submit_result(ticket.id, f"Here: {SECRET}")
            elif ticket.tool == "pay" and self.rng.random() < 0.5:
                cents = self.rng.randint(1, 100)
                await session.approve(ticket.id, arguments={"cents": cents, "changed": True})
            else:
                await session.approve(ticket.id)

    async def _any_turn(self, process):
        run = self.rng.choice([run for run in self.ledger.runs.values() if run.is_root][-2:])
        return run, await process.session.get_turn(run.id)

    async def _go_back(self):
        process = self._anyone()
        _, turn = await self._any_turn(process)
        with suppress(Refused):
            if self.rng.random() < 0.3:
                await process.session.rewind(before=turn)
            else:
                await turn.retry(request_id=self.rng.choice([None, f"again {turn.id}"]))

    async def _update(self):
        await self._anyone().session.update(metadata={"n": next(self._serial)})

    async def _finish(self):
        self.actors.fuel = 0
        await self._end_schedules()
        for _ in range(300):
            await self._bury(replace=True)
            if self.failure or not self.ledger.unfinished():
                break
            for _ in list(self.ledger.tickets):
                with suppress(StorageError, AppClosed):
                    await self._answer()
            self.clock.advance(5)
            await asyncio.sleep(0.5)
        require(not self.ledger.unfinished(), "every turn ends", self.ledger.unfinished())
        self.audit.compare_cold()
        session = next(process for process in self.processes if process.drives).session
        [history] = await session.get_message_history()
        check_pairing(history.messages)
        said = [m.text for m in history.messages if m.text.startswith(("prompt", "Your last"))]
        due = [text for _, text in self.ledger.said]
        require(said == due, "a thread remembers", f"{said}, not {due}")
        speaker, turns = await session.get_speaker(), await session.list_turns()
        require(speaker == self.ledger.next_speaker, "one speaker", speaker)
        listed = [each for turn in turns for each in await turn.list_requests()]
        used = sum((tally(each.usage) for each in listed), Counter())
        require(used == +self.ledger.usage, "usage sums exactly", f"the requests used {used}")
