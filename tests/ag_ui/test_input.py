"""What a run may not hold, and whose a thread is."""

from tests.ag_ui.front_end import COLOUR, events_of, path, post, result, user
from tests.support.provider import Stream


def attached(kind, **source):
    return {"messages": [user([{"type": kind, "source": source}])]}


def tool(**fields):
    return {"tools": [{**COLOUR, **fields}]}


REFUSED = [
    ({"state": {"cart": []}}, "state"),
    ({"forwardedProps": {"model": "x"}}, "forwardedProps"),
    ({"parentRunId": "run"}, "parentRunId"),
    ({"protocolVersion": "2.0"}, "protocolVersion"),
    ({"temperature": 1}, "temperature"),
    ({"threadId": ""}, "threadId"),
    ({"runId": "a\0b"}, "runId"),
    ({"messages": None}, "messages"),
    ({"messages": [user(" ")]}, "blank"),
    ({"messages": [user("Hi", id="a\0b")]}, "id of a message"),
    ({"messages": [user("Hi", id="a"), user("Ho", id="a")]}, "same id"),
    ({"messages": [{**user("Hi"), "image": "x"}]}, "image"),
    (attached("audio", type="data", value="AAAA", mimeType="audio/wav"), "audio"),
    (attached("image", type="url", value="data:,"), "url source"),
    (attached("image", type="file", value="file_1"), "file source"),
    (attached("image", type="data", value="%", mimeType="image/png"), "base64"),
    (attached("image", type="data", value="AAAA", mimeType="image/tiff"), "image/tiff"),
    (tool(name="set colour"), "set colour"),
    (tool(name="add"), "its own tool named add"),
    (tool(parameters={"type": "object", "required": 1}), "not a JSON Schema"),
    (tool(parameters="{}"), "JSON Schema"),
    (tool(strict=True), "strict"),
    (tool(description="x" * 2**18), "262,144 bytes"),
    ({"tools": [COLOUR, COLOUR]}, "two are named set_colour"),
    ({"tools": [{**COLOUR, "name": f"t{n}"} for n in range(129)]}, "128 tools"),
    ({"context": [{"description": "Page", "value": "x" * 2**16}]}, "added_instructions_bytes"),
]


def test_what_is_not_implemented_is_refused_by_name_and_nothing_is_stored(http):
    for fields, named in REFUSED:
        body = {"threadId": "thread", "runId": "run", "messages": [user("Hi")], **fields}
        response = http.post(path("clerk"), json=body)
        assert response.status_code == 400, named
        assert named in response.json()["error"]["message"]
    assert post(http, user("Hi"), agent="nobody").status_code == 404
    assert events_of(post(http, result("call_0", "Done"))).code == "ticket_not_found"
    assert http.get("/v1/retinue/sessions").json()["data"] == []


def test_a_sent_message_cannot_be_edited(model, http):
    model.script("Hello.")
    events_of(post(http, user("Hi", id="a")))
    response = post(http, user("Bye", id="a"))
    assert (response.status_code, response.json()["error"]["code"]) == (400, "unsupported")
    assert "editing" in response.json()["error"]["message"]


def test_a_thread_belongs_to_one_tenant_and_one_agent(server, model, http, api):
    model.script("Ours.", "Theirs.")
    ours, theirs = (events_of(post(each, user("Hi", id="a"), runId="a")) for each in (http, api))
    assert (ours.text, theirs.text) == ("Ours.", "Theirs.")
    assert ours.session_id != theirs.session_id
    assert events_of(post(http, user("Hi"), agent="office")).code == "binding_mismatch"
    with server.http() as keyless:
        assert post(keyless, user("Hi")).status_code == 401


def test_an_archived_thread_can_be_read_and_a_deleted_one_is_gone(model, http):
    model.script("Hello.")
    session = f"/v1/sessions/{events_of(post(http, user('Hi'))).session_id}"
    http.post(f"{session}/archive")
    assert events_of(post(http, user("More"))).code == "session_closed"
    assert len(events_of(post(http)).of("MESSAGES_SNAPSHOT")[0]["messages"]) == 2
    http.delete(session)
    response = post(http, user("More"))
    assert response.status_code == 404 and "was deleted" in response.json()["error"]["message"]


def test_a_key_that_may_open_no_more_streams_starts_no_work(server, model):
    model.script(Stream("Slow", end="stall"))
    body = {"threadId": "slow", "runId": "run", "messages": [user("Hi")]}
    with (
        server.http(server.new_key(open_streams=1)) as http,
        http.stream("POST", path("clerk"), json=body) as first,
    ):
        lines = first.iter_lines()
        assert ": ping" in lines
        assert post(http, user("Hi")).status_code == 429
        assert len(http.get("/v1/retinue/sessions").json()["data"]) == 1
        assert model.stalled.wait(60)
