"""A page that has a session's token in place of a key, and is of another origin than the server."""

import time

import pytest

from retinue import InvalidInput
from retinue.server.settings import Settings
from tests.ai_sdk.chat import Chat, path, said
from tests.ai_sdk.website import website
from tests.server.flows import calling
from tests.support.browser import chromium
from tests.support.programs import require
from tests.support.provider import Call


def mint(http, **options):
    id = http.post("/v1/sessions", json={"agent": "clerk"}).json()["id"]
    minted = http.post(f"/v1/retinue/sessions/{id}/tokens", json=options).json()
    return minted["token"], minted["session_id"]


def test_a_token_carries_a_whole_chat_and_begins_no_other(node, server, model, http):
    model.script(calling(Call("book", {"city": "Oslo"})))
    token, id = mint(http, user="ann")
    chat = Chat(node, server, token, id=id).send("Book")
    assert chat.approve(*chat.parts("tool-book")).shown[1][-1] == "Booked in Oslo."
    events = http.get(f"/v1/retinue/sessions/{id}/events").json()["data"]
    assert [event["by"] for event in events if event["type"] == "ticket.closed"] == ["ann"]
    assert "forbidden" in Chat(node, server, token).send("Hi").error
    with server.http(token) as page:
        for route in "tokens", "branch":
            assert page.post(f"/v1/retinue/sessions/{id}/{route}").status_code == 403
        assert page.delete(f"/v1/sessions/{id}").status_code == 403
        assert page.post("/console/sign-in").status_code == 401
        assert [each["id"] for each in page.get("/v1/sessions").json()["data"]] == [id]


def test_a_token_ends_with_its_time_or_with_its_key(server):
    key, secret = server.with_keys(lambda keys: keys.create("short-lived"))
    with server.http(secret) as backend:
        (brief, _), (lasting, _) = mint(backend, expires_in_seconds=1), mint(backend)

    def status(token):
        with server.http(token) as page:
            return page.get("/v1/sessions").status_code

    deadline = time.monotonic() + 30
    while status(brief) == 200:
        assert time.monotonic() < deadline
    assert (status(brief), status(lasting)) == (401, 200)
    server.with_keys(lambda keys: keys.revoke(key.id))
    assert status(lasting) == 401


FETCH = """([url, token, body]) => fetch(url, {
    method: "POST",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: JSON.stringify(body),
}).then((response) => response.text(), () => "blocked")"""


def test_chromium_lets_only_an_allowed_origin_call_and_only_the_api(
    server, model, http, allowed, tmp_path
):
    model.script("Hello.")
    with website(tmp_path) as other, chromium(require("chromium")) as browser:
        (token, id), page = mint(http), browser.new_page()

        def post(origin, route, token=token):
            page.goto(origin)
            body = {"id": id, "messages": [said("Hi")]}
            return page.evaluate(FETCH, [server.url + route, token, body])

        assert post(other, path()) == "blocked" and model.requests == []
        assert "Hello." in post(allowed, path())
        assert "has expired" in post(allowed, path(), "rts_unknown")
        assert post(allowed, "/console/sign-in") == "blocked"


def test_a_page_may_read_the_id_of_its_mcp_connection(http, allowed):
    client = {"name": "page", "version": "1"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    headers = http.post(
        "/v1/retinue/mcp",
        json={"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello},
        headers={"origin": allowed, "accept": "application/json, text/event-stream"},
    ).headers
    assert "mcp-session-id" in {*headers} & {*headers["access-control-expose-headers"].split(", ")}


def test_an_origin_is_taken_as_a_browser_spells_it_or_is_refused():
    given = ["HTTPS://App.Example.com:443/", "http://localhost:8080", "*"]
    assert Settings.load(cors_origins=given).cors_origins == ["https://app.example.com", *given[1:]]
    for mistake in "example.com", "https://example.com/chat", "https://*.example.com", "null":
        with pytest.raises(InvalidInput, match="is not an origin"):
            Settings.load(cors_origins=[mistake])
