"""What a branch keeps of a session that was made over Managed Agents."""

import pytest

from tests.server.flows import eventually, new_session
from tests.server.test_self_hosted import SELF_HOSTED, hosted
from tests.server.test_spending import cents
from tests.support.provider import Call
from tests.support.server import EXPERTS, MODEL, ServerProcess


def branch(http, session):
    return http.post(f"/v1/retinue/sessions/{session.id}/branch").raise_for_status().json()["id"]


def test_it_has_async_tools_if_its_source_does(client, http):
    for type in "enabled", "disabled":
        id = branch(http, new_session(client, async_tools={"type": type}))
        assert client.beta.sessions.retrieve(id).async_tools.type == type


@pytest.mark.sqlite
def test_it_holds_a_deleted_file_as_its_source_did(server, client, http):
    files, sessions = client.beta.files, client.beta.sessions
    held, witness = (files.upload(file=("a.txt", text)).id for text in (b"A", b"B"))
    source, other = (
        new_session(client, resources=[{"type": "file", "file_id": id}]) for id in (held, witness)
    )
    [content], [erased] = (server.log.parent.rglob(f"files/{id}") for id in (held, witness))
    for id in held, witness:
        files.delete(id)
    kept = branch(http, source)
    for session in source, other:
        sessions.delete(session.id)
    eventually(lambda: not erased.exists())
    assert content.exists()
    sessions.delete(kept)
    eventually(lambda: not content.exists())


@pytest.mark.sqlite
def test_it_gets_the_operators_cap_even_if_its_source_is_older(database, provider, tmp_path):
    settings = {"api_key": "key", "model": MODEL}
    with ServerProcess(database, provider, tmp_path, EXPERTS, **settings) as server:
        budgets = {}, {"budget": cents(900)}, {"budget": cents(3)}
        old = [new_session(server.client("key"), "clerk", **each) for each in budgets]
    with ServerProcess(database, provider, tmp_path, EXPERTS, max_budget=0.5, **settings) as server:
        sessions, http = server.client("key").beta.sessions, server.http("key")
        caps = [sessions.retrieve(branch(http, each)).budget for each in old]
    assert [cap and cap.max_list_cost.amount for cap in caps] == ["50", "50", "3"]


def test_a_worker_finds_its_calls_whatever_route_prompts_it(server, client, http):
    place = client.beta.environments.create(name="Ours", config=SELF_HOSTED).id
    work, source = client.beta.environments.work, hosted(client, place)
    id = branch(http, source)
    for _ in range(2):
        if item := work.poll(place):
            work.stop(item.id, environment_id=place, force=True)
    server.provider.script(Call("bash", {"command": "ls"}))
    http.post(f"/v1/retinue/sessions/{id}/turns", json={"content": "Go"}).raise_for_status()
    eventually(lambda: client.beta.sessions.events.list(id, types=["agent.tool_use"]).data)
    assert work.poll(place).data.id == id
