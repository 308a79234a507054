import base64
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anthropic
import pytest

from tests.mcp.conftest import Http
from tests.server.flows import (
    calling,
    confirmation,
    exchange,
    history,
    new_agent,
    new_session,
    of,
    said,
)
from tests.support.oauth import TokenEndpoint
from tests.support.provider import Call

URL = "https://mcp.example/mcp"
BASIC = {"type": "client_secret_basic", "client_secret": 'hush "a&b"'}


@pytest.fixture
def vaults(client):
    return client.beta.vaults


@pytest.fixture
def vault(vaults):
    return vaults.create(display_name="Mine").id


@pytest.fixture(scope="module")
def mcp():
    server = Http({**os.environ, "TOKEN": "access-good"})
    yield server.url
    server.stop()


@pytest.fixture
def endpoint():
    with TokenEndpoint() as endpoint:
        yield endpoint


def bearer(url=URL, token="hush-token"):
    return {"type": "static_bearer", "mcp_server_url": url, "token": token}


def oauth(url=URL, token="hush-access", **fields):
    return {"type": "mcp_oauth", "mcp_server_url": url, "access_token": token, **fields}


def refresh(url="https://id.example/token", token="refresh-1", auth=BASIC, **fields):
    client = {"client_id": "me", "token_endpoint_auth": auth}
    return {"token_endpoint": url, "refresh_token": token, **client, **fields}


def with_mcp(client, url):
    tools = [{"type": "mcp_toolset", "mcp_server_name": "t"}]
    return new_agent(client, mcp_servers=[{"type": "url", "name": "t", "url": url}], tools=tools)


def validated(vaults, auth):
    vault = vaults.create(display_name="Mine").id
    credential = vaults.credentials.create(vault, auth=auth)
    return vaults.credentials.mcp_oauth_validate(credential.id, vault_id=vault)


def test_a_vault_is_changed_archived_and_deleted(vaults):
    other = vaults.create(display_name="Other")
    made = vaults.create(display_name="Mine", metadata={"a": "1", "b": "2"})
    assert vaults.retrieve(made.id) == made
    assert list(vaults.list(limit=1)) == [made, other]
    changed = vaults.update(made.id, display_name="Ours", metadata={"a": None})
    assert (changed.display_name, changed.metadata) == ("Ours", {"b": "2"})
    held = vaults.credentials.create(made.id, auth=bearer())
    archived = vaults.archive(made.id)
    assert vaults.archive(made.id) == archived
    assert list(vaults.list()) == [other]
    assert list(vaults.list(include_archived=True)) == [archived, other]
    assert vaults.credentials.retrieve(held.id, vault_id=made.id).archived_at
    with pytest.raises(anthropic.ConflictError, match="archived"):
        vaults.update(made.id, display_name="Late")
    with pytest.raises(anthropic.ConflictError, match="archived"):
        vaults.credentials.create(made.id, auth=bearer())
    assert vaults.delete(made.id).vault_id == made.id
    with pytest.raises(anthropic.NotFoundError):
        vaults.credentials.retrieve(held.id, vault_id=made.id)


def test_a_vault_has_one_credential_for_a_url_until_that_is_archived(vaults, vault):
    credentials = vaults.credentials
    first = credentials.create(vault, auth=bearer(), metadata={"a": "1"})
    assert (first.display_name, first.auth.mcp_server_url) == (None, URL)
    with pytest.raises(anthropic.ConflictError, match=first.id):
        credentials.create(vault, auth=oauth("HTTPS://MCP.example:443/mcp/"))
    archived = credentials.archive(first.id, vault_id=vault)
    with pytest.raises(anthropic.ConflictError, match="revoked"):
        credentials.update(first.id, vault_id=vault, display_name="Late")
    second = credentials.create(vault, auth=oauth(), display_name="Second")
    assert list(credentials.list(vault)) == [second]
    assert list(credentials.list(vault, include_archived=True, limit=1)) == [second, archived]
    assert credentials.delete(second.id, vault_id=vault).vault_credential_id == second.id
    assert list(credentials.list(vault)) == []


def test_an_update_changes_only_what_it_names(vaults, vault):
    def update(**auth):
        change = {"type": "mcp_oauth", **auth}
        return vaults.credentials.update(made.id, vault_id=vault, auth=change).auth

    soon = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=1)
    made = vaults.credentials.create(vault, auth=oauth(expires_at=soon, refresh=refresh(scope="a")))
    assert (made.auth.expires_at, made.auth.refresh.scope) == (soon, "a")
    assert update(access_token="new") == made.auth
    other_kind = {"type": "client_secret_post", "client_secret": "new"}
    assert update(refresh={"token_endpoint_auth": other_kind}) == made.auth
    assert update(refresh={"scope": ""}).refresh.scope is None
    assert update(expires_at=None).expires_at is None
    for auth in ({"type": "static_bearer"}, {"mcp_server_url": URL}):
        with pytest.raises(anthropic.BadRequestError, match=next(iter(auth))):
            update(**auth)


@pytest.mark.sqlite
def test_no_secret_is_returned_logged_or_stored_in_the_clear(server, vaults, vault, http):
    path, seen = f"/v1/vaults/{vault}/credentials", []
    faults = {
        "secret_name": {"type": "environment_variable", "secret_value": "hush"},
        "token": bearer(token="hush\nX-Other: 1"),
        "password": bearer("https://me:hush@mcp.example"),
        "http://": bearer("http://[hush"),
        "future": oauth(expires_at="2001-01-01T00:00:00Z"),
        "9000": oauth(expires_at="9999-12-31T23:59:59-23:00"),
        "client_secret": oauth(refresh=refresh(auth={"type": "client_secret_post"})),
        "surplus": {**bearer(), "surplus": "hush"},
    }
    for why, auth in faults.items():
        seen.append(response := http.post(path, json={"auth": auth}))
        assert response.status_code == 400
        assert why in response.json()["error"]["message"]
    auth = oauth(refresh=refresh(token="hush-refresh"))
    seen.append(made := http.post(path, json={"auth": auth}, headers={"idempotency-key": "a"}))
    own = f"{path}/{made.json()['id']}"
    seen.append(http.post(own, json={"auth": {"type": "mcp_oauth", "access_token": "hush-2"}}))
    seen += [http.get(own), http.get(path)]
    assert all(response.is_success for response in seen[-4:])
    stored = [
        file.read_bytes()
        for file in Path(server.database).parent.glob("retinue.db*")
        if file.is_file()
    ]
    assert any(b"id.example" in data for data in stored)
    for data in (*(response.content for response in seen), server.log.read_bytes(), *stored):
        assert b"hush" not in data


def test_a_credential_is_reached_only_through_its_own_vault_and_tenant(
    server, vaults, vault, closed
):
    made = vaults.credentials.create(vault, auth=oauth(closed))
    theirs = server.client(server.new_key()).beta.vaults
    for family, id in ((vaults, vaults.create(display_name="Other").id), (theirs, vault)):
        for act in ("retrieve", "update", "archive", "delete", "mcp_oauth_validate"):
            with pytest.raises(anthropic.NotFoundError):
                getattr(family.credentials, act)(made.id, vault_id=id)


@pytest.mark.sqlite
def test_a_sessions_own_token_is_in_no_vault(client, vaults, http, closed):
    repository = {"type": "github_repository", "url": f"{closed}site", "authorization_token": "t"}
    session = new_session(client, resources=[repository])
    [pinned] = http.get(f"/v1/retinue/sessions/{session.id}/manifest").json()["inputs"]
    for act in ("retrieve", "update", "archive", "delete", "mcp_oauth_validate"):
        with pytest.raises(anthropic.NotFoundError):
            getattr(vaults.credentials, act)(pinned["credential_id"], vault_id=session.id)


def test_an_mcp_url_that_no_vault_could_be_searched_for_is_refused(client):
    for url in ("http://127.0.0.1:99999/", "http://127.0.0.1/mcp\n", "http://@127.0.0.1/"):
        with pytest.raises(anthropic.BadRequestError, match="URL"):
            with_mcp(client, url)


def test_validation_tries_the_token_on_its_server(vaults, mcp, closed):
    good = validated(vaults, oauth(mcp, "access-good"))
    assert (good.status, good.mcp_probe, good.refresh) == ("valid", None, None)
    bad = validated(vaults, oauth(mcp))
    assert (bad.status, bad.refresh.status) == ("invalid", "no_refresh_token")
    assert (bad.mcp_probe.http_response.status_code, bad.has_refresh_token) == (401, False)
    down = validated(vaults, oauth(closed))
    assert (down.status, down.mcp_probe.http_response) == ("unknown", None)
    with pytest.raises(anthropic.BadRequestError, match="mcp_oauth"):
        validated(vaults, bearer(mcp))


def test_validation_renews_a_token_that_is_refused(vaults, mcp, endpoint):
    def renewed(auth, **fields):
        grant = refresh(endpoint.url, endpoint.refresh_token, auth, **fields)
        result = validated(vaults, oauth(mcp, refresh=grant))
        assert (result.status, result.refresh.status) == ("valid", "succeeded")
        kept = vaults.credentials.retrieve(result.credential_id, vault_id=result.vault_id)
        assert kept.auth.expires_at > datetime.now(UTC) + timedelta(minutes=30)
        form, authorization = endpoint.requests[-1]
        assert form.pop("grant_type") == "refresh_token"
        assert form.pop("refresh_token") == grant["refresh_token"]
        return form, authorization

    pair = base64.b64encode(b"me:hush+%22a%26b%22").decode()
    assert renewed(BASIC, scope="a b") == ({"scope": "a b"}, f"Basic {pair}")
    assert renewed({"type": "none"}, resource=mcp) == ({"client_id": "me", "resource": mcp}, None)
    post = {"type": "client_secret_post", "client_secret": "s"}
    assert renewed(post) == ({"client_id": "me", "client_secret": "s"}, None)


@pytest.mark.sqlite
def test_a_failed_renewal_is_reported_without_its_secrets(vaults, mcp, endpoint, closed):
    def attempt(url=endpoint.url, auth=BASIC):
        return validated(vaults, oauth(mcp, refresh=refresh(url, "hush/spent", auth)))

    for auth in (BASIC, {**BASIC, "type": "client_secret_post"}):
        refused = attempt(auth=auth)
        assert (refused.status, refused.refresh.status) == ("invalid", "failed")
        assert "invalid_grant" in refused.refresh.http_response.body
        assert "hush" not in refused.to_json()
        assert (endpoint.requests[-1][1] or "hush") not in refused.to_json()
    endpoint.reply = 503, "x" * 10**5
    busy = attempt()
    assert (busy.status, busy.refresh.http_response.body_truncated) == ("unknown", True)
    endpoint.reply = 200, "access_token=hush"
    assert attempt().refresh.to_dict() == {"status": "failed", "http_response": None}
    down = attempt(closed)
    assert (down.status, down.refresh.status) == ("unknown", "connect_error")


def test_a_session_signs_in_with_what_its_vault_holds_just_then(server, client, vaults, vault, mcp):
    def offered():
        return said(exchange(client, session, "Hi")) == ["True"]

    id = vaults.credentials.create(vault, auth=bearer(mcp, "access-good")).id
    session = new_session(client, with_mcp(client, mcp), vault_ids=[vault])
    server.provider.script(lambda request: str("mcp__t__weather" in request.tools))
    assert offered()
    vaults.credentials.update(id, vault_id=vault, auth={"type": "static_bearer", "token": "wrong"})
    assert not offered()
    [failure] = of(history(client, session), "session.error")
    assert (failure.error.type, failure.error.mcp_server_name) == (
        "mcp_connection_failed_error",
        "t",
    )


@pytest.mark.sqlite
def test_an_mcp_tool_asks_before_it_runs(server, client, vaults, vault, mcp):
    vaults.credentials.create(vault, auth=bearer(mcp, "access-good"))
    session = new_session(client, with_mcp(client, mcp), vault_ids=[vault])
    server.provider.script(calling(Call("mcp__t__echo", {"text": "Hello"})))
    [use] = of(exchange(client, session, "Go"), "agent.mcp_tool_use")
    assert (use.mcp_server_name, use.name, use.evaluated_permission) == ("t", "echo", "ask")
    [result] = of(exchange(client, session, confirmation(use.id)), "agent.mcp_tool_result")
    assert (result.mcp_tool_use_id, result.content[0].text) == (use.id, "Hello")
