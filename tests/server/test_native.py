"""The routes under /v1/retinue."""

import json
from itertools import islice

import pytest

from tests.server.flows import (
    after,
    calling,
    delegating,
    exchange,
    frames,
    history,
    message,
    new_agent,
    new_session,
    of,
    said,
    send,
    until,
)
from tests.support.provider import Call, Stream

SESSIONS = "/v1/retinue/sessions"


def test_a_turn_has_its_run_tree_and_the_sum_of_its_usage(server, client, http):
    server.provider.script(delegating("clerk", lambda request: "Done."))
    session = new_session(client, "office")
    exchange(client, session, "One")
    requests = len(server.provider.requests)
    exchange(client, session, "Two")

    turns = f"{SESSIONS}/{session.id}/turns"
    page = http.get(turns, params={"order": "desc", "limit": 1}).json()
    [first] = http.get(turns, params={"order": "desc", "page": page["next_page"]}).json()["data"]
    assert http.get(turns).json() == {"data": [first, *page["data"]], "next_page": None}
    assert http.get(f"{turns}/{first['id']}").json() == first
    [child] = first["run_tree"]["children"]
    assert (first["status"], child["expert_id"], child["usage"]["requests"]) == (
        "succeeded",
        "clerk",
        1,
    )
    assert first["usage"]["total_tokens"] == 120 * requests


def test_a_running_turn_is_steered_and_a_queued_one_cancelled(server, client, http):
    server.provider.script(Stream("First.", end="stall"), lambda request: request.prompt)
    session = new_session(client, initial_events=[message("One"), message("Two")])
    assert server.provider.stalled.wait(60)
    turns = f"{SESSIONS}/{session.id}/turns"
    running, queued = (f"{turns}/{turn['id']}" for turn in http.get(turns).json()["data"])
    steer = {"instruction": "In French.", "delivery": "after_current"}

    assert http.post(f"{running}/steer", json=steer).json()["outcome"] == "accepted"
    assert http.post(f"{queued}/interrupt").json()["outcome"] == "cancelled"
    server.provider.release()
    with client.beta.sessions.events.stream(session.id, **after(0)) as stream:
        assert said(until(stream)) == ["First.", "In French."]
    assert http.post(f"{running}/steer", json=steer).json()["error"]["code"] == "too_late"
    assert http.post(f"{running}/interrupt").json()["outcome"] == "already_terminal"


def test_a_branch_has_the_agent_and_the_messages_up_to_its_turn(server, client, http):
    server.provider.script(lambda request: f"{request.instructions} {len(request.items)}")
    session = new_session(client, new_agent(client, system="Count."), title="Trunk")
    exchange(client, session, "One")
    exchange(client, session, "Two")
    first = http.get(f"{SESSIONS}/{session.id}/turns").json()["data"][0]

    made = http.post(f"{SESSIONS}/{session.id}/branch", json={"after_turn": first["id"]}).json()
    client.beta.sessions.delete(session.id)
    branch = client.beta.sessions.retrieve(made["id"])
    exchange(client, branch, "Other")
    assert branch.title == "Trunk"
    assert said(history(client, branch)) == ["Count. 1", "Count. 3"]
    assert http.get(f"{SESSIONS}/{branch.id}").json()["branched_from"] == session.id


def test_the_inbox_holds_every_sessions_tickets_until_they_are_answered(server, client, http):
    server.provider.script(calling(Call("book", {"city": "Oslo"}), Call("ask_user")))
    sessions = [new_session(client, "clerk"), new_session(client, "clerk")]
    for session in sessions:
        exchange(client, session, "Go")
    awaiting = http.get(SESSIONS, params={"status": "awaiting"}).json()["data"]
    assert [each["id"] for each in awaiting] == [session.id for session in sessions[::-1]]

    page = http.get("/v1/retinue/tickets", params={"limit": 3}).json()
    rest = http.get("/v1/retinue/tickets", params={"page": page["next_page"]}).json()
    tickets = page["data"] + rest["data"]
    assert http.get(f"{SESSIONS}/{sessions[0].id}/tickets").json()["data"] == tickets[:2]
    result = "result", {"content": "Blue."}
    answers = ("approve", None), result, ("deny", {"reason": "No.", "by": "finance"}), result
    for ticket, (verb, body) in zip(tickets, answers, strict=True):
        path = f"{SESSIONS}/{ticket['session_id']}/tickets/{ticket['id']}/{verb}"
        assert http.post(path, json=body).json()["id"] == ticket["id"]

    assert http.get("/v1/retinue/tickets").json()["data"] == []
    for session, expected in zip(sessions, ("Booked in Oslo. | Blue.", "No. | Blue."), strict=True):
        with client.beta.sessions.events.stream(session.id, **after(0)) as stream:
            assert said(until(stream, "agent.message"))[0].endswith(expected)
    events = http.get(f"{SESSIONS}/{sessions[1].id}/events").json()["data"]
    assert next(e["by"] for e in events if e["type"] == "ticket.closed") == "finance"


def test_raw_events_page_from_either_end_and_stream_with_deltas(server, client, http):
    server.provider.script(Stream("Live", end="stall"))
    session = new_session(client)
    events, seen = f"{SESSIONS}/{session.id}/events", []
    with http.stream("GET", f"{events}/stream", params={"after": 0, "deltas": True}) as response:
        send(client, session, message("Hi"))
        for frame in frames(response):
            if frame["event"] == "delta":
                assert frame["data"]["delta"]["text"] == "Live"
                server.provider.release()
            else:
                seen.append(frame["data"])
            if (
                frame["event"] == "session.usage_metered"
            ):  # It follows the run's end, in the same commit.
                break

    def page(**params):
        return http.get(events, params=params).json()

    head = len(seen)
    assert page() == {"data": seen, "has_more": False, "head": head}
    assert page(after=1, limit=2) == {"data": seen[1:3], "has_more": True, "head": head}
    assert page(order="desc", limit=2)["data"] == [seen[-1], seen[-2]]
    assert page(order="desc", before=3) == {"data": seen[1::-1], "has_more": False, "head": head}
    with http.stream("GET", f"{events}/stream", headers={"last-event-id": "2"}) as response:
        assert [frame["data"] for frame in islice(frames(response), head - 2)] == seen[2:]


@pytest.mark.parametrize("content", [{"colour": "blå", "n": [1, None]}, ["a", "b"], 0, None])
@pytest.mark.sqlite
def test_a_result_may_be_any_json(server, client, http, content):
    server.provider.script(calling(Call("ask_user")))
    session = new_session(client, "clerk")
    [id] = exchange(client, session, "Go")[-1].stop_reason.event_ids
    path = f"{SESSIONS}/{session.id}/tickets/{id}/result"
    assert http.post(path, json={}).status_code == 400
    with client.beta.sessions.events.stream(session.id) as stream:
        http.post(path, json={"content": content}).raise_for_status()
        assert said(until(stream)) == [json.dumps(content, ensure_ascii=False)]


def test_a_branch_keeps_a_system_message(server, client, http):
    server.provider.script(lambda request: "Oui." if "French" in request.instructions else "Yes.")
    session = new_session(client)
    exchange(client, session, "One", {**message("Speak French."), "type": "system.message"})
    made = http.post(f"{SESSIONS}/{session.id}/branch").json()
    branch = client.beta.sessions.retrieve(made["id"])
    assert said(exchange(client, branch, "Two")) == ["Oui."]
    [kept] = of(history(client, branch), "system.message")
    assert kept.content[0].text == "Speak French."
