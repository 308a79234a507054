"""What a follower sees of a session that another process drives."""

import asyncio
from contextlib import asynccontextmanager

from retinue import App, Expert, ToolContext
from retinue.app.edge import wiring_of
from retinue.core.content import Text
from retinue.core.step import Fault, Reply, Traits
from retinue.core.usage import Usage
from retinue.testing import ManualClock, ScriptedModel, call
from tests.cluster.waiting import until

LISTENING = """SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND query LIKE 'LISTEN%'"""


class Dictation:
    """A runtime that shows what the test says, until the test gives it the step's outcome."""

    kind, name, steerable, stateful = "dictation", "dictation", False, False

    def __init__(self):
        self.said = asyncio.Queue()

    async def traits(self):
        return Traits()

    async def step(self, transcript, host):
        while isinstance(piece := await self.said.get(), str):
            host.show("message", piece)
        return piece

    def say(self, *pieces):
        for piece in pieces:
            self.said.put_nowait(piece)


def reply(text):
    return Reply((Text(text),), Usage(requests=1), "dictation")


@asynccontextmanager
async def following(url, sql, expert):
    """The follower's clock stands still, so it never polls: all that it learns is from NOTIFY."""
    async with App(url, drive=False, clock=ManualClock()) as front, App(url, experts=[expert]) as w:
        await until(lambda: sql(LISTENING) == "2")
        turn = await (await front.create_session(expert, session_id='"' * 200)).prompt("go")
        items = []

        async def collect():
            async for item in turn.subscribe_output():
                items.append(item)

        collecting = asyncio.create_task(collect())
        await until(lambda: len(items) >= 2)  # queued, running
        yield items, wiring_of(w).engine.dispatcher
        await collecting


def shown(items, channel="message"):
    return "".join(item.delta or "" for item in items if item.channel == channel)


def values(items):
    return [item.value for item in items if item.channel == "message" and item.value]


async def test_deltas_arrive_whole_and_in_order_whatever_they_hold(url, sql):
    runtime = Dictation()
    pieces = ["a\0b\n", "\u2028é😀'\\", "\x01" * 9000, *(f"{n} " for n in range(3000))]
    async with following(url, sql, Expert("speaker", runtime=runtime)) as (items, _):
        runtime.say(*pieces)
        await until(lambda: shown(items) == "".join(pieces))
        runtime.say(reply("done"))
    assert values(items) == ["done"]
    assert len(items) < 100


async def test_after_a_gap_the_follower_waits_for_the_committed_value(url, sql, monkeypatch):
    runtime = Dictation()
    async with following(url, sql, Expert("speaker", runtime=runtime)) as (items, dispatcher):
        runtime.say("one ")
        await until(lambda: shown(items) == "one ")
        with monkeypatch.context() as patch:
            patch.setattr(dispatcher, "tell", lambda notice: None)
            runtime.say("two ")
            await until(runtime.said.empty)
        runtime.say("three")
        await asyncio.sleep(0.2)  # A fragment that is rightly dropped leaves nothing to wait for.
        runtime.say(reply("one two three"))
    assert (shown(items), values(items)) == ("one ", ["one two three"])


async def test_a_retry_voids_the_partial_text_and_starts_again(url, sql):
    runtime = Dictation()
    async with following(url, sql, Expert("speaker", runtime=runtime)) as (items, _):
        runtime.say("false ")
        await until(lambda: shown(items) == "false ")
        runtime.say(Fault("overloaded", "Later.", retryable=True), "start")
        await until(lambda: shown(items) == "false start")
        runtime.say(reply("start"))
    told = [item.delta or item.channel for item in items if item.channel != "run"]
    assert told == ["false ", "reset", "start", "message"]


async def test_a_tool_reports_progress_across_processes(url, sql):
    begin, end = asyncio.Event(), asyncio.Event()

    async def work(context: ToolContext) -> str:
        """Do the work."""
        await begin.wait()
        context.progress("half")
        context.progress("all")
        await end.wait()
        return "worked"

    expert = Expert("labourer", model=ScriptedModel(call("work"), "done"), tools=[work])
    async with following(url, sql, expert) as (items, _):
        begin.set()
        await until(lambda: shown(items, "progress") == "halfall")
        end.set()
    assert [item.delta for item in items if item.channel == "progress"] == ["half", "all"]


async def test_what_was_missed_while_the_listener_was_cut_off_is_caught_up(url, proxy):
    expert = Expert("greeter", model=ScriptedModel("hello"))
    async with App(proxy.url, drive=False, clock=ManualClock()) as front:
        session = await front.create_session(expert)
        turn = await session.prompt("hi")
        output = turn.subscribe_output()
        await anext(output)
        proxy.go_away()
        async with App(url, experts=[expert]) as worker:
            await (await (await worker.get_session(session.id)).get_turn(turn.id)).result()
        proxy.come_back()
        assert values([item async for item in output]) == ["hello"]


async def test_a_process_that_commits_and_leaves_at_once_still_tells_the_others(url, sql):
    expert = Expert("greeter", model=ScriptedModel("hello"))
    async with App(url, drive=False, clock=ManualClock()) as front:
        await until(lambda: sql(LISTENING) == "1")
        session = await front.create_session(expert)
        events = session.subscribe_events()
        await anext(events)
        async with App(url, drive=False) as passing:
            await (await passing.get_session(session.id)).prompt("hi")
        assert (await anext(events)).type == "run.queued"
