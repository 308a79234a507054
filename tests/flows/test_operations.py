"""What each operation of a flow gives, and what goes wrong with it."""

import asyncio
import json
from asyncio import CancelledError
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import pytest
from pydantic import BaseModel

from retinue import (
    App,
    Expert,
    Flow,
    Hook,
    InvalidInput,
    Reject,
    RunFailed,
    StepFailed,
    Team,
    ToolContext,
    TurnFailed,
    flow,
    tool,
)
from retinue.testing import ManualClock, ScriptedModel, call, fast_forward
from tests.app.support import Gate, event
from tests.flows.support import echo, run, started, ticket_of


class Verdict(BaseModel):
    good: bool
    why: str = ""


@dataclass
class Document:
    name: str
    written: date


async def test_a_pipeline(database):
    published, verdicts = [], iter(['{"good": false, "why": "Shorter"}', '{"good": true}'])
    reader = echo("reader")
    writer = Expert("writer", model=ScriptedModel(lambda r: f"Draft {len(r.messages)}"))
    judge = Expert("judge", model=ScriptedModel(lambda _: next(verdicts)), output_type=Verdict)

    def documents(day: date) -> list[Document]:
        return [Document(f"n{n}", day) for n in range(30)]

    @flow(experts=[reader, writer, judge], max_concurrency=8)
    async def digest(flow: Flow, day: date) -> str:
        found = await flow.step("list", documents, day)
        assert found[0] == Document("n0", date(2026, 3, 1))
        notes = await flow.gather(*(flow.run(f"read {x.name}", reader, x.name) for x in found))
        assert notes == [x.name for x in found]
        draft = await flow.run("draft", writer, notes, thread="writer")
        while not (verdict := await flow.run(f"judge {draft}", judge, draft)).good:
            draft = await flow.run(f"redo {draft}", writer, verdict.why, thread="writer")
        if await flow.ask("publish?", draft, bool):
            await flow.step("publish", published.append, draft)
        return draft

    async with App(database) as app:
        session, turn = await started(app, digest, "2026-03-01")
        ticket = await ticket_of(session, turn)
        assert (ticket.kind, ticket.tool) == ("result", "publish?")
        assert ticket.arguments == {"question": "Draft 3", "schema": {"type": "boolean"}}
        await session.submit_result(ticket.id, True)
        assert [await turn.result()] == published == ["Draft 3"]
        tree = await turn.get_run_tree()
        assert [x.expert_id for x in tree.children[30:]] == ["writer", "judge"] * 2
        assert (await turn.get_usage()).input_tokens > 0


async def test_the_result_has_the_flows_type(database):
    @flow
    async def judge(flow: Flow, asked: Verdict) -> Verdict:
        return Verdict(good=not asked.good)

    @flow(experts=[judge])
    async def outer(flow: Flow) -> list[Verdict]:
        return [await flow.run("judge", judge, Verdict(good=True))]

    async with App(database) as app:
        assert await run(app, outer) == [Verdict(good=False)]
        with pytest.raises(TurnFailed, match=r"not what the flow judge takes.*good"):
            await run(app, judge, "{}")


async def test_a_flow_is_a_member_that_a_model_delegates_to(database):
    @flow
    async def shout(flow: Flow, text: str) -> str:
        return await flow.step("upper", str.upper, text)

    def lead(request):
        if not request.results:
            return call("spawn_expert", expertId="shout", task="hello")
        result = json.loads(request.results[0].text)
        if "invocationId" in result:
            return call("wait_experts", invocationIds=[result["invocationId"]])
        return f"It said {result['completed'][0]['output']}"

    async with App(database) as app:
        team = Team("team", Expert("lead", model=ScriptedModel(lead)), [shout])
        assert await run(app, team) == "It said HELLO"


async def test_failures_can_be_caught(database):
    def broken(request):
        raise RuntimeError("No")

    member = Expert("member", model=ScriptedModel(broken))

    @flow(experts=[member])
    async def careful(flow: Flow) -> list[str]:
        found = await flow.gather(
            flow.step("divide", divmod, 1, 0),
            flow.run("try", member, "x"),
            flow.step("fine", repr, 1),
            return_exceptions=True,
        )
        assert [type(x) for x in found] == [StepFailed, RunFailed, str]
        return [found[0].key, found[1].key, found[2]]

    @flow
    async def careless(flow: Flow):
        await flow.step("divide", divmod, 1, 0)

    async with App(database) as app:
        assert await run(app, careful) == ["divide", "try", "1"]
        with pytest.raises(TurnFailed, match=r"'divide' failed.*ZeroDivisionError") as raised:
            await run(app, careless)
        assert raised.value.code == "step_failed"


async def test_first_stops_the_losers_who_may_clean_up(database):
    began, seen = asyncio.Event(), []

    async def hang():
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            seen.append("stopped")

    async def after_it():
        await began.wait()
        return "won"

    async def loser(flow):
        try:
            await flow.step("hang", hang)
        except CancelledError:
            await flow.step("clean", seen.append, "cleaned")
            raise

    @flow
    async def race(flow: Flow):
        return await flow.first(
            loser(flow), flow.ask("well?", "?"), flow.sleep("nap", 1e6), flow.step("win", after_it)
        )

    async with App(database) as app:
        assert await run(app, race) == "won"
        assert (sorted(seen), await app.list_tickets()) == (["cleaned", "stopped"], [])


async def test_a_step_has_a_tools_policy(database):
    paid = []

    @tool(approval=True)
    def pay(context: ToolContext, cents: int, to: str = "Ann") -> int:
        paid.append((cents, to, context.deps))
        return cents

    class Policy(Hook):
        def before_tool(self, context, call):
            return Reject("Never.") if call.name == "print" else None

    @flow(hooks=[Policy()])
    async def refund(flow: Flow):
        with pytest.raises(StepFailed, match="Never"):
            await flow.step("print", print, "x")
        return await flow.step("pay", pay, 900)

    async with App(database, deps="bank") as app:
        session, turn = await started(app, refund)
        ticket = await ticket_of(session, turn)
        assert (ticket.tool, ticket.arguments) == ("pay", {"cents": 900, "to": "Ann"})
        await session.approve(ticket.id, arguments={"cents": 300})
        assert (await turn.result(), paid) == (300, [(300, "Ann", "bank")])


async def test_retries_and_timeouts(database):
    clock, tries = ManualClock(), []

    async def flaky() -> int:
        tries.append(clock.now())
        return 6 // (len(tries) // 3)

    @flow
    async def patient(flow: Flow):
        with pytest.raises(StepFailed, match="'hang'"):
            await flow.step("hang", asyncio.Event().wait, timeout=5, idempotent=True)
        answer = await flow.ask("anyone?", "?", int, timeout=timedelta(hours=1))
        return [answer, await flow.step("flaky", flaky, retries=2, idempotent=True)]

    async with App(database, clock=clock) as app:
        _, turn = await started(app, patient)
        await fast_forward(app, timedelta(days=1))
        assert (await turn.result(), len(tries)) == ([None, 6], 3)


async def test_an_answer_of_the_wrong_type_leaves_the_question_open(database):
    @flow
    async def asking(flow: Flow) -> list[Verdict | str]:
        return [await flow.ask("good?", "Is it?", Verdict), await flow.ask("name", "Who?")]

    async with App(database) as app:
        session, turn = await started(app, asking)
        ticket = await ticket_of(session, turn)
        with pytest.raises(InvalidInput, match="good"):
            await session.submit_result(ticket.id, {"why": "So"})
        await session.submit_result(ticket.id, Verdict(good=True))
        await session.submit_result((await ticket_of(session, turn)).id, "12")
        assert await turn.result() == [Verdict(good=True), "12"]


async def test_a_month_of_sleeps_across_restarts(database):
    clock = ManualClock(datetime(2027, 1, 1, tzinfo=UTC).timestamp())

    @flow
    async def daily(flow: Flow) -> list[int]:
        days = []
        for n in range(29):
            await flow.sleep(f"day {n}", timedelta(days=1))
            days.append(flow.now().day)
        await flow.sleep("last", datetime(2027, 1, 31, tzinfo=UTC))
        return [*days, flow.now().day]

    async with App(database, clock=clock) as app:
        session, turn = await started(app, daily)
        await fast_forward(app, timedelta(days=10.5))
    async with App(database, clock=clock, experts=[daily]) as app:
        await fast_forward(app, timedelta(days=20))
        turn = await (await app.get_session(session.id)).get_turn(turn.id)
        assert await turn.result() == list(range(2, 32))


async def test_an_interrupt_stops_everything_and_a_retry_keeps_what_was_done(database):
    done = []

    @flow
    async def waiting(flow: Flow):
        await flow.step("once", done.append, 1)
        return await flow.ask("go?", "?")

    async with App(database) as app:
        session, turn = await started(app, waiting)
        await ticket_of(session, turn)
        await turn.interrupt()
        assert (await turn.settled(), await app.list_tickets()) == ("interrupted", [])
        again = await turn.retry()
        await session.submit_result((await ticket_of(session, again)).id, "Yes")
        assert (await again.result(), done) == ("Yes", [1])


async def test_no_more_work_at_once_than_allowed(database):
    working, most = set(), [0]

    async def work(n):
        working.add(n)
        most[0] = max(most[0], len(working))
        await asyncio.sleep(0)
        working.remove(n)
        return n

    @flow(max_concurrency=3)
    async def wide(flow: Flow):
        return await flow.gather(*(flow.step(str(n), work, n) for n in range(50)))

    async with App(database) as app:
        assert (await run(app, wide), most) == (list(range(50)), [3])


async def test_approved_steps_wait_for_room(database):
    began, release = [], asyncio.Event()

    async def pay(n):
        began.append(n)
        await release.wait()

    @flow(max_concurrency=2)
    async def wide(flow: Flow):
        await flow.gather(*(flow.step(str(n), pay, n, approval=True) for n in range(6)))

    async with App(database) as app:
        session, turn = await started(app, wide)
        while len(tickets := await session.list_tickets()) < 6:
            await turn.settled()
        for ticket in tickets:
            await session.approve(ticket.id)
        events = await session.list_events()
        assert sum(x.type == "call.started" for x in events) == 2
        advances = [(x.read, x.more) for x in events if x.type == "flow.advanced"]
        assert advances == [(0, True), (0, True), (0, False)]
        release.set()
        await turn.result()
        assert sorted(began) == list(range(6))


async def test_an_approval_takes_the_room_of_a_step_that_is_being_planned(database):
    planning, paying = Gate(), Gate()

    class Slow(Hook):
        async def before_tool(self, context, call):
            if call.name == "upper":
                await planning.wait()

    @flow(max_concurrency=1, hooks=[Slow()])
    async def both(flow: Flow) -> list[str]:
        async def shout():
            return await flow.step("shout", str.upper, await flow.ask("what", "What?"))

        return await flow.gather(flow.step("pay", paying.wait, approval=True), shout())

    async with App(database) as app:
        session, turn = await started(app, both)
        await turn.settled()
        tickets = {ticket.kind: ticket.id for ticket in await session.list_tickets()}
        await session.submit_result(tickets["result"], "hi")
        await planning.reached.wait()
        await session.approve(tickets["approval"])
        await paying.reached.wait()
        last = (await session.list_events())[-1]
        planning.opened.set()
        assert (await event(session, "flow.advanced", after=last.cursor)).operations == ()
        paying.opened.set()
        assert await turn.result() == ["through", "HI"]


async def test_a_step_gets_copies_so_that_a_replay_sees_what_the_run_saw(database):
    @flow
    async def mutating(flow: Flow):
        await flow.step("add", lambda items: items.append(2), items := [1])
        return items

    async with App(database) as app:
        assert await run(app, mutating) == [1]


async def test_text_stays_text_without_an_annotation(database):
    @flow
    async def inner(flow: Flow, text):
        return text

    @flow(experts=[inner])
    async def outer(flow: Flow):
        return [await flow.run(text, inner, text) for text in texts]

    texts = ["123", "null", '"q"', "plain"]
    async with App(database) as app:
        assert await run(app, outer) == [await run(app, inner, x) for x in texts] == texts


async def test_a_short_sleep_does_not_queue_behind_long_ones(tmp_path):
    @flow
    async def race(flow: Flow):
        await flow.first(*(flow.sleep(str(n), 1e6) for n in range(1200)), flow.sleep("short", 0))
        return "Woken"

    async with App(tmp_path / "db") as app:
        assert await run(app, race) == "Woken"
