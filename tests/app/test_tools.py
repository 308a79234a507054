import asyncio
import re
import sys
import threading
from dataclasses import dataclass
from datetime import date
from uuid import UUID

import pytest
from pydantic import BaseModel

from retinue import App, Expert, Limits, ToolContext, TurnFailed, tool
from retinue.testing import ManualClock, ScriptedModel, call
from tests.app.support import Gate, ask, begin, caller, event, outcomes, results

pytestmark = pytest.mark.sqlite


def add(a: int, b: int = 1) -> int:
    return a + b


async def test_calls_run_at_once_and_their_results_keep_the_order_of_the_calls(database):
    together, gate = threading.Barrier(40), Gate()

    def meet(n: int) -> int:
        together.wait(60)
        return n

    expert = caller([call("wait"), *(call("meet", n=n) for n in range(40))], gate.wait, meet)
    async with App(database) as app:
        session, turn = await begin(app, expert)
        await event(session, "call.finished")
        gate.opened.set()
        assert (await turn.result()).split("|") == ["through", *map(str, range(40))]


async def test_a_tool_and_instructions_are_told_where_they_are(database):
    seen = []

    async def note(context: ToolContext[str]) -> None:
        seen.append(context)

    expert = caller(call("note"), note, instructions=lambda c: f"Serve {c.metadata['user']}.")
    async with App(database, deps="pool") as app:
        session = await app.create_session(expert, metadata={"user": "u1"})
        turn = await session.prompt("Go")
        await turn.result()
        [context], [result], tree = seen, await results(session), await turn.get_run_tree()
    assert (context.session_id, context.run_id) == (session.id, turn.id)
    assert (context.thread_id, context.call_id) == (tree.thread_id, result.call_id)
    assert (context.metadata, context.deps) == ({"user": "u1"}, "pool")
    assert expert.model.requests[0].instructions == "Serve u1."


async def test_a_tool_cannot_change_the_sessions_metadata(database):
    def meddle(context: ToolContext) -> None:
        context.metadata["roles"].append("admin")

    async with App(database) as app:
        session = await app.create_session(caller(call("meddle"), meddle), metadata={"roles": []})
        await ask(session, "Go")
        assert session.metadata == (await session.branch()).metadata == {"roles": []}


async def test_a_bad_call_becomes_an_error_that_the_model_can_act_on(database):
    advice = {
        call("add", a="one"): "a: Input should be a valid integer",
        call("add"): "a: Field required",
        call("add", a=1, c=1): "c: Extra inputs",
        call("add", '{"a": 1'): "not a JSON object",
        call("add", "[1]"): "not a JSON object",
        call("add", '{"a": "\\ud800"}'): "not a JSON object",
        call("add", '{"a":' * 65 + "1" + "}" * 65): "nest deeper than 64",
        call("add", '{"a":' * 100_000): "nest deeper than 64",
        call("subtract", a=1): "Your tools are: add",
    }
    async with App(database) as app:
        session, turn = await begin(app, caller(list(advice), add))
        await turn.result()
        for result, expected in zip(await results(session), advice.values(), strict=True):
            assert result.is_error and expected in result.text


class Unprintable(Exception):
    def __str__(self):
        return self.missing


class Abort(BaseException):
    pass


@pytest.mark.parametrize("sync", [True, False], ids=["sync", "async"])
@pytest.mark.parametrize(
    "error",
    [
        ValueError("lone \ud800"),
        TimeoutError(),
        StopIteration(),
        SystemExit(1),
        asyncio.CancelledError(),
        Unprintable(),
        Abort(),
    ],
    ids=lambda error: type(error).__name__,
)
async def test_whatever_a_tool_raises_becomes_an_error_result(database, error, sync):
    def plain() -> None:
        raise error

    async def awaited() -> None:
        raise error

    async with App(database) as app:
        session, turn = await begin(
            app, caller(call("plain" if sync else "awaited"), plain, awaited)
        )
        assert await turn.result(timeout=20)
        assert await outcomes(session) == ["error"]


class Place(BaseModel):
    name: str


@dataclass
class Stay:
    place: Place
    day: date


async def test_what_a_tool_returns_reaches_the_model_as_text(database):
    shown = [
        (None, "null"),
        ("ü\0 \ud800", "ü\0 \ufffd"),
        (b"ok \xff", "ok \\xff"),
        (10**30, str(10**30)),
        ({1}, "[1]"),
        ({"k": "\ud800"}, '{"k":"\ufffd"}'),
        (
            Stay(Place(name="Köln"), date(2030, 1, 2)),
            '{"place":{"name":"Köln"},"day":"2030-01-02"}',
        ),
        ({date(2030, 1, 2): 1}, '{"2030-01-02":1}'),
        ([{UUID(int=0): 1}], f'[{{"{UUID(int=0)}":1}}]'),
    ]

    def give(n: int):
        return shown[n][0]

    async with App(database) as app:
        answer = await app.run(caller([call("give", n=n) for n in range(len(shown))], give), "Go")
    assert re.sub(r"(?<=[:,]) ", "", answer).split("|") == [text for _, text in shown]


async def test_of_50_mb_the_model_sees_a_page_and_can_read_on(database):
    def dump() -> str:
        return "€" * 11_000 + "needle" + "x" * 50_000_000

    def read_on(request):
        [result] = request.results
        assert len(result.text.encode()) < 33 * 2**10 and "needle" not in result.text
        id, offset = re.search(r'id="(\w+)", offset=(\d+)', result.text).groups()
        return call("read_output", id=id, offset=int(offset))

    model = ScriptedModel(call("dump"), read_on, lambda r: r.results[0].text, "Still here")
    expert = Expert("a", model=model, tools=[dump])
    async with App(database) as app:
        session, turn = await begin(app, expert)
        assert "€needle" in await turn.result()
    async with App(database) as app:
        session = await app.resume_session(expert, session.id)
        assert await ask(session, "Next") == "Still here"
        assert (await results(session))[0].text == dump()


async def test_a_call_past_its_timeout_is_cancelled_and_indeterminate(database):
    clock, gate = ManualClock(), Gate()
    async with App(database, clock=clock) as app:
        session, turn = await begin(app, caller(call("wait"), tool(timeout=5)(gate.wait)))
        await gate.reached.wait()
        clock.advance(5)
        assert "timed out after 5 s" in await turn.result()
        assert (await outcomes(session), gate.cancellations) == (["indeterminate"], 1)


async def test_calls_past_the_limit_of_a_reply_are_not_run(database):
    async with App(database) as app:
        session, turn = await begin(app, caller([call("add", a=1)] * 129, add))
        assert "a reply may make 128 calls" in await turn.result()
        assert await outcomes(session) == ["ok"] * 128 + ["error"]


async def test_a_model_that_never_answers_is_stopped(database):
    expert = Expert("a", model=ScriptedModel(lambda _: call("add", a=1)), tools=[add])
    async with App(database, limits=Limits(model_calls_per_run=3)) as app:
        session, turn = await begin(app, expert)
        with pytest.raises(TurnFailed, match=r"Limits\.model_calls_per_run"):
            await turn.result()
        assert await outcomes(session) == ["ok"] * 3


@pytest.mark.parametrize("instructions", [lambda _: 1 / 0, lambda _: None, lambda _: sys.exit()])
async def test_broken_instructions_fail_the_turn(database, instructions):
    async with App(database) as app:
        with pytest.raises(TurnFailed) as failed:
            await app.run(caller("Hi", instructions=instructions), "Go")
    assert failed.value.code == "instructions_failed"
