"""Webhooks in the Managed Agents format, as the SDK's `unwrap` reads them."""

import typing
from collections import Counter

import pytest
from anthropic.types.beta import BetaWebhookEvent, BetaWebhookEventData

from retinue.server.notices import SYNONYMS, TYPES
from tests.server import tour
from tests.server.flows import (
    LOOKUP,
    calling,
    exchange,
    message,
    new_agent,
    new_session,
    tool_result,
)
from tests.server.sdk_routes import PAGE
from tests.support.provider import Call
from tests.support.receiver import SECRET, Receiver


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def register(http, receiver):
    def register(**fields):
        body = {"url": receiver.url, "secret": SECRET, "format": "managed_agents", **fields}
        return http.post("/v1/retinue/webhooks", json=body)

    yield register
    for each in http.get("/v1/retinue/webhooks").json()["data"]:
        http.delete(f"/v1/retinue/webhooks/{each['id']}")


def received(client, receiver, *types):
    """Once each of the types has come: every post's data, unwrapped and strictly checked."""
    receiver.wait_until(lambda: {*types} <= {post["data"]["type"] for _, post in receiver.posts})
    found = []
    for id, _ in list(receiver.posts):
        body, headers = receiver.raw[id]
        event = client.beta.webhooks.unwrap(body, headers=headers, key=SECRET)
        assert event.id == id == BetaWebhookEvent.model_validate_json(body).id
        found.append(event.data)
    return found


def test_a_sessions_events_come_in_order_with_ids_alone(server, client, receiver, register):
    agent = new_agent(client, tools=[LOOKUP])
    register()
    server.provider.script(calling(Call("lookup", {"word": "private"})))
    session = new_session(client, agent)
    [id] = exchange(client, session, "Private")[-1].stop_reason.event_ids
    exchange(client, session, tool_result(id, "Private"))
    client.beta.sessions.update(session.id, title="Private")
    client.beta.sessions.archive(session.id)
    found = received(client, receiver, "session.archived")
    assert [each.type.removeprefix("session.") for each in found] == [
        *("created", "status_run_started", "status_idled", "requires_action"),
        *("status_run_started", "status_idled", "updated", "status_terminated", "archived"),
    ]
    assert {(each.id, each.session_id) for each in found} == {(session.id, session.id)}
    assert "private" not in str(receiver.posts).lower()


def test_each_change_to_a_resource_is_told_once(server, client, receiver, register, closed):
    resources = [type for type in TYPES if not type.startswith("session.")]
    wanted = {*resources, "session.deleted"} - {"deployment_run.failed"}
    register(types=sorted(wanted))
    with server.client(server.new_key()) as stranger:
        stranger.beta.vaults.create(display_name="Another tenant's")
    id = new_agent(client).id
    client.beta.agents.archive(id)
    client.beta.agents.archive(id)
    tour.with_the_sdk(client, server.provider, closed)
    counts = Counter((each.type, each.id) for each in received(client, receiver, *wanted))
    assert set(counts.values()) == {1}
    assert [type for type, _ in counts].count("vault.created") == 1


def test_a_refused_post_comes_again_under_the_same_id(server, client, receiver, register):
    agent = new_agent(client)
    register(types=["session.idled", "session.thread_created", "vault.created"])
    server.provider.script("Hello.")
    receiver.status = 500
    new_session(client, agent, initial_events=[message("Hi")])
    client.beta.vaults.create(display_name="V")
    receiver.wait_until(lambda: len(receiver.raw) == 2 and receiver.attempts >= 2)
    receiver.status = 204
    assert len(received(client, receiver, "session.idled", "vault.created")) == 2
    assert len(receiver.raw) == 2


@pytest.mark.sqlite
def test_each_of_the_sdks_types_is_sent_or_listed(register):
    variants = typing.get_args(typing.get_args(BetaWebhookEventData)[0])
    known = {typing.get_args(each.model_fields["type"].annotation)[0] for each in variants}
    sent, page = {*TYPES, *SYNONYMS.values()}, PAGE.read_text()
    assert sent < known
    for type in known - sent:
        assert f"`{type}`" in page or f"`{type.partition('.')[0]}.*`" in page
        assert "never sent" in register(types=[type]).json()["error"]["message"]
