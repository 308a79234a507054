"""`before_model` and `after_model`."""

import json
from decimal import Decimal

import pytest

from retinue import App, Budget, Expert, Price, Reject, Retry, Thinking, TurnFailed, Usage
from retinue.runtime import ToolSpec
from retinue.testing import ScriptedModel, call, think
from tests.app.support import ask, begin, caller, messages, outcomes, said
from tests.control.support import echoing, facts, hook, rulings
from tests.support.provider import MODELS, Call, Think


def look() -> str:
    return "Looked."


def refund() -> str:
    raise AssertionError("It was not offered.")


async def test_a_tool_that_was_not_offered_cannot_be_called(database):
    def fewer(context, request):
        return request.replace(tools=[tool for tool in request.tools if tool.name != "refund"])

    expert = caller([call("refund"), call("look")], look, refund, hooks=[hook(before_model=fewer)])
    async with App(database) as app:
        session, turn = await begin(app, expert)
        answer = await turn.result()
        assert await outcomes(session) == ["error", "ok"]
    assert answer == "There is no tool named 'refund'. Your tools are: look.|Looked."
    assert expert.model.requests[0].tools == ["look", "read_output"]


@pytest.mark.sqlite
async def test_a_note_is_in_one_request_alone(database, provider, provider_model):
    def retrieve(context, request):
        return request.replace(note=f"Fact {len(request.messages)}", instructions="Be kind.")

    provider.script("One.", "Two.")
    expert = Expert("desk", model=provider_model, hooks=[hook(before_model=retrieve)])
    async with App(database) as app:
        session = await app.create_session(expert)
        await ask(session, "First")
        await ask(session, "Second")
        assert "Fact" not in str(await said(session))
    first, second = (json.dumps(request.body) for request in provider.requests)
    assert "Fact 1" in first
    assert "Fact 1" not in second
    assert second.index("Second") < second.index("Fact 3")
    assert provider.requests[1].instructions == "Be kind."


@pytest.mark.sqlite
async def test_a_request_goes_to_the_model_that_a_hook_chooses(database, provider):
    def route(context, request):
        if context.turn.get("hard"):
            return request.replace(model=MODELS["anthropic"], model_settings={"max_tokens": 77})
        return None

    provider.script("Easy.", "Hard.")
    own = Price(input=10**6, output=0)
    expert = Expert("desk", model=MODELS["chat"], price=own, hooks=[hook(before_model=route)])
    async with App(database) as app:
        session = await app.create_session(expert)
        easy = await session.prompt("One")
        hard = await session.prompt("Two", context={"hard": True})
        assert (await easy.usage()).cost == 100
        assert 0 < (await hard.usage()).cost < Decimal("0.01")  # The price was for another model.
    assert [request.format for request in provider.requests] == ["chat", "anthropic"]
    assert provider.requests[1].body["max_tokens"] == 77


@pytest.mark.sqlite
async def test_a_hook_cannot_route_around_a_budget(database):
    unpriced = ScriptedModel("Free?", usage=Usage(cost=None), record=True)
    route = hook(before_model=lambda _, request: request.replace(model=unpriced))
    async with App(database) as app:
        expert = echoing(route, price=Price(input=1, output=1))
        session = await app.create_session(expert, budget=Budget(usd=1))
        with pytest.raises(TurnFailed) as raised:
            await ask(session, "Hi")
    assert (raised.value.code, unpriced.requests) == ("price_unknown", [])


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("method", "code", "words"),
    [
        (lambda *_: Reject("Out of hours."), "rejected", "Out of hours."),
        (lambda *_: 1 / 0, "hook_failed", "ZeroDivisionError"),
        (lambda *_: "text", "hook_failed", "It returned str"),
        (lambda _, r: r.replace(messages=[]), "hook_failed", "for reading"),
        (lambda _, r: r.replace(model=5), "hook_failed", "provider:name"),
        (lambda _, r: r.replace(tools=[ToolSpec("new", "", {})]), "hook_failed", "only offer"),
    ],
)
async def test_a_request_that_is_stopped_is_not_sent(database, method, code, words):
    expert = echoing(hook(before_model=method))
    async with App(database) as app:
        _, turn = await begin(app, expert)
        with pytest.raises(TurnFailed, match=words) as raised:
            await turn.result()
        assert (raised.value.code, (await turn.usage()).requests) == (code, 0)
        assert await turn.list_requests() == expert.model.requests == []


async def test_a_rejected_reply_fails_the_turn_and_its_usage_counts(database):
    strict = hook(after_model=lambda _, reply: Reject("No calls.") if reply.calls else None)
    async with App(database) as app:
        session, turn = await begin(app, caller([call("refund")], refund, hooks=[strict]))
        with pytest.raises(TurnFailed, match="The hook House rejected the reply: No calls") as why:
            await turn.result()
        assert (why.value.code, (await turn.usage()).total_tokens) == ("rejected", 15)
        assert await outcomes(session) == []
        assert await ask(session, "Next") == "NEXT"


@pytest.mark.parametrize("promises", [1, 2, 3])
async def test_a_model_is_told_why_and_asked_again_twice_at_most(database, promises):
    def careful(context, reply):
        return Retry("Promise nothing.") if "guarantee" in reply.text else None

    model = ScriptedModel(*["I guarantee it."] * promises, "We will try.", record=True)
    async with App(database) as app:
        expert = Expert("desk", model=model, hooks=[hook(after_model=careful)])
        session, turn = await begin(app, expert)
        await turn.settled()
        assert await rulings(session) == [("House", "after_model", "retry")] * promises
        assert (await turn.usage()).requests == min(promises + 1, 3)
        assert model.requests[1].prompt.startswith("Promise nothing.")
        if promises < 3:
            assert await turn.result() == "We will try."
        else:
            assert (await turn.get_run_tree()).error.code == "rejected"


@pytest.mark.sqlite
@pytest.mark.parametrize("streams", [False, True])
async def test_fragments_are_held_back_unless_the_hook_says_that_they_may_stream(database, streams):
    loud = hook(
        after_model=lambda _, reply: reply.replace(text=reply.text.upper()), streams=streams
    )
    model = ScriptedModel([think("Hm hm"), "one two three"], delay=0.01)
    async with App(database) as app:
        session, turn = await begin(app, Expert("desk", model=model, hooks=[loud]))
        items = [item async for item in turn.subscribe_output()]
        assert not any(isinstance(part, Thinking) for part in (await messages(session))[1].parts)
    assert any(item.delta for item in items) == streams
    assert [i.value for i in items if i.channel == "message" and i.value] == ["ONE TWO THREE"]


@pytest.mark.sqlite
async def test_a_provider_takes_back_a_reply_whose_text_was_replaced(
    database, provider, provider_model
):
    provider.script([Think("Hm"), "Card 77", Call("look")], "Card 77", "Bye")
    redact = hook(after_model=lambda _, reply: reply.replace(text=reply.text.replace("7", "#")))
    async with App(database) as app:
        expert = Expert("desk", model=provider_model, tools=[look], hooks=[redact])
        session = await app.create_session(expert)
        assert [await ask(session, "Go"), await ask(session, "On")] == ["Card ##", "Bye"]
        assert len(await facts(session, "hook.ruled")) == 2
    assert provider.refusals == []
    assert "Card 77" not in json.dumps(provider.requests[-1].body)


@pytest.mark.sqlite
async def test_thinking_goes_even_if_the_text_stays(database):
    same = hook(after_model=lambda _, reply: reply.replace(text=reply.text))
    async with App(database) as app:
        expert = Expert("desk", model=ScriptedModel([think("Card 77"), "Noted."]), hooks=[same])
        session, turn = await begin(app, expert)
        assert await turn.result() == "Noted."
        assert "Card 77" not in repr(await session.list_events())


@pytest.mark.sqlite
async def test_a_setting_that_is_changed_in_place_reaches_no_other_session(database):
    def tag(context, request):
        request.model_settings["extra_body"].setdefault("user", context.session_id)
        return request

    expert = echoing(hook(before_model=tag), model_settings={"extra_body": {}})
    async with App(database) as app:
        for _ in range(2):
            session, turn = await begin(app, expert)
            await turn.result()
            assert (await turn.list_requests())[0].settings["extra_body"] == {"user": session.id}


@pytest.mark.sqlite
async def test_with_no_tools_on_offer_not_even_read_output_can_be_called(database):
    none = hook(before_model=lambda _, request: request.replace(tools=[]))
    async with App(database) as app:
        expert = caller([call("read_output", id="x", offset=0)], look, hooks=[none])
        assert "There is no tool named 'read_output'" in await app.run(expert, "Go")
