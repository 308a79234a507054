import json
from dataclasses import replace
from decimal import Decimal
from itertools import count

import msgspec
import pytest
from pydantic_ai.exceptions import ModelHTTPError

from retinue import App, Expert, InvalidInput, Scope, Team, TurnFailed, Usage, sync
from retinue.testing import ScriptedModel, call, replay, think
from tests.cli.support import retinue
from tests.support.provider import MODELS, Call, Status
from tests.workspace.test_web_search import RESULT, SEARCH, SEARCHING, message, text


def forecaster(weather="sunny", **options):
    def forecast(city: str) -> str:
        """Tomorrow's weather."""
        return weather

    return Expert("scout", tools=[forecast], **{"instructions": "Be brief."} | options)


SCRIPT = ScriptedModel(
    [think("Look it up."), call("forecast", city="Rome")],
    "Sunny.",
    "Bye.",
    usage=Usage(input_tokens=70, output_tokens=7, cost=Decimal("0.25")),
)


async def converse(path, expert, model, *prompts):
    """The replay of a new session, with that session's answers and usage."""
    async with App(path / "test.db", model=model) as app:
        session = await app.create_session(expert)
        answers = [await (await session.prompt(prompt)).result() for prompt in prompts]
        return await replay(session), answers, await session.get_usage()


async def test_it_gives_each_turn_its_replies_and_their_usage(tmp_path):
    model, *first = await converse(tmp_path, forecaster(), SCRIPT, "Rome?", "Thanks")
    for _ in range(2):
        _, *again = await converse(tmp_path, forecaster(), model, *model.prompts)
        assert again == first
    assert first[1].cost == Decimal("0.75")
    assert model.differences == []


async def test_a_providers_session_is_replayed_without_it(database, provider, provider_model):
    provider.script(Status(503), Call("forecast", {"city": "Rome"}), "Sunny.")
    async with App(database) as app:
        session = await app.create_session(forecaster(model=provider_model))
        await (await session.prompt("Rome?")).result()
        asked = len(provider.requests)
        assert await app.run(forecaster(model=replay(session)), "Rome?") == "Sunny."
    assert len(provider.requests) == asked == 3


async def test_a_providers_own_search_is_left_out(tmp_path, provider, monkeypatch):
    monkeypatch.setattr("retinue.runtimes.model.servers._VENDORS", (".127.0.0.1",))
    query = SEARCHING, {"type": "input_json_delta", "partial_json": '{"query": "a"}'}
    provider.script(message("end_turn", query, [RESULT], text("First.")), "Yes.")
    expert = Expert("e", tools=SEARCH)
    model, answers, _ = await converse(tmp_path, expert, MODELS["anthropic"], "Which?", "Sure?")
    async with App(tmp_path / "again.db", model=model, search=lambda query: "Unused.") as app:
        session = await app.create_session(expert)
        again = [await (await session.prompt(prompt)).result() for prompt in model.prompts]
    assert again == answers == ["First.", "Yes."]


@pytest.mark.parametrize(
    ("expert", "prompt", "said"),
    [
        (forecaster("wet"), "Rome?", ["Request 2 of scout", "message 3", "-> sunny", "-> wet"]),
        (forecaster(), "Oslo?", ["Request 1 of scout", "message 1", "Rome?", "Oslo?"]),
        (forecaster(instructions="Be long."), "Rome?", ["its instructions", "brief", "long"]),
        (replace(forecaster(), tools=[]), "Rome?", ["its tools", "forecast", "nothing"]),
    ],
)
async def test_it_says_where_the_requests_begin_to_differ(tmp_path, expert, prompt, said):
    model, *_ = await converse(tmp_path, forecaster(), SCRIPT, "Rome?")
    with pytest.raises(TurnFailed) as failure:
        await converse(tmp_path, expert, model, prompt)
    [difference] = model.differences
    assert difference in str(failure.value)
    assert all(words in difference for words in said), difference


async def test_unless_strict_it_goes_on_to_the_end_of_the_recording(tmp_path):
    async with App(tmp_path / "test.db") as app:
        session = await app.create_session(forecaster(model=SCRIPT))
        await (await session.prompt("Rome?")).result()
        model = replay(session, strict=False)
        again = await app.create_session(forecaster("wet", model=model))
        assert await (await again.prompt("Rome?")).result() == "Sunny."
        assert "message 3" in model.differences[0]
        with pytest.raises(TurnFailed, match="Request 3 goes past the end of the recording"):
            await (await again.prompt("And Oslo?")).result()


def team(weather="sunny"):
    return Team("desk", Expert("lead", instructions="Lead."), [forecaster(weather)])


def leading(cities):
    numbers = count(1)

    def reply(request):
        results = request.results
        if request.instructions.startswith("Be brief"):
            if results:
                return f"{request.prompt} {results[0].text} {next(numbers)}"
            return call("forecast", city=request.prompt)
        if not results:
            return [call("spawn_expert", expertId="scout", task=city) for city in cities]
        if results[0].name == "spawn_expert":
            ids = [json.loads(result.text)["invocationId"] for result in results]
            return call("wait_experts", invocationIds=ids)
        return ", ".join(each["output"] for each in json.loads(results[0].text)["completed"])

    return ScriptedModel(reply)


async def test_a_team_is_replayed_with_the_new_sessions_ids(tmp_path):
    model, *first = await converse(tmp_path, team(), leading(["Rome", "Oslo", "Lima"]), "Go")
    _, *again = await converse(tmp_path, team(), model, "Go")
    assert (again, model.differences) == (first, [])


async def test_a_members_difference_is_named_as_the_cause(tmp_path):
    model, *_ = await converse(tmp_path, team(), leading(["Rome"]), "Go")
    with pytest.raises(TurnFailed, match="Request 2 of scout differs"):
        await converse(tmp_path, team("wet"), model, "Go")


async def test_equal_requests_get_their_own_replies(tmp_path):
    async with App(tmp_path / "test.db", model=leading(["Rome", "Rome"])) as app:
        session = await app.create_session(team())
        await (await session.prompt("Go")).result()
        model = await replay(session, strict=False)
    async with App(tmp_path / "test.db", model=model) as app:
        session = await app.create_session(team())
        await (await session.prompt("Go")).result()
        threads = await session.get_message_history(Scope.expert("scout"))
    assert {each.messages[-1].text for each in threads} == {"Rome sunny 1", "Rome sunny 2"}


async def test_a_fault_that_ended_the_turn_happens_again(tmp_path):
    def refuse(request):
        raise ModelHTTPError(402, "paid", "No credit.")

    async with App(tmp_path / "test.db") as app:
        session = await app.create_session(Expert("a", model=ScriptedModel(refuse)))
        await (await session.prompt("Hi")).settled()
        with pytest.raises(TurnFailed, match="No credit") as failure:
            await app.run(Expert("a", model=replay(session)), "Hi")
    assert failure.value.code == "model_quota_exceeded"


async def test_a_session_that_was_summarised_is_replayed(tmp_path):
    numbers = count()
    wordy = ScriptedModel(lambda request: f"Reply {next(numbers)}.", usage=Usage())
    expert, prompts = Expert("a", context_window=8000), [f"{n} word" * 1200 for n in range(8)]
    model, answers, usage = await converse(tmp_path, expert, wordy, *prompts)
    assert usage.requests > len(prompts)
    for each in expert, Expert("a"):
        assert (await converse(tmp_path, each, model, *prompts))[1] == answers


def test_an_export_and_a_blocking_session_are_replayed(tmp_path):
    database, export = tmp_path / "test.db", tmp_path / "fault.jsonl"
    with sync.App(database, model=SCRIPT) as app:
        session = app.create_session(forecaster())
        session.prompt("Rome?").result()
        models = [replay(session)]
    retinue("sessions", "export", session.id, "--format", "jsonl", "-o", export, "--db", database)
    for model in *models, replay(export):
        with sync.App(tmp_path / "other.db", model=model) as app:
            assert app.run(forecaster(), model.prompts[0]) == "Sunny."


async def test_a_session_that_kept_no_instructions_is_compared_by_its_messages(tmp_path):
    async with App(tmp_path / "test.db", model=SCRIPT) as app:
        session = await app.create_session(forecaster())
        await (await session.prompt("Rome?")).result()
        events = msgspec.to_builtins(await session.list_events())
    old = [json.dumps({k: v for k, v in event.items() if k != "request"}) for event in events]
    (tmp_path / "old.jsonl").write_text("\n".join(old))
    model = replay(tmp_path / "old.jsonl")
    assert (await converse(tmp_path, forecaster(), model, "Rome?"))[1] == ["Sunny."]
    with pytest.raises(TurnFailed, match="message 3"):
        await converse(tmp_path, forecaster("wet"), model, "Rome?")


def test_what_is_no_session_is_refused(tmp_path):
    (tmp_path / "notes.md").write_text("# Notes")
    for given, said in (tmp_path / "notes.md", "line 1"), ("sesn_1", "Cannot read"), (3, "not 3"):
        with pytest.raises(InvalidInput, match=said):
            replay(given)
