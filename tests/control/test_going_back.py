"""`turn.retry()` and `session.rewind()`."""

import pytest

from retinue import (
    App,
    Expert,
    Refused,
    Reject,
    RequestConflict,
    ToolContext,
    TurnFailed,
    TurnNotFound,
)
from retinue.testing import ScriptedModel, call
from tests.app.support import Gate, ask, begin, caller, said
from tests.control.support import echoing, facts, hook
from tests.support.provider import Call, Status


def seen_last(expert):
    return [message.text for message in expert.model.requests[-1].messages]


async def test_a_retry_repeats_neither_the_prompt_nor_a_call(database, provider, provider_model):
    charges = []

    def charge(context: ToolContext) -> str:
        charges.append(context.turn)
        return "Charged."

    provider.script(Call("charge"), Status(401), Call("charge"), "Done.")
    expert = Expert("desk", model=provider_model, tools=[charge])
    async with App(database) as app:
        session = await app.create_session(expert)
        first = await session.prompt("Pay", request_id="pay", context={"n": 1})
        assert await first.settled() == "failed"
        second = await first.retry(request_id="again")
        assert await second.result() == "Done."
        assert (await first.retry(request_id="again")).id == second.id != first.id
        assert (await session.prompt("Pay", request_id="pay")).id == first.id
        with pytest.raises(RequestConflict):
            await first.retry(request_id="pay")
        with pytest.raises(RequestConflict):
            await session.prompt("Pay", request_id="again")
    assert provider.requests[2].items == provider.requests[1].items
    assert charges == [{"n": 1}] * 2  # One for each time that the model asked.


@pytest.mark.sqlite
async def test_only_a_last_turn_that_did_not_succeed_is_retried(database):
    async def refused(turn):
        with pytest.raises(Refused) as raised:
            await turn.retry()
        return raised.value.code

    gate = Gate()
    async with App(database) as app:
        session, first = await begin(app, caller([call("wait")], gate.wait))
        await gate.reached.wait()
        assert await refused(first) == "turn_not_ended"
        await first.interrupt()
        second = await first.retry()
        assert "may or may not have taken effect" in await second.result()
        assert [await refused(first), await refused(second)] == ["not_last_turn", "turn_succeeded"]
        third = await session.prompt("Go")
        await third.interrupt()
        await session.rewind(before=third)
        assert await refused(third) == "not_last_turn"


@pytest.mark.sqlite
async def test_a_turn_that_never_began_is_retried_with_its_prompt(database):
    async with App(database, drive=False) as app:
        session, turn = await begin(app, echoing(), "Hi")
        assert await turn.interrupt() == "cancelled"
        again = await turn.retry()
    async with App(database) as app:
        session = await app.resume_session(echoing(), session.id)
        assert await (await session.get_turn(again.id)).result() == "desk: Hi"


@pytest.mark.sqlite
async def test_after_a_rejected_reply_the_model_has_something_to_answer(database):
    picky = hook(after_model=lambda _, reply: Reject() if reply.text == "Bad" else None)
    model = ScriptedModel("Bad", "Good", record=True)
    async with App(database) as app:
        _, turn = await begin(app, Expert("desk", model=model, hooks=[picky]))
        with pytest.raises(TurnFailed):
            await turn.result()
        assert await (await turn.retry()).result() == "Good"
    assert [message.role for message in model.requests[1].messages] == ["user", "assistant", "user"]


async def test_edit_and_send_again(database):
    expert = echoing()
    async with App(database) as app, App(database, drive=False) as other:
        session = await app.create_session(expert)
        one, two, three = [await session.prompt(text) for text in ("1", "2", "3")]
        await three.result()
        await (await other.get_session(session.id)).rewind(before=two.id)
        branch = await session.branch()
        await ask(session, "2b")
        assert seen_last(expert) == ["1", "desk: 1", "2b"]
        assert [text for _, text in await said(session)] == ["1", "desk: 1", "2b", "desk: 2b"]
        assert [text for _, text in await said(branch)] == ["1", "desk: 1"]
        assert (await three.result(), len(await session.list_turns())) == ("desk: 3", 4)
        [request] = await three.list_requests()
        assert len(request.messages) == 5
    async with App(database) as app:
        session = await app.resume_session(expert, session.id)
        await ask(session, "4")
        assert seen_last(expert) == ["1", "desk: 1", "2b", "desk: 2b", "4"]
        await session.rewind(before=one.id)
        await ask(session, "Afresh")
        assert seen_last(expert) == ["Afresh"]


async def test_a_rewind_past_a_summary_brings_back_what_that_covered(database):
    def reply(request):
        return "A summary." if "You summarise" in request.instructions else "Noted."

    expert = Expert("desk", model=ScriptedModel(reply, record=True), context_window=600)
    async with App(database) as app:
        session, turns = await app.create_session(expert), []
        for number in range(14):
            turns.append(await session.prompt(f"{number} " + "word " * 60))
            await turns[-1].result()
        assert len(await facts(session, "thread.summarised")) >= 2
        await session.rewind(before=turns[1])
        await ask(session, "Short")
        assert [text[:5] for text in seen_last(expert)] == ["0 wor", "Noted", "Short"]
        for number in range(8):
            await ask(session, f"again {number} " + "word " * 60)
        live = seen_last(expert)
    async with App(database) as app:
        await ask(await app.resume_session(expert, session.id), "Last")
    assert "A summary." in live[0]
    assert seen_last(expert) == [*live, "Noted.", "Last"]


@pytest.mark.sqlite
async def test_a_busy_session_or_an_unknown_turn_is_not_rewound(database):
    gate = Gate()
    async with App(database, drain_timeout=0) as app:
        session, turn = await begin(app, caller([call("wait")], gate.wait))
        await gate.reached.wait()
        with pytest.raises(Refused, match="busy"):
            await session.rewind(before=turn)
        with pytest.raises(TurnNotFound):
            await session.rewind(before="run_0")
        assert await facts(session, "thread.rewound") == []
