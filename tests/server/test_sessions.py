import anthropic
import pytest

from retinue import App, Expert
from retinue.app.edge import wiring_of
from retinue.store.listing import KEYS_CREATED
from retinue.testing import ScriptedModel
from tests.cli.support import retinue
from tests.server.flows import (
    LOOKUP,
    after,
    eventually,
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
from tests.support.provider import Stream
from tests.support.server import MODEL, ServerProcess
from tests.support.tenants import as_tenant


def cents(amount):
    return {"type": "limit", "max_list_cost": {"amount": str(amount), "currency": "USD"}}


def test_a_session_keeps_its_agent_as_it_was_with_overrides(server, client):
    agent = new_agent(client, system="Old.")
    plain = new_session(client, agent, title="Plain", metadata={"user": "7"})
    other = new_session(client, {"type": "agent_with_overrides", "id": agent.id, "system": "Own."})
    client.beta.agents.update(agent.id, system="New.")
    pinned = new_session(client, {"type": "agent", "id": agent.id, "version": 1})

    server.provider.script(lambda request: request.instructions)
    assert [said(exchange(client, s, "Hi")) for s in (plain, other, pinned)] == [
        ["Old."],
        ["Own."],
        ["Old."],
    ]
    shown = client.beta.sessions.retrieve(plain.id)
    assert (shown.title, shown.metadata, shown.agent.version) == ("Plain", {"user": "7"}, 1)
    assert (shown.usage.input_tokens, shown.usage.output_tokens) == (100, 20)


def test_title_metadata_and_tools_can_be_changed(server, client):
    session = new_session(client, title="Old", metadata={"a": "1", "b": "2"})
    server.provider.script(lambda request: f"{request.tools}")
    assert said(exchange(client, session, "Hi")) == ["[]"]

    changes = {"title": "New\0", "metadata": {"a": None}, "agent": {"tools": [LOOKUP]}}
    changed = client.beta.sessions.update(session.id, **changes)
    shown = client.beta.sessions.retrieve(session.id)
    assert (
        (shown.title, shown.metadata) == (changed.title, changed.metadata) == ("New\0", {"b": "2"})
    )
    assert said(exchange(client, session, "Hi")) == ["['lookup', 'read_output']"]
    with pytest.raises(anthropic.BadRequestError, match="vault_ids"):
        client.beta.sessions.update(session.id, vault_ids=["vlt_1"])


def test_a_running_sessions_tools_cannot_be_changed(server, client):
    server.provider.script(Stream("Slow", end="stall"))
    session = new_session(client, initial_events=[message("Hi")])
    assert session.status == "running" and server.provider.stalled.wait(60)
    with pytest.raises(anthropic.ConflictError, match="running"):
        client.beta.sessions.update(session.id, agent={"tools": [LOOKUP]}, title="Lost")
    assert [each.id for each in client.beta.sessions.list(statuses=["running"])] == [session.id]

    server.provider.release()
    with client.beta.sessions.events.stream(session.id, **after(0)) as stream:
        assert said(until(stream)) == ["Slow"]
    assert client.beta.sessions.retrieve(session.id).title is None


def test_archiving_ends_the_stream_and_keeps_the_events(server, client):
    server.provider.script("Hello.")
    session = new_session(client)
    exchange(client, session, "Hi")
    with client.beta.sessions.events.stream(session.id) as stream:
        archived = client.beta.sessions.archive(session.id)
        assert types(stream) == ["session.thread_status_terminated", "session.status_terminated"]

    assert archived.status == "terminated"
    assert client.beta.sessions.archive(session.id).archived_at == archived.archived_at
    assert said(history(client, session)) == ["Hello."]
    assert not list(client.beta.sessions.list())
    assert [each.id for each in client.beta.sessions.list(include_archived=True)] == [session.id]
    with pytest.raises(anthropic.ConflictError, match="archived"):
        send(client, session, message("More"))


def test_deleting_ends_the_stream_and_leaves_nothing(client):
    session = new_session(client)
    with client.beta.sessions.events.stream(session.id) as stream:
        assert client.beta.sessions.delete(session.id).id == session.id
        assert types(stream)[-1] == "session.deleted"
    assert not list(client.beta.sessions.list(include_archived=True))
    with pytest.raises(anthropic.NotFoundError):
        client.beta.sessions.retrieve(session.id)


def test_the_list_pages_both_ways_and_filters(client):
    def ids(sessions):
        return [session.id for session in sessions]

    agent, listing = new_agent(client), client.beta.sessions.list
    made = [new_session(client, agent), new_session(client, "clerk"), new_session(client, agent)]
    client.beta.agents.update(agent.id, name="Renamed")
    made += [new_session(client, agent), new_session(client, "office")]

    assert ids(listing(limit=2)) == ids(made[::-1])
    assert ids(listing(limit=2, order="asc")) == ids(made)
    first = listing(limit=2)
    second = first.get_next_page()
    back = listing(limit=2, page=second.prev_page)
    assert ids(back.data) == ids(first.data) and back.prev_page is first.prev_page is None
    assert ids(listing(agent_id=agent.id, agent_version=1)) == ids([made[2], made[0]])
    assert ids(listing(created_at_gt=made[1].created_at, created_at_lte=made[2].created_at)) == [
        made[2].id
    ]
    assert not ids(listing(statuses=["running", "terminated"]))
    middle = {"created_at_gte": made[1].created_at, "created_at_lt": made[4].created_at, "limit": 2}
    assert ids(listing(**middle, order="asc")) == ids(made[1:4]) == ids(listing(**middle))[::-1]
    assert not ids(listing(created_at_gt=made[4].created_at)) + ids(listing(deployment_id="d"))


@pytest.mark.sqlite
def test_a_period_is_looked_up_in_an_index(server):
    sql = f"EXPLAIN QUERY PLAN {KEYS_CREATED}"
    [plan] = server.with_app(lambda app: wiring_of(app).store.db.read(sql, "tenant", 1, 2))
    assert "sessions_by_age (tenant=? AND created_at>? AND created_at<?)" in plan[-1]


def test_initial_events_are_in_the_sessions_first_commit(server, client):
    server.provider.script("One.", "Two.")
    session = new_session(client, title="Both", initial_events=[message("A"), message("B")])
    eventually(lambda: said(history(client, session)) == ["One.", "Two."])
    sent = of(history(client, session), "user.message")
    assert [event.cursor.partition(".")[0] for event in sent] == ["1", "1"]


@pytest.mark.sqlite
def test_initial_events_pass_the_experts_hooks(provider, tmp_path):
    provider.script(lambda request: "Read.")
    database, experts = str(tmp_path / "r.db"), "tests.server.experts:GUARDED"
    with ServerProcess(database, provider, tmp_path, experts, api_key="k", model=MODEL) as server:
        client = server.client("k")
        with pytest.raises(anthropic.BadRequestError, match="Too rude"):
            new_session(client, "guarded", initial_events=[message("Hi"), message("rude")])
        session = new_session(client, "guarded", initial_events=[message("hello")])
        assert [each.id for each in client.beta.sessions.list()] == [session.id]
        assert history(client, session)[0].content[0].text == "HELLO"


def test_a_rewind_commits_with_the_message_that_takes_the_turns_place(provider, tmp_path):
    database, experts = str(tmp_path / "r.db"), "tests.server.experts:GUARDED"
    provider.script(lambda request: "Fine.")
    with ServerProcess(database, provider, tmp_path, experts, api_key="k", model=MODEL) as server:
        client, http = server.client("k"), server.http("k")
        exchange(client, session := new_session(client, "guarded"), "one")
        [turn] = http.get(f"/v1/retinue/sessions/{session.id}/turns").json()["data"]
        instead = {"extra_query": {"rewind_before": turn["id"]}}
        for event, why in (message("rude"), "Too rude"), ({"type": "user.interrupt"}, "message"):
            with pytest.raises(anthropic.BadRequestError, match=why):
                client.beta.sessions.events.send(session.id, events=[event], **instead)
        exchange(client, session, "two")
        assert "ONE" in str(provider.requests[-1].body)
        client.beta.sessions.events.send(session.id, events=[message("three")], **instead)
        eventually(lambda: len(provider.requests) == 3)
    sent = str(provider.requests[-1].body)
    assert [word in sent for word in ("ONE", "TWO", "THREE")] == [False, False, True]


def test_a_session_stops_at_its_budget_and_goes_on_once_that_is_raised(server, client):
    server.provider.script(lambda request: Stream("Dear.", input_tokens=50_000, output_tokens=0))
    session = new_session(client, budget=cents(3))
    assert session.budget.max_list_cost.amount == "3"
    assert exchange(client, session, "One")[-1].stop_reason.type == "end_turn"
    assert exchange(client, session, "Two")[-1].stop_reason.type == "budget_reached"
    assert len(server.provider.requests) == 1
    assert client.beta.sessions.retrieve(session.id).usage.list_cost.amount == "5"

    assert client.beta.sessions.update(session.id, budget=cents(100)).budget.type == "limit"
    eventually(lambda: client.beta.sessions.retrieve(session.id).status == "idle")
    assert said(exchange(client, session, "Three")) == ["Dear."]
    assert client.beta.sessions.update(session.id, budget=None).budget is None
    raised, removed = of(history(client, session), "session.updated")
    assert (raised.budget.max_list_cost.amount, removed.budget) == ("100", None)


@pytest.mark.sqlite
def test_a_budget_on_a_model_without_a_price_is_refused(client):
    agent = new_agent(client, model="openai-chat:home-made")
    with pytest.raises(anthropic.BadRequestError, match="no known price"):
        new_session(client, agent, budget=cents(100))
    assert not list(client.beta.sessions.list())
    with pytest.raises(anthropic.BadRequestError, match="no known price"):
        client.beta.sessions.update(new_session(client, agent).id, budget=cents(100))


async def test_the_library_and_the_server_read_each_others_sessions(server):
    client = server.client(server.new_key("both"))
    server.provider.script("From the server.")
    served = new_session(client)
    exchange(client, served, "Hi")

    async with App(server.database) as whole:
        app = as_tenant(whole, "both")
        [thread] = await (await app.get_session(served.id)).get_message_history()
        assert [each.text for each in thread.messages] == ["Hi", "From the server."]
        expert = Expert("own", model=ScriptedModel("From the library."))
        own = await app.create_session(expert, metadata={"n": 1})
        await (await own.prompt("Hi")).result()

    shown = client.beta.sessions.retrieve(own.id)
    assert (shown.agent.id, shown.status, shown.metadata) == ("own", "idle", {"n": "1"})
    assert said(history(client, own)) == ["From the library."]
    assert client.beta.sessions.update(own.id, title="Adopted").title == "Adopted"


def test_the_command_line_reads_a_served_session_and_deletes_all_of_it(server, closed):
    def left():
        sql = """SELECT id FROM session_details WHERE id = ?
            UNION ALL SELECT id FROM records WHERE parent = ?"""
        return server.with_app(lambda app: wiring_of(app).store.db.read(sql, *[session.id] * 2))

    client = server.client(server.new_key("default"))
    server.provider.script("From the server.")
    repository = {"type": "github_repository", "url": f"{closed}r", "authorization_token": "hush"}
    session = new_session(client, resources=[repository])
    client.beta.sessions.resources.delete(session.resources[0].id, session_id=session.id)
    exchange(client, session, "Hi")

    assert (
        "From the server."
        in retinue("sessions", "show", session.id, "--db", server.database).stdout
    )
    assert len(left()) == 2
    assert (
        retinue("sessions", "delete", session.id, "--yes", "--db", server.database).exit_code == 0
    )
    assert not left()
    with pytest.raises(anthropic.NotFoundError):
        client.beta.sessions.retrieve(session.id)
