import asyncio
import json
import re
from itertools import pairwise

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from retinue import App, DefinitionError, Expert, Launcher, Limits, TurnFailed, tool
from retinue.testing import Crash, ManualClock, ScriptedModel, call
from tests.support.provider import MODELS, Call, Status


def is_summary(request):
    return request.instructions.startswith("You summarise")


def marks_in(text):
    """A faithful summariser: it keeps every <mark> that it is shown."""
    return " ".join(dict.fromkeys(re.findall(r"<\d+>", text))) or "Nothing of note."


async def say(session, text):
    return await (await session.prompt(text)).result()


async def messages_of(session):
    [history] = await session.get_message_history()
    return history.messages


async def messages_shown(turn):
    return [i.delta or i.value async for i in turn.subscribe_output() if i.channel == "message"]


async def events_of(session, type):
    return [event for event in await session.list_events() if event.type == type]


@pytest.mark.sqlite
@pytest.mark.timeout(600)
async def test_a_thousand_turns_fit_an_8000_token_window_across_a_restart(database, provider):
    provider.context_window = 8000
    provider.script(lambda r: "So far, so good." if is_summary(r) else f"Heard {r.prompt[:9]}")
    expert = Expert("chat", model=MODELS["chat"])  # It is not told the size of the window.
    prompts = [f"turn {number:04} " + "word " * 200 for number in range(1000)]
    async with App(database) as app:
        session = await app.create_session(expert)
        answers = [await say(session, prompt) for prompt in prompts[:500]]
    async with App(database) as app:
        session = await app.resume_session(expert, session.id)
        answers += [await say(session, prompt) for prompt in prompts[500:]]
        messages = await messages_of(session)
        refused = await events_of(session, "model.failed")

    assert answers == [f"Heard {prompt[:9]}" for prompt in prompts]
    assert [m.text for m in messages if m.role == "user"] == prompts
    assert [m.text for m in messages if m.role == "assistant"] == answers
    assert sum(m.role == "summary" for m in messages) > 30
    assert len(refused) <= 2  # Each process learns the size from one refusal.
    assert provider.refusals == []


@pytest.mark.sqlite
async def test_a_summary_never_separates_a_call_from_its_result(database, provider, provider_model):
    async def fetch(size: int) -> str:
        return "x" * size

    rounds = iter(range(12))

    def script(request):
        if is_summary(request):
            return "Some pages were fetched."
        number = next(rounds, None)
        sizes = () if number is None else (300 + 170 * number, 900, 40)
        return [Call("fetch", {"size": size}) for size in sizes] or "Done."

    provider.context_window = 2000
    provider.script(script)
    expert = Expert("reader", model=provider_model, tools=[fetch], context_window=2000)
    async with App(database) as app:
        session = await app.create_session(expert)
        assert await say(session, "Read it all.") == "Done."
        assert len(await events_of(session, "thread.summarised")) >= 3
        assert await events_of(session, "model.failed") == []
    assert provider.refusals == []


@pytest.mark.sqlite
@pytest.mark.parametrize("declared", [2000, None], ids=["known", "unknown"])
async def test_more_than_a_window_is_summarised_in_parts(
    database, provider, provider_model, declared
):
    provider.context_window = 2000
    provider.script(lambda request: marks_in(request.prompt))
    document = "".join(f"<{number}> " + "filler " * 400 for number in range(12))
    async with App(database) as app:
        session = await app.create_session(
            Expert("a", model=provider_model, context_window=declared)
        )
        turn = await session.prompt(document)
        assert await turn.result() == marks_in(document)
        assert len(await events_of(session, "thread.summary_drafted")) >= 4
        refused = len(await events_of(session, "model.failed"))
        assert (await turn.usage()).requests == len(provider.requests) + refused
        assert [m.role for m in await messages_of(session)] == ["user", "summary", "assistant"]


async def test_a_summary_in_parts_goes_on_after_a_crash(database):
    model = ScriptedModel(lambda request: marks_in(request.messages[-1].text), record=True)
    expert = Expert("a", model=model, context_window=1000)
    document = "".join(f"<{number}> " + "filler " * 200 for number in range(12))
    async with App(database, on_restart="continue") as app:
        session = await app.create_session(expert)
        turn = await session.prompt(document)
        await Crash(app, at=4, landed=True).wait()
    async with App(database) as app:
        session = await app.resume_session(expert, session.id)
        assert await (await session.get_turn(turn.id)).result() == marks_in(document)
    assert len({request.prompt for request in model.requests}) == len(model.requests)


async def test_the_model_sees_the_same_after_a_restart_and_in_a_branch(database):
    model = ScriptedModel(lambda r: marks_in(r.prompt) if is_summary(r) else "ok", record=True)
    expert = Expert("a", model=model, context_window=1000)
    async with App(database) as app:
        session = await app.create_session(expert)
        turns = [await session.prompt(f"<{number}> " + "word " * 70) for number in range(30)]
        await turns[-1].result()
        warm = model.requests[-1].messages
        assert warm[0].role == "summary"
        assert marks_in(" ".join(m.text for m in warm)) == " ".join(f"<{n}>" for n in range(30))
    async with App(database) as app:
        session = await app.resume_session(expert, session.id)
        branch = await (await session.branch()).branch()
        assert await messages_of(branch) == await messages_of(session)
        for each in (session, branch):
            await say(each, "And?")
            assert model.requests[-1].messages[:-2] == warm
        assert (await branch.get_usage()).requests == 1


@pytest.mark.sqlite
async def test_between_summaries_a_request_begins_with_the_last_one(database, provider):
    provider.script(lambda request: "A summary." if is_summary(request) else "ok")
    async with App(database) as app:
        session = await app.create_session(Expert("a", model=MODELS["chat"], context_window=1000))
        for _ in range(20):
            await say(session, "word " * 80)
    sent = [None if is_summary(r) else r.body["messages"] for r in provider.requests]
    pairs = [(a, b) for a, b in pairwise(sent) if a and b]
    assert len(pairs) > 10 and None in sent
    assert all(later[: len(earlier)] == earlier for earlier, later in pairs)


async def test_unfinished_children_and_their_tickets_survive_a_summary(database):
    @tool(approval=True)
    async def pay() -> str:
        return "paid"

    async def read() -> str:
        await asked.wait()
        return "x" * 14000

    def lead(request):
        if is_summary(request):
            return "Nothing about any child."
        if request.messages[0].role != "summary":
            return [call("spawn_expert", expertId="payer", task="Pay."), call("read")]
        if "completed" in request.messages[-1].text:
            return "All done."
        [child] = listed[:] = json.loads(request.messages[0].text.partition("started: ")[2])
        return call("wait_experts", invocationIds=[child["invocationId"]])

    asked, listed = asyncio.Event(), []
    payer = Expert("payer", model=ScriptedModel(call("pay"), "Paid."), tools=[pay])
    tools = [read, *Launcher([payer]).tools]
    expert = Expert("lead", model=ScriptedModel(lead), tools=tools, context_window=4000)
    async with App(database) as app:
        session = await app.create_session(expert)
        turn = await session.prompt("Go.")
        async for item in turn.subscribe_output():
            if item.channel == "ticket":
                asked.set()
                assert await turn.settled() == "awaiting"
                assert listed[0]["awaiting"] == {item.value.id: "pay"}
                await session.approve(item.value.id)
        assert await turn.result() == "All done."


async def test_a_summary_is_not_shown_as_output_and_its_faults_are_retried(database):
    faults = [ModelHTTPError(529, "scripted"), ""]

    def script(request):
        if is_summary(request) and faults:
            if isinstance(fault := faults.pop(), Exception):
                raise fault
            return fault
        return "A summary." if is_summary(request) else "ok"

    clock, expert = ManualClock(), Expert("a", model=ScriptedModel(script), context_window=600)
    async with App(database, clock=clock) as app:
        session = await app.create_session(expert)
        turn = await session.prompt("word " * 700)
        watching = asyncio.create_task(messages_shown(turn))
        async for event in session.subscribe_events():
            if event.type == "model.failed":
                clock.advance(2)
            elif event.type == "run.ended":
                break
        said = await watching
    assert set(said) == {"ok"} and not faults


@pytest.mark.sqlite
@pytest.mark.parametrize("prompt", ["Hello.", "word " * 2000], ids=["short", "long"])
async def test_an_overflow_that_no_summary_mends_fails_the_turn(database, provider, prompt):
    provider.script(lambda request: Status(400, "Too long.", code="context_length_exceeded"))
    async with App(database) as app:
        session = await app.create_session(Expert("a", model=MODELS["chat"]))
        with pytest.raises(TurnFailed) as failure:
            await say(session, prompt)
    assert failure.value.code == "context_overflow"
    assert len(provider.requests) < 12


async def test_summaries_count_towards_a_runs_calls_and_the_next_turn_goes_on(database):
    expert = Expert("a", model=ScriptedModel(lambda r: marks_in(r.prompt)), context_window=1000)
    document = "".join(f"<{number}> " + "filler " * 200 for number in range(9))
    async with App(database, limits=Limits(model_calls_per_run=5)) as app:
        session = await app.create_session(expert)
        with pytest.raises(TurnFailed, match="model_calls_per_run"):
            await say(session, document)
        await say(session, "Go on.")
        assert (await events_of(session, "thread.summarised"))[0].text == marks_in(document)


@pytest.mark.parametrize("window", [0, 100, 8000.0, "8k", True])
def test_a_window_must_be_a_workable_number_of_tokens(window):
    with pytest.raises(DefinitionError, match="context_window"):
        Expert("a", context_window=window)


@pytest.mark.sqlite
async def test_a_real_model_goes_on_through_several_summaries(database, real_model, monkeypatch):
    for name, value in real_model.env.items():
        monkeypatch.setenv(name, value)
    settings = {"max_tokens": 24}
    expert = Expert("a", model=real_model.model, model_settings=settings, context_window=512)
    filler = "The road was long, and the weather was fair. " * 10
    async with App(database) as app:
        session = await app.create_session(expert)
        for day in range(1, 8):
            turn = await session.prompt(f"Diary, day {day}. {filler}Reply with the one word OK.")
            assert await turn.settled() == "succeeded"
        summaries = [m.text for m in await messages_of(session) if m.role == "summary"]
        replies = await events_of(session, "model.replied")
    assert len(summaries) >= 2 and all(summaries)
    assert max(reply.usage.input_tokens for reply in replies) <= 512
