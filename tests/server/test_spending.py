"""Budgets that pause a turn, the operator's cap, and what a session says of its usage."""

import anthropic
import pytest

from retinue import Budget, Expert, Price
from retinue.cli.setup.hosting import open_app
from retinue.server.declared import Declared
from retinue.server.settings import Settings
from retinue.testing import ScriptedModel
from tests.outcomes.support import grade
from tests.server.flows import (
    LOOKUP,
    delegating,
    exchange,
    history,
    message,
    new_agent,
    new_session,
    of,
    said,
    send,
    types,
    until,
)
from tests.server.test_outcomes import outcome, standing
from tests.support.provider import Call, Stream
from tests.support.server import EXPERTS, MODEL, ServerProcess


def cents(amount):
    return {"type": "limit", "max_list_cost": {"amount": str(amount), "currency": "USD"}}


def dear(reply):
    """It costs 5 cents."""
    return Stream(reply, input_tokens=50_000, output_tokens=0)


def raised(client, session, budget):
    with client.beta.sessions.events.stream(session.id) as stream:
        client.beta.sessions.update(session.id, budget=budget)
        return until(stream)


def test_raising_a_spent_budget_lets_the_same_turn_go_on(server, client):
    server.provider.script(dear(Call("add", {"a": 1, "b": 2})), lambda asked: asked.results[0])
    session = new_session(client, "clerk", budget=cents(3))
    *_, thread, usage, idle = events = exchange(client, session, "Add")
    assert thread.stop_reason.type == idle.stop_reason.type == "budget_reached"
    assert (usage.usage.list_cost.amount, usage.budget.max_list_cost.amount) == ("5", "3")
    assert not of(events, "session.error")
    assert [each.id for each in client.beta.sessions.list(statuses=["idle"])] == [session.id]
    for amount in 4, 5:
        with pytest.raises(anthropic.BadRequestError, match=r"has spent \$0.05") as refusal:
            client.beta.sessions.update(session.id, budget=cents(amount))
        assert refusal.value.body["error"]["code"] == "budget_not_raised"
    more = raised(client, session, cents(6))
    assert (said(more), more[-1].stop_reason.type) == (["3"], "end_turn")
    assert not of(more, "user.message") and history(client, session) == events + more
    assert len({event.id for event in events + more}) == len(events + more)


@pytest.mark.sqlite
def test_a_member_goes_on_from_where_it_paused(server, client):
    def clerk(request):
        return "Three." if request.results else dear(Call("add", {"a": 1, "b": 2}))

    server.provider.script(delegating("clerk", clerk))
    session = new_session(client, "office", budget=cents(3))
    assert exchange(client, session, "Go")[-1].stop_reason.type == "budget_reached"
    assert {each.status for each in client.beta.sessions.threads.list(session.id)} == {"idle"}
    more = raised(client, session, None)
    assert of(more, "agent.thread_message_received")[0].content[0].text == "Three."
    assert said(more)[-1] == "Finished." and not of(more, "session.thread_created")


@pytest.mark.sqlite
def test_a_message_to_a_paused_session_takes_the_place_of_its_turn(server, client):
    server.provider.script(dear("One."), "All of it.")
    session = new_session(client, budget=cents(3))
    reasons = [exchange(client, session, text)[-1].stop_reason.type for text in "ABC"]
    assert reasons == ["end_turn", "budget_reached", "budget_reached"]
    assert said(raised(client, session, cents(100))) == ["All of it."]
    assert [item.text for item in server.provider.requests[-1].items] == ["A", "One.", "B", "C"]


@pytest.mark.sqlite
def test_a_message_right_after_a_raise_is_answered_before_the_session_is_idle(server, client):
    server.provider.script(dear("One."), Stream("Two.", end="stall"), "Three.")
    session = new_session(client, budget=cents(3))
    for text in "AB":
        exchange(client, session, text)
    client.beta.sessions.update(session.id, budget=cents(100))
    with client.beta.sessions.events.stream(session.id) as stream:
        send(client, session, message("C"))
        server.provider.release()
        assert said(until(stream)) == ["Two.", "Three."]


@pytest.mark.sqlite
def test_an_outcome_outlasts_a_pause_and_a_message(server, client):
    server.provider.script(dear("Prose."), grade("needs_revision"), "Verse.", grade("satisfied"))
    session = new_session(client, budget=cents(3))
    for event in outcome(), "Make it short.":
        assert exchange(client, session, event)[-1].stop_reason.type == "budget_reached"
    assert standing(client, session) == [("evaluating", 0, False)]
    raised(client, session, cents(100))
    assert standing(client, session) == [("satisfied", 1, True)]
    assert server.provider.requests[2].prompt == "Make it short."


@pytest.mark.sqlite
def test_a_turn_that_another_protocol_began_fails_at_the_budget(server, client, http):
    server.provider.script(dear("One."))
    session = new_session(client, budget=cents(3))
    for text in "AB":
        exchange(client, session, text)
    assert http.get(f"/v1/retinue/sessions/{session.id}").json()["waiting_for"] == "a higher budget"
    with client.beta.sessions.events.stream(session.id) as stream:
        http.post(f"/v1/retinue/sessions/{session.id}/turns", json={"content": "C"})
        until(stream)
    turns = http.get(f"/v1/retinue/sessions/{session.id}/turns").json()["data"]
    assert sorted(turn["status"] for turn in turns) == ["failed", "failed", "succeeded"]


@pytest.mark.sqlite
def test_usage_is_cumulative_and_idle_time_is_not_active(server, client):
    server.provider.script(lambda request: "Hello.")
    session = new_session(client)
    assert (session.usage.active_seconds, session.stats.active_seconds) == (0, 0)
    first, second = (exchange(client, session, "Hi")[-2].usage for _ in range(2))
    assert (first.input_tokens, second.input_tokens) == (100, 200)
    assert 0 < first.active_seconds < second.active_seconds
    assert second.cache_creation.ephemeral_1h_input_tokens == 0
    [thread] = client.beta.sessions.threads.list(session.id)
    now = client.beta.sessions.retrieve(session.id)
    assert now.usage.to_dict() == second.to_dict()
    assert now.stats.active_seconds == second.active_seconds < now.stats.duration_seconds
    assert thread.usage.active_seconds == pytest.approx(second.active_seconds, abs=1e-4)
    assert thread.stats.active_seconds < thread.stats.duration_seconds


@pytest.mark.sqlite
def test_an_update_is_one_event_with_only_what_changed(client):
    session = new_session(client, new_agent(client), title="Old", metadata={"a": "1"})
    for change in (
        {"title": "Old", "metadata": {"a": "1"}, "agent": {"tools": []}},
        {"title": "New"},
        {"title": "New", "metadata": {"b": "2"}, "budget": cents(9), "agent": {"tools": [LOOKUP]}},
    ):
        updated = client.beta.sessions.update(session.id, **change)
    titled, rest = events = history(client, session)
    assert types(events) == ["session.updated"] * 2
    fields = {"title", "metadata", "budget", "agent"}
    assert [each.model_fields_set & fields for each in events] == [{"title"}, fields - {"title"}]
    assert (titled.title, rest.metadata, rest.agent) == ("New", updated.metadata, updated.agent)


@pytest.mark.sqlite
def test_no_client_exceeds_the_operators_cap_and_a_pause_outlasts_a_kill(
    database, provider, tmp_path
):
    provider.script(dear(Call("add", {"a": 1, "b": 2})), "Three.", "Hello.")
    settings = {"api_key": "key", "model": MODEL, "max_budget": 0.5}
    with ServerProcess(database, provider, tmp_path, EXPERTS, **settings) as server:
        client = server.client("key")
        assert new_session(client).budget.max_list_cost.amount == "50"
        session = new_session(client, "clerk", budget=cents(3))
        for attempt in (
            lambda: new_session(client, budget=cents(51)),
            lambda: client.beta.sessions.update(session.id, budget=cents(51)),
            lambda: client.beta.sessions.update(session.id, budget=None),
        ):
            with pytest.raises(anthropic.BadRequestError, match=r"at most \$0.50"):
                attempt()
        assert exchange(client, session, "Add")[-1].stop_reason.type == "budget_reached"
        server.kill()
        server.start()
        assert said(raised(client, session, cents(50))) == ["Three."]
        hello = [{"id": "hi", "role": "user", "content": "Hi"}]
        run = {"threadId": "page", "runId": "run", "messages": hello}
        server.http("key").post("/v1/retinue/agents/clerk/ag-ui", json=run).raise_for_status()
        caps = [each.budget.max_list_cost.amount for each in client.beta.sessions.list()]
        assert caps == ["50"] * 3


@pytest.mark.sqlite
async def test_the_cap_is_on_the_sessions_of_the_files_schedules_too(database):
    expert = Expert("digest", model=ScriptedModel("Done."), price=Price(input=1, output=1))
    yearly = {"expert": expert, "prompt": "Go", "cron": "0 0 1 1 *"}
    schedules = {
        "new": yearly | {"budget": Budget(tokens=9000)},
        "old": yearly | {"session_id": "s"},
    }
    declared = Declared([expert], schedules=schedules)
    async with open_app(database, Settings(max_budget=0.5), declared) as app:
        run = await app.schedules.run_now("new")
        session = await app.resume_session(expert, run.session_id)
        assert await session.get_budget() == Budget(usd=0.5, tokens=9000)
