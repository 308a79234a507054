"""Hooks, hand-offs, changed approvals and going back, on a real server with the official SDK."""

import json

import anthropic
import pytest

from tests.server.flows import exchange, history, message, new_session, said
from tests.support.provider import Call, Provider, Status, Stream
from tests.support.server import MODEL, ServerProcess, client, http, key  # noqa: F401


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("control")
    database, experts = str(folder / "retinue.db"), "tests.control.experts:support"
    settings = {"model": MODEL, "model_limits": '{"anthropic": {"concurrency": 4}}'}
    with (
        Provider() as provider,
        ServerProcess(database, provider, folder, experts, **settings) as up,
    ):
        yield up


@pytest.fixture
def server(running):
    running.provider.requests.clear()
    return running


@pytest.fixture
def key(server):  # noqa: F811
    return server.new_key("default")


def settled(server, session, turn_id):
    async def wait(app):
        return await (await (await app.get_session(session.id)).get_turn(turn_id)).settled()

    return server.with_app(wait)


def test_every_protocol_passes_the_hooks(server, client, http):  # noqa: F811
    server.provider.script(lambda request: f"You said {request.prompt}, and I say 77")
    session = new_session(client, "support")
    with pytest.raises(anthropic.BadRequestError, match="No abuse"):
        client.beta.sessions.events.send(session.id, events=[message("idiot")])
    with pytest.raises(anthropic.BadRequestError, match="No abuse"):
        new_session(client, "support", initial_events=[message("idiot")])
    events = exchange(client, session, "Card 77")
    assert said(events) == ["You said Card ##, and I say ##"]
    assert "Card 77" not in repr(history(client, session))

    messages = [{"id": "m", "role": "user", "content": "Card 77"}]
    run = {"threadId": "page", "runId": "first", "messages": messages}
    streamed = http.post("/v1/retinue/agents/support/ag-ui", json=run).text
    assert ("You said Card ##, and I say ##" in streamed, "say 77" in streamed) == (True, False)
    assert http.post("/v1/retinue/agents/support/ag-ui", json=run).status_code == 200


def test_a_branch_lists_its_messages_in_order(server, client, http):  # noqa: F811
    server.provider.script(lambda request: "Yes.")
    session = new_session(client, "support")
    for text in "One", "Two":
        exchange(client, session, text)
    branch = http.post(f"/v1/retinue/sessions/{session.id}/branch").json()["id"]
    types = [event.type for event in client.beta.sessions.events.list(branch)]
    assert types == ["user.message", "agent.message"] * 2


def test_a_hand_off_and_a_lowered_refund(server, client, http):  # noqa: F811
    server.provider.script(
        Call("hand_off", {"expertId": "billing"}),
        Call("refund", {"cents": 900}),
        lambda request: request.results[0],
    )
    session = new_session(client, "support")
    own = f"/v1/retinue/sessions/{session.id}"
    prompt = {"content": "Refund", "context": {"card": "visa"}, "request_id": "r"}
    turn = http.post(f"{own}/turns", json=prompt).json()["id"]
    assert settled(server, session, turn) == "awaiting"
    assert http.post(f"{own}/turns", json=prompt).json()["id"] == turn
    busy = http.post(f"{own}/turns", json={"content": "Hello?", "on_busy": "refuse"})
    assert (busy.status_code, busy.json()["error"]["code"]) == (409, "session_busy")

    [ticket] = http.get(f"{own}/tickets").json()["data"]
    approve = f"{own}/tickets/{ticket['id']}/approve"
    for wrong in {"cents": "few"}, None, [1]:
        assert http.post(approve, json={"arguments": wrong}).status_code == 400
    assert http.post(approve, json={"arguments": {"cents": 300}}).status_code == 200
    assert settled(server, session, turn) == "succeeded"
    assert said(history(client, session))[-1].endswith("Refunded 300 to visa.")
    assert http.get(own).json()["speaker"] == "billing"

    page = http.get(f"{own}/turns/{turn}/requests", params={"limit": 2}).json()
    rest = http.get(f"{own}/turns/{turn}/requests", params={"page": page["next_page"]}).json()
    listed = page["data"] + rest["data"]
    assert [each["expert_id"] for each in listed] == ["desk", "billing", "billing"]
    offered = [[tool["name"] for tool in each["tools"]] for each in listed]
    assert offered == [request.tools for request in server.provider.requests]


def test_a_turn_is_retried_and_then_rewound(server, client, http):  # noqa: F811
    server.provider.script(Status(401), "Back.", "Afresh.")
    session = new_session(client, "support")
    turns = f"/v1/retinue/sessions/{session.id}/turns"
    first = http.post(turns, json={"content": "One"}).json()["id"]
    assert settled(server, session, first) == "failed"
    second = http.post(f"{turns}/{first}/retry").json()["id"]
    assert settled(server, session, second) == "succeeded"
    events = history(client, session)
    assert [event.type for event in events].count("user.message") == 1

    assert http.post(f"{turns}/{first}/rewind").status_code == 200
    exchange(client, session, "Two")
    assert [item.text for item in server.provider.requests[-1].items] == ["Two"]


def test_a_page_is_told_the_conversation_as_a_rewind_has_left_it(server, http):  # noqa: F811
    def run(id, *messages):
        body = {"threadId": "edited", "runId": id, "messages": list(messages)}
        lines = http.post("/v1/retinue/agents/support/ag-ui", json=body).text.splitlines()
        return [json.loads(line[5:]) for line in lines if line.startswith("data:")]

    server.provider.script(lambda request: Stream(request.prompt.upper()))
    for word in "one", "two":
        run(word, {"id": word, "role": "user", "content": word})
    own = f"/v1/retinue/sessions/{http.get('/v1/retinue/sessions').json()['data'][0]['id']}"
    http.post(f"{own}/turns/{http.get(f'{own}/turns').json()['data'][1]['id']}/rewind")
    [snapshot] = [event for event in run("reload") if event["type"] == "MESSAGES_SNAPSHOT"]
    assert [each["content"] for each in snapshot["messages"]] == ["one", "ONE"]
