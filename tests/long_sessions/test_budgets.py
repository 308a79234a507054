import asyncio
from decimal import Decimal

import pytest

from retinue import App, Budget, Expert, InvalidInput, Price, Refused, Team, TurnFailed, Usage
from retinue.testing import ScriptedModel, call
from tests.support.provider import MODELS

UNPRICED = "openai-chat:a-model-of-our-own"
A_CENT = Usage(input_tokens=90, output_tokens=10, cost=Decimal("0.01"))


@pytest.mark.parametrize(
    ("first", "raised"), [({"tokens": 3000}, {"tokens": 6000}), ({"usd": 0.3}, {"usd": 0.6})]
)
async def test_a_team_that_would_spawn_for_ever_stops_at_its_budget(database, first, raised):
    async def spawn(request):
        await asyncio.sleep(0)
        return (
            "Stopped."
            if request.prompt == "Stop."
            else call("spawn_expert", expertId="m", task="More.")
        )

    model = ScriptedModel(spawn, usage=A_CENT, record=True)
    team = Team("t", Expert("lead"), [Expert("m")], spawn={"m": ["m"]}, max_concurrency=3)
    in_flight = 3  # besides the call that reaches the cap
    async with App(database, model=model) as app:
        session = await app.create_session(team, budget=Budget(**first))
        for calls in (30, 60):
            turn = await session.prompt("Go.")
            with pytest.raises(TurnFailed, match="Raise the budget") as failure:
                await turn.result()
            assert failure.value.code == "budget_reached"
            assert calls <= (await session.get_usage()).requests <= calls + in_flight
            assert await session.get_status() == "idle"
            await session.set_budget(Budget(**raised))
        assert len(model.requests) <= 60 + 2 * in_flight
        await session.set_budget(None)
        assert await (await session.prompt("Stop.")).result() == "Stopped."


async def test_a_member_that_reaches_the_budget_fails_the_turn_of_a_root_that_waits(database):
    async def work() -> None: ...

    lead = ScriptedModel(call("spawn_expert", expertId="m", task="Go."), "Early.", usage=A_CENT)
    member = Expert("m", model=ScriptedModel(lambda r: call("work"), usage=A_CENT), tools=[work])
    async with App(database) as app:
        team = Team("t", Expert("lead", model=lead), [member])
        turn = await (await app.create_session(team, budget=Budget(tokens=1000))).prompt("Go.")
        await turn.settled()
        tree = await turn.get_run_tree()
    assert (tree.status, tree.error.code) == ("failed", "budget_reached")
    assert tree.children[0].status == "interrupted"


async def test_a_budget_outlives_the_process_and_can_be_set_without_definitions(database):
    expert = Expert("a", model=ScriptedModel(lambda request: "ok", usage=A_CENT))
    async with App(database) as app:
        session = await app.create_session(expert, budget=Budget(usd=0.01))
        await (await session.prompt("One.")).result()
    async with App(database) as app, App(database, drive=False) as other:
        session = await app.resume_session(expert, session.id)
        assert await (await session.prompt("Two.")).settled() == "failed"
        assert (await session.get_usage()).requests == 1
        await (await other.get_session(session.id)).set_budget(Budget(usd=1))
        assert await (await session.prompt("Three.")).result() == "ok"
        assert await (await session.branch()).get_budget() == Budget(usd=1)


async def test_a_dollar_cap_on_a_model_with_no_price_is_refused(database, provider):
    team = Team("t", Expert("lead", model=MODELS["anthropic"]), [Expert("m", model=UNPRICED)])
    async with App(database) as app:
        with pytest.raises(Refused, match=r"a-model-of-our-own .* the expert m .*price="):
            await app.create_session(team, budget=Budget(usd=1))
        assert await app.list_sessions() == []

        session = await app.create_session(team.members[0], budget=Budget(tokens=1000))
        with pytest.raises(Refused):
            await session.set_budget(Budget(usd=1))
        await (await app.get_session(session.id)).set_budget(Budget(usd=1))
        with pytest.raises(TurnFailed) as failure:
            await (await session.prompt("Go.")).result()
    assert failure.value.code == "price_unknown"
    assert provider.requests == []


async def test_a_listed_or_a_given_price_keeps_a_dollar_cap(database, provider):
    provider.script(lambda request: "ok")  # 100 tokens in, 20 out
    given = Expert("given", model=UNPRICED, price=Price(input=2, output=10))
    async with App(database) as app:
        for expert, cost in (
            (given, "0.0004"),
            (Expert("listed", model=MODELS["anthropic"]), "0.0002"),
        ):
            session = await app.create_session(expert, budget=Budget(usd=0.0001))
            assert (await (await session.prompt("One.")).usage()).cost == Decimal(cost)
            assert await (await session.prompt("Two.")).settled() == "failed"


async def test_a_given_price_tells_cached_tokens_apart(database):
    used = Usage(1_000_000, 0, cache_read_tokens=500_000, cache_write_tokens=100_000)
    price = Price(input=1, output=5, cache_read=0.1)
    async with App(database) as app:
        session = await app.create_session(
            Expert("a", model=ScriptedModel("ok", usage=used), price=price)
        )
        assert (await (await session.prompt("Go.")).usage()).cost == Decimal("0.55")


@pytest.mark.parametrize(
    "given",
    [{}, {"usd": -1}, {"usd": float("nan")}, {"usd": "5"}, {"tokens": 1.5}, {"tokens": 2**70}],
)
def test_a_budget_that_means_nothing_is_refused(given):
    with pytest.raises(InvalidInput):
        Budget(**given)
