"""A call is an error only if it is known not to have run, or the server itself says so."""

import json

import pytest

from retinue import App, Limits
from retinue.testing import call

pytestmark = pytest.mark.sqlite

DONE = {"result": {"content": [{"type": "text", "text": "Paid."}]}}


def page(status, *headers):
    return status, "text/html", "<h1>Sorry</h1>", *headers


def error(code, message):
    return {"error": {"code": code, "message": message}}


def error_at(status):
    return status, "application/json", json.dumps({"jsonrpc": "2.0", "id": None, **error(1, "No")})


IN_DOUBT = {
    **{f"HTTP {status}": page(status) for status in (408, 499, 500, 502, 503, 504, 524)},
    "a gateway's own JSON-RPC error": error_at(502),
    "a page in place of the answer": page(200),
    "accepted, and no answer": (202, "application/json", ""),
    "see other": page(303, "Location: /done"),
    "half an answer": (200, "application/json", '{"jsonrpc": "2.0", "res'),
    "a stream that ends": (200, "text/event-stream", ": ping\n\n"),
    "a garbled event": (200, "text/event-stream", "data: {\n\n"),
    "an event over the limit": (200, "text/event-stream", f"data: {'x' * 2000}\n\n"),
    "a hang-up": None,
    "a result that is none": {"result": {"content": "Paid."}},
    "a proxy's timeout": error(-32001, "Request timed out"),
    "a proxy's lost server": error(-32000, "Connection closed"),
}
REFUSED = {
    **{f"HTTP {status}": page(status) for status in (400, 401, 403, 404, 413, 429)},
    "a refusal in JSON-RPC": error_at(400),
    "bad arguments": error(-32602, "Invalid params"),
    "the server's own error": error(-32000, "No such account"),
}


async def test_each_of_many_calls_at_once_is_judged_by_its_own_answer(database, attach, gateway):
    answers = IN_DOUBT | REFUSED | {"success": DONE}
    async with App(database, limits=Limits(mcp_event_bytes=1000)) as app:
        caller = await attach(app, gateway.server())
        results = await caller.make(*map(gateway.act, answers.values()))
    results = dict(zip(answers, results, strict=True))
    assert {case: result.outcome for case, result in results.items()} == {
        **dict.fromkeys(IN_DOUBT, "indeterminate"),
        **dict.fromkeys(REFUSED, "error"),
        "success": "ok",
    }
    assert all(case in result.text for case, result in results.items() if "HTTP" in case)
    assert "may or may not" in results["HTTP 502"].text
    assert len(gateway.calls) == len(answers)


async def test_an_idempotent_call_is_sent_again_and_only_success_ends_the_doubt(
    app, attach, gateway
):
    caller = await attach(app, gateway.server(idempotent=["act"]))
    seconds = DONE, page(504), page(429)
    results = await caller.make(*(gateway.act(page(502), second) for second in seconds))
    assert [result.outcome for result in results] == ["ok", "indeterminate", "indeterminate"]


async def test_a_call_that_could_not_connect_did_not_run(app, attach, gateway):
    answer, asked = gateway.answer, []

    def last_answer(message):
        asked.append(message["method"])
        if asked.count("tools/list") == 2:  # The one just before the call
            gateway.listener.close()
        return answer(message)

    gateway.answer = last_answer
    [result] = await (await attach(app, gateway.server())).make(gateway.act(DONE))
    assert (result.outcome, gateway.calls) == ("error", [])
    assert "ConnectError" in result.text


async def test_the_older_transport_works_and_its_gateway_is_doubted_too(app, attach, serve):
    caller = await attach(app, serve("http", SSE="1").server())
    assert (await caller.make(call("mcp__t__echo")))[0].outcome == "error"
    [lost] = await caller.make(call("mcp__t__grow"))
    assert lost.outcome == "indeterminate" and "HTTP 504" in lost.text
    assert (await caller.make(call("mcp__t__echo", text="hi")))[0].text == "hi"


@pytest.mark.parametrize(
    ("challenge", "headers", "said"),
    [
        ('Bearer resource_metadata="/meta"', {}, "It wants OAuth. Retinue does not sign in"),
        ("Bearer", {}, "It wants OAuth or an API key."),
        ("Bearer", {"Authorization": "Bearer old-token"}, "It refused the token"),
    ],
)
async def test_a_401_says_what_the_server_wants(app, attach, gateway, challenge, headers, said):
    gateway.refusal = page(401, f"WWW-Authenticate: {challenge}")
    caller = await attach(app, gateway.server(**({"headers": headers} if headers else {})))
    await caller.make()
    assert said in (await caller.changes())[-1].error
