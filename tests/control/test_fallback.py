"""`Expert(fallback=)`, against providers on loopback."""

import pytest

from retinue import App, DefinitionError, Expert, Limits, ModelLimit, TurnFailed
from retinue.testing import ManualClock
from tests.app.support import ask, begin, event
from tests.control.support import facts
from tests.support.provider import MODELS, Status, Stream

FIRST, SECOND, THIRD = MODELS["anthropic"], MODELS["chat"], MODELS["responses"]
DESK = Expert("desk", model=FIRST, fallback=[SECOND, THIRD])
NO_CREDIT = Status(400, "Your credit balance is too low to access the Anthropic API.")


def formats(provider):
    return [request.format for request in provider.requests]


@pytest.mark.sqlite
@pytest.mark.parametrize(
    "fault",
    [Status(529), Status(429, retry_after=30), NO_CREDIT, Stream("Half a", end="drop")],
    ids=["down", "rate-limited", "out of credit", "in mid-stream"],
)
async def test_the_next_model_is_asked_at_once(database, provider, fault):
    provider.script(fault, "Whole.")
    async with App(database, clock=ManualClock()) as app:
        _, turn = await begin(app, DESK)
        assert await turn.result() == "Whole."
        failed, answered = await turn.list_requests()
        assert await turn.usage() == failed.usage + answered.usage
    assert (failed.model, failed.reply, answered.model) == (FIRST, None, SECOND)
    assert answered.usage.cost > 0


async def test_the_first_is_tried_again_after_a_pause_that_a_restart_keeps(database, provider):
    provider.script(Status(529), "One.", "Two.", "Three.")
    clock = ManualClock()
    async with App(database, clock=clock) as app:
        session = await app.create_session(DESK)
        await ask(session, "1")
    async with App(database, clock=clock) as app:
        session = await app.resume_session(DESK, session.id)
        await ask(session, "2")
        clock.advance(61)
        await ask(session, "3")
    assert formats(provider) == ["anthropic", "chat", "chat", "anthropic"]


@pytest.mark.sqlite
async def test_when_all_are_down_the_outage_is_waited_out(database, provider):
    provider.script(Status(529), Status(503), Status(429, code="insufficient_quota"), "Back.")
    clock = ManualClock()
    async with App(database, clock=clock) as app:
        session, turn = await begin(app, DESK)
        await event(session, "run.parked")
        assert [each.model for each in await facts(session, "model.failed")] == [
            FIRST,
            SECOND,
            THIRD,
        ]
        clock.advance(1)
        assert await turn.result() == "Back."
    assert formats(provider)[3:] == ["anthropic"]


@pytest.mark.sqlite
async def test_trying_every_model_is_one_attempt(database, provider):
    provider.script(lambda _: Status(503))
    async with App(database, limits=Limits(model_attempts=1)) as app:
        with pytest.raises(TurnFailed) as raised:
            await app.run(DESK, "Hi")
    assert (raised.value.code, len(provider.requests)) == ("retries_exhausted", 3)


@pytest.mark.sqlite
async def test_a_wrong_key_is_not_hidden_by_a_fallback(database, provider):
    provider.script(Status(401))
    async with App(database) as app:
        with pytest.raises(TurnFailed):
            await app.run(DESK, "Hi")
    assert formats(provider) == ["anthropic"]


@pytest.mark.parametrize(
    ("fallback", "words"),
    [(SECOND, "must be a list"), ([SECOND, 5], r"fallback\[1\]"), ([FIRST], "repeats")],
)
def test_a_mistake_is_refused_by_position(fallback, words):
    with pytest.raises(DefinitionError, match=words):
        Expert("desk", model=FIRST, fallback=fallback)


@pytest.mark.sqlite
async def test_a_fallback_with_a_wrong_key_is_passed_over(database, provider):
    provider.script(Status(529), Status(401), "Third.")
    async with App(database) as app:
        assert await app.run(DESK, "Hi") == "Third."


@pytest.mark.sqlite
async def test_after_a_429_other_sessions_fall_back_and_do_not_wait(database, provider):
    provider.script(Status(429, retry_after=60), "One.", "Two.")
    limits = {"anthropic": ModelLimit(concurrency=50)}
    async with App(database, model_limits=limits, clock=ManualClock()) as app:
        assert [await app.run(DESK, "Hi"), await app.run(DESK, "Hi")] == ["One.", "Two."]
    assert formats(provider) == ["anthropic", "chat", "chat"]
