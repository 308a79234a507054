"""What every request passes: keys, limits and idempotency."""

import json
from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest

from tests.cli.support import retinue
from tests.server.flows import eventually, history, message, new_agent, new_session, of, send
from tests.support.server import MODEL

JSON = {"content-type": "application/json"}
MiB = 2**20


def agent_body(**fields):
    return json.dumps({"name": "Helper", "model": MODEL, **fields}).encode()


def stored_agents(http):
    return http.get("/v1/agents").json()["data"][:-2]


def test_keys_are_made_listed_and_revoked_from_the_command_line(server):
    def keys(*arguments):
        return retinue("keys", *arguments, "--db", server.database)

    secret = keys("create", "--tenant", "acme", "--name", "ci").stdout.strip()
    bearer = {"authorization": f"Bearer {secret}"}
    with server.http() as http:
        assert http.get("/v1/agents", headers=bearer).status_code == 200
        [made] = [key for key in json.loads(keys("list", "--json").stdout) if key["name"] == "ci"]
        assert keys("revoke", made["id"]).exit_code == 0
        assert http.get("/v1/agents", headers=bearer).status_code == 401
    assert [line.split()[-2] for line in keys("list").stdout.splitlines() if "acme" in line] == [
        "revoked"
    ]
    assert keys("revoke", secret).exit_code == 2
    rows = server.with_keys(lambda keys: keys._db.read("SELECT * FROM api_keys"))
    assert secret[4:] not in repr(rows)


@pytest.mark.sqlite
def test_a_key_past_its_rate_gets_429_and_others_do_not(server, http):
    with server.http(server.new_key(requests_per_minute=2)) as limited:
        responses = [limited.get("/v1/agents") for _ in range(3)]
    assert [response.status_code for response in responses] == [200, 200, 429]
    assert responses[2].json()["error"]["type"] == "rate_limit_error"
    assert 1 <= int(responses[2].headers["retry-after"]) <= 30
    assert http.get("/v1/agents").status_code == 200


@pytest.mark.sqlite
def test_a_key_has_only_so_many_streams_and_gets_them_back(server):
    key = server.new_key(open_streams=1)
    with server.client(key) as client, server.http(key) as http:
        session = new_session(client)

        def can_open():
            with http.stream("GET", f"/v1/retinue/sessions/{session.id}/events/stream") as response:
                return response.status_code == 200

        with client.beta.sessions.events.stream(session.id):
            with pytest.raises(anthropic.RateLimitError, match="1 open streams") as refusal:
                client.beta.sessions.events.stream(session.id)
            assert refusal.value.response.headers["retry-after"] == "1"
        eventually(can_open)


def test_a_repeated_post_has_one_effect_and_one_response(server, client, http):
    def once(name):
        return {"extra_headers": {"Idempotency-Key": name}}

    server.provider.script(lambda request: "Hello.")
    with ThreadPoolExecutor(8) as threads:
        agents = list(threads.map(lambda _: new_agent(client, **once("agent")), range(8)))
    assert agents == agents[:1] * 8 and len(stored_agents(http)) == 1
    for name, fields in ("empty", {}), ("begun", {"initial_events": [message("Hi")]}):
        session = new_session(client, agents[0], **fields, **once(name))
        assert new_session(client, agents[0], **fields, **once(name)) == session
    assert len(list(client.beta.sessions.list())) == 2
    sent = send(client, session, message("More"), **once("send"))
    assert send(client, session, message("More"), **once("send")) == sent
    assert len(of(history(client, session), "user.message")) == 2
    client.beta.sessions.archive(session.id)

    with pytest.raises(anthropic.ConflictError, match="another request"):
        new_agent(client, "Other", **once("agent"))
    with pytest.raises(anthropic.BadRequestError):
        new_agent(client, model="none", **once("corrected"))
    assert new_agent(client, **once("corrected")).id != agents[0].id
    with server.client(server.new_key()) as stranger:
        assert new_agent(stranger, **once("agent")).id != agents[0].id


BAD_BODIES = {
    "oversized": (lambda: agent_body(system="x" * 32 * MiB), 413, "RETINUE_BODY_BYTES"),
    "oversized in chunks": (lambda: (b" " * MiB for _ in range(33)), 413, "RETINUE_BODY_BYTES"),
    "many values": (lambda: b"[" + b"[]," * 10 * MiB + b"0]", 413, "RETINUE_BODY_VALUES"),
    "many strings": (lambda: b'""' * 10 * MiB, 413, "RETINUE_BODY_VALUES"),
    "nested": (lambda: b"[" * 65 + b"]" * 65, 400, "deeper than 64"),
    "nested and open": (lambda: b'{"a":' * 50_000, 400, "deeper than 64"),
    "open string": (lambda: b'"' + b'\\"' * 4 * MiB, 400, "not valid JSON"),
    "cut off": (lambda: agent_body()[:-3], 400, "not valid JSON"),
    "not UTF-8": (lambda: b'{"name": "\xff"}', 400, "not valid JSON"),
    "not a number": (lambda: b'{"name": NaN}', 400, "finite"),
    "long number": (lambda: b"1" * 100_000, 400, "not valid JSON"),
    "not an object": (lambda: b"[]", 400, "body"),
    "empty": (lambda: b"", 400, "required"),
    "unknown field": (lambda: agent_body(colour="red"), 400, "colour"),
}


@pytest.mark.sqlite
@pytest.mark.parametrize(("make", "status", "named"), BAD_BODIES.values(), ids=BAD_BODIES)
def test_a_bad_body_gets_the_envelope_and_stores_nothing(http, make, status, named):
    response = http.post("/v1/agents", content=make(), headers=JSON)
    body = response.json()
    assert (response.status_code, body["type"]) == (status, "error")
    assert named in body["error"]["message"] and len(response.content) < 1000
    assert body["request_id"] == response.headers["request-id"]
    assert not stored_agents(http)


def test_text_is_stored_as_it_came_whatever_it_holds(http):
    text = '\0 [[[{{{ "," \\ 😀' * 100
    body = b"\xef\xbb\xbf" + agent_body(system=f"{text}\ud800")
    made = http.post("/v1/agents", content=body, headers=JSON).json()
    assert http.get(f"/v1/agents/{made['id']}").json()["system"] == f"{text}\ufffd"
    assert http.get("/v1/agents/%00").status_code == 404
    assert http.get("/v1/sessions", params={"agent_id": "\0"}).status_code == 400


@pytest.mark.sqlite
def test_what_is_not_implemented_is_named(client, http):
    for response, status, named in (
        (http.get("/v1/messages/batches"), 404, "/messages/batches"),
        (http.get("/v1/agents?colour=red"), 400, "colour"),
        (http.post("/v1/agents", data={"name": "Form"}), 400, "application/json"),
        (http.put("/v1/agents"), 405, "Method"),
    ):
        assert response.status_code == status and named in response.json()["error"]["message"]
    with pytest.raises(anthropic.BadRequestError, match="workspace"):
        client.beta.agents.list(workspace_id="wrkspc_1")


def test_probes_need_no_key_and_metrics_count_by_route(server, client, http):
    with server.http() as anonymous:
        assert [anonymous.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    session = new_session(client)
    with client.beta.sessions.events.stream(session.id):
        metrics = http.get("/metrics").text
    assert 'route="/v1/sessions/{session_id}/events/stream",status="200"}' in metrics
    assert session.id not in metrics and "retinue_open_streams 0.0" not in metrics
