import json
from dataclasses import replace
from urllib.parse import quote_plus

import pytest

from retinue import App, MCPServer
from retinue.testing import call

pytestmark = pytest.mark.sqlite

SECRET = 's3cret"t\\kén'
FORMS = json.dumps(SECRET), json.dumps(SECRET, ensure_ascii=False), quote_plus(SECRET)


async def test_a_command_gets_its_secret_and_no_other_and_the_model_gets_none(
    app, attach, serve, monkeypatch
):
    monkeypatch.setenv("HOSTS_OWN", "private")
    token = await app.credentials.add("mcp", SECRET)
    caller = await attach(app, serve("stdio").server(credential=token.id, credential_env="KEY"))
    key, other, *escaped = await caller.make(
        call("mcp__t__variable", name="KEY"),
        call("mcp__t__variable", name="HOSTS_OWN"),
        *(call("mcp__t__echo", text=form) for form in FORMS),
    )
    assert [result.text for result in escaped] == ['"[secret]"', '"[secret]"', "[secret]"]
    assert (key.text, other.text) == ("[secret] has 12", " has 0")


async def test_a_bearer_token_is_read_afresh_and_the_operator_can_allow_an_address(
    database, attach, serve
):
    served = serve("http", TOKEN="right-token")
    async with App(database, allow_addresses=["127.0.0.1"]) as app:
        token = await app.credentials.add("mcp", "wrong-token")
        caller = await attach(app, served.server(credential=token.id, guarded=True))
        await caller.make()
        assert "HTTP 401" in (await caller.changes())[-1].error

        await app.credentials.rotate(token.id, "right-token")
        caller.session = await app.create_session(caller.expert)
        await caller.make()
        assert "pid" in caller.tools

        await app.credentials.delete(token.id)
        await caller.make()
        assert caller.tools == []
        assert token.id in (await caller.changes())[-1].error


async def test_headers_reach_the_server_and_their_secrets_nothing_else(
    app, attach, gateway, caplog, tmp_path
):
    headers = {
        "Authorization": "Bearer hunter2-a\n",
        "X-Api-Key": "hunter2-b",
        "X-Region": "europe",
    }
    headers["X-Odd"] = "hunter2-" + "c" * 20
    echo = f"hunter2-a hunter2-b {headers['X-Odd']} hunter2-d europe"
    error = {"error": {"code": 1, "message": echo}}
    server = MCPServer("t", url=f"{gateway.url}?api_key=hunter2-d", headers=headers)
    gateway.instructions = echo
    caller = await attach(app, server)
    results = await caller.make(
        gateway.act({"result": {"content": [{"type": "text", "text": echo}]}}), gateway.act(error)
    )
    assert {seen["authorization"] for seen in gateway.headers} == {"Bearer hunter2-a"}
    for text in caller.instructions, *(result.text for result in results):
        assert "[secret] " * 4 + "europe" in text

    gateway.refusal = error
    await caller.make()
    assert "[secret]" in (await caller.changes())[-1].error and "[secret]" in caplog.text
    assert "hunter2" not in caplog.text + repr(gateway.server(headers=headers))
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"europe" in stored and b"hunter2" not in stored


async def test_experts_with_different_headers_share_no_connection(app, attach, gateway):
    caller = await attach(app, gateway.server(headers={"X-User": "a"}))
    await caller.make()
    other = replace(caller.expert, tools=[gateway.server(headers={"X-User": "b"})])
    caller.session = await app.resume_session(other, caller.session.id)
    await caller.make()
    assert gateway.headers[-1]["x-user"] == "b"
