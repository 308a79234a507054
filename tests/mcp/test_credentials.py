import json
from urllib.parse import quote_plus

import pytest

from retinue import App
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
