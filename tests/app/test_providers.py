"""Whole turns over HTTP, in each provider's format, against a server that refuses as they do."""

import pytest

from retinue import App, Expert, ExternalTool, Limits, TurnFailed, tool
from retinue.testing import Crash, ManualClock
from tests.app.support import Gate, ask, begin, event, item, outcomes, said
from tests.support.provider import MODELS, Call, Status, Stream, Think

pytestmark = pytest.mark.sqlite


def add(a: int, b: int) -> int:
    return a + b


@pytest.fixture
def expert(provider, provider_model):
    yield Expert("a", model=provider_model, instructions="Count.", tools=[add])
    assert provider.refusals == []


async def test_a_turn_with_parallel_tools_and_the_next_in_a_new_app(database, provider, expert):
    calls = [Call("add", {"a": 1, "b": 2}), Call("add", {"a": 3, "b": 4})]
    provider.script(["Adding.", *calls], "3 and 7", "Welcome")
    async with App(database) as app:
        session, turn = await begin(app, expert)
        assert await turn.result() == "3 and 7"
        usage = await turn.usage()
        assert (usage.requests, usage.input_tokens, usage.output_tokens) == (2, 200, 40)
        assert usage.cost > 0
    async with App(database) as app:
        assert await ask(await app.resume_session(expert, session.id), "Thanks") == "Welcome"
    first, second, third = provider.requests
    assert (first.instructions, first.tools) == ("Count.", ["add", "read_output"])
    assert second.results == ["3", "7"]
    assert third.items[: len(second.items)] == second.items


async def test_each_passing_fault_is_retried_and_leaves_no_half_message(database, provider, expert):
    streams = [Stream("Half", end=end) for end in ("cut", "drop", "error")]
    faults = [Status(429, retry_after=90), Status(500), Status(529), *streams]
    provider.script(*faults, "Whole")
    clock, pauses, cursor = ManualClock(), [], None
    async with App(database, clock=clock, limits=Limits(model_attempts=7)) as app:
        session, turn = await begin(app, expert)
        for attempts in range(1, len(faults) + 1):
            failed = await event(session, "model.failed", after=cursor)
            assert len(provider.requests) == attempts
            pauses.append(failed.retry_at - clock.now())
            cursor = failed.cursor
            clock.advance(pauses[-1])
        assert await turn.result() == "Whole"
        assert await said(session) == [("user", "Go"), ("assistant", "Whole")]
        usage = await turn.usage()
    assert pauses[0] == 90 and pauses[1:] == sorted(set(pauses[1:]))
    reported = 4 if expert.model == MODELS["anthropic"] else 1  # Only it reports as it begins.
    assert (usage.requests, usage.input_tokens) == (7, 100 * reported)


async def test_a_stall_is_retried_and_subscribers_learn_it_is_void(database, provider, expert):
    provider.script(Stream("Half", end="stall"), "Whole")
    clock = ManualClock()
    async with App(database, clock=clock) as app:
        session, turn = await begin(app, expert)
        output = turn.subscribe_output()
        assert (await item(output, "message")).delta == "Half"
        while not (await turn.get_usage()).requests:
            clock.advance(300)  # Each event that was still on its way moves the deadline on.
        assert "silent for 300 s" in (await item(output, "reset")).value
        clock.advance(max(0, (await event(session, "model.failed")).retry_at - clock.now()))
        assert await turn.result() == "Whole"


async def test_a_lasting_fault_fails_at_once_and_says_why(database, provider, expert):
    async with App(database, limits=Limits(model_attempts=1)) as app:
        session = await app.create_session(expert)
        provider.script(Status(500, "Because."))
        with pytest.raises(TurnFailed, match=r"Gave up after 1 attempts.*Because"):
            await ask(session, "Go")
    async with App(database, clock=ManualClock()) as app:
        session = await app.resume_session(expert, session.id)
        for status, code in ((401, "model_unauthorized"), (400, "model_rejected")):
            provider.script(lambda request, status=status: Status(status, "Because."))
            with pytest.raises(TurnFailed, match="Because") as failed:
                await ask(session, "Go")
            assert failed.value.code == code
        provider.script("Fine")
        assert await ask(session, "Again") == "Fine"


async def test_odd_replies_leave_later_requests_valid(database, provider, expert):
    provider.script(
        [Call("add", "not json", id="same"), Call("add", "", id="same"), Call("no such!", {})],
        Stream([Call("add", {"a": 1, "b": 1}), Call("add", '{"a": 1, "b')], end="length"),
        Stream([]),
        "Whole",
        Stream("Cut o", end="length"),
        "Fine",
    )
    async with App(database) as app:
        session, turn = await begin(app, expert)
        assert await turn.result() == "Whole"
        assert await outcomes(session) == ["error"] * 3 + ["ok", "error"]
        with pytest.raises(TurnFailed, match="max_tokens"):
            await ask(session, "More")
        assert await ask(session, "Again") == "Fine"


async def test_empty_results_leave_later_requests_valid(database, provider, provider_model):
    def silent() -> str:
        return ""

    tools = [silent, ExternalTool("ask", "Ask.", {"type": "object"})]
    provider.script([Call("silent"), Call("ask"), Call("ask")], "Fine")
    async with App(database) as app:
        session, turn = await begin(app, Expert("a", model=provider_model, tools=tools))
        await turn.settled()
        for ticket, content in zip(await session.list_tickets(), ([], " "), strict=True):
            await session.submit_result(ticket.id, content)
        assert await turn.result() == "Fine"


async def test_after_a_crash_every_call_has_a_result(database, provider, provider_model):
    gate = Gate()
    tools = [gate.wait, tool(approval=True)(add)]
    expert = Expert("a", model=provider_model, tools=tools)
    provider.script([Call("wait"), Call("add", {"a": 1, "b": 2})], "Fine")
    async with App(database) as app:
        session, _ = await begin(app, expert)
        await gate.reached.wait()
        Crash(app).now()
    async with App(database) as app:
        assert await ask(await app.resume_session(expert, session.id), "Next") == "Fine"
    assert (len(provider.requests[-1].results), gate.entries) == (2, 1)


@pytest.mark.parametrize("provider_model", [MODELS["anthropic"], MODELS["responses"]])
async def test_signed_thinking_goes_back_whole_after_a_restart(database, provider, provider_model):
    thought = " Hm…\r\n\0😀 "
    expert = Expert("a", model=provider_model, tools=[tool(approval=True)(add)])
    provider.script([Think(thought), Think(), Call("add", {"a": 1, "b": 2})], "3")
    async with App(database) as app:
        session, turn = await begin(app, expert)
        await turn.settled()
    async with App(database) as app:
        session = await app.resume_session(expert, session.id)
        await session.approve((await session.list_tickets())[0].id)
        assert await (await session.get_turn(turn.id)).result() == "3"
    returned = [(each.text, each.id) for each in provider.requests[-1].of("thinking")]
    assert returned == [(thought, provider.sign(thought)), ("", provider.sign(""))]


async def test_a_session_can_move_between_providers(database, provider):
    provider.script(lambda r: "Done" if r.results else [Think("Hm"), Call("add", {"a": 1, "b": 2})])
    async with App(database) as app:
        session = await app.create_session(Expert("a", model=MODELS["chat"]))
        for model in [*MODELS.values()] * 2:
            session = await app.resume_session(Expert("a", model=model, tools=[add]), session.id)
            assert await ask(session, "Add") == "Done"
    assert [request.format for request in provider.requests[::2]] == [*MODELS] * 2
