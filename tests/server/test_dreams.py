import anthropic
import pytest

from tests.server.flows import eventually, exchange, history, new_session, of
from tests.support.provider import Call, Status, Stream
from tests.support.server import MODEL, ServerProcess


def stocked(client, provider, said="I live in Oslo."):
    """The inputs of a dream."""
    provider.script("Noted.")
    store, session = client.beta.memory_stores.create(name="notes"), new_session(client)
    client.beta.memory_stores.memories.create(store.id, path="/home.md", content="Rome")
    exchange(client, session, said)
    return [
        {"type": "memory_store", "memory_store_id": store.id},
        {"type": "sessions", "session_ids": [session.id]},
    ]


def contents(client, store_id):
    entries = client.beta.memory_stores.memories.list(store_id, view="full")
    return {each.path: each.content for each in entries}


def ended(client, dream):
    eventually(lambda: client.beta.dreams.retrieve(dream.id).ended_at)
    return client.beta.dreams.retrieve(dream.id)


def in_place(inputs):
    behavior = {"type": "update_existing", "memory_store_id": inputs[0]["memory_store_id"]}
    return {"inputs": inputs, "model": MODEL, "output_behavior": behavior}


def test_a_dream_reworks_a_copy_of_the_store_from_past_sessions(server, client):
    inputs = stocked(client, server.provider)
    [past], other = inputs[1]["session_ids"], new_session(client).id
    server.provider.script(
        [Call("read_session", {"session_id": id}) for id in (past, other)],
        lambda asked: Call("write_memory", {"path": "memory/new.md", "content": asked.results[0]}),
        "I added one.",
    )
    dreams = client.beta.dreams
    dream = dreams.create(inputs=inputs, model={"id": MODEL}, instructions="Only addresses.")
    assert (dream.status, dream.outputs, dream.usage.input_tokens) == ("pending", [], 0)
    assert [each.to_dict() for each in dream.inputs] == inputs
    dream = ended(client, dream)
    assert (dream.status, dream.error, dream.usage.input_tokens) == ("completed", None, 300)
    assert contents(client, inputs[0]["memory_store_id"]) == {"/home.md": "Rome"}
    assert contents(client, dream.outputs[0].memory_store_id) == {
        "/home.md": "Rome",
        "/new.md": "[Page 1 of 1]\nuser: I live in Oslo.\nassistant: Noted.",
    }
    _, first, second, _ = server.provider.requests
    assert "Only addresses." in first.prompt and "not one of your sessions" in second.results[1]
    own = client.beta.sessions.retrieve(dream.session_id)
    assert len(of(history(client, own), "agent.tool_use")) == 3

    client.beta.sessions.delete(own.id)
    with pytest.raises(anthropic.BadRequestError, match="has completed"):
        dreams.cancel(dream.id)
    assert list(dreams.list()) == [dream]
    archived = dreams.archive(dream.id)
    assert dreams.archive(dream.id) == archived == dreams.retrieve(dream.id)
    assert (list(dreams.list()), list(dreams.list(include_archived=True))) == ([], [archived])


def test_one_dream_at_a_time_reworks_a_store_in_place(server, client):
    dreams, inputs = client.beta.dreams, stocked(client, server.provider)
    write = Call("write_memory", {"path": "memory/home.md", "content": "Oslo", "version": 1})
    server.provider.script(write, Stream("Slow", end="stall"), Status(400, "No."), "Nothing new.")
    first = dreams.create(**in_place(inputs))
    assert server.provider.stalled.wait(60)
    running = dreams.retrieve(first.id)
    assert (running.status, running.usage.input_tokens) == ("running", 100)
    with pytest.raises(anthropic.ConflictError, match=first.id):
        dreams.create(**in_place(inputs))
    with pytest.raises(anthropic.BadRequestError, match="Cancel it first"):
        dreams.archive(first.id)
    canceled = dreams.cancel(first.id)
    assert (canceled.status, canceled.error) == ("canceled", None)
    assert dreams.cancel(first.id) == canceled
    assert contents(client, canceled.outputs[0].memory_store_id) == {"/home.md": "Oslo"}

    failed, last = (ended(client, dreams.create(**in_place(inputs))) for _ in range(2))
    assert failed.status == "failed" and "No." in failed.error.message
    assert list(dreams.list(limit=1)) == [last, failed, canceled]
    assert list(dreams.list(limit=1, statuses=["canceled", "completed"])) == [last, canceled]
    assert list(dreams.list(created_at_gt=first.created_at, created_at_lt=last.created_at)) == [
        failed
    ]
    assert len(client.beta.memory_stores.list().data) == 1


@pytest.mark.sqlite
def test_a_dream_that_is_refused_leaves_nothing_behind(server, client):
    store, sessions = inputs = stocked(client, server.provider)
    twice = sessions | {"session_ids": sessions["session_ids"] * 2}
    elsewhere = {"type": "update_existing", "memory_store_id": "memstore_other"}
    for fields, why in (
        ({"inputs": [store, store]}, "one sessions entry"),
        ({"inputs": [store, twice]}, sessions["session_ids"][0]),
        ({"model": "unheard-of"}, "unheard-of"),
        ({"model": {"id": MODEL, "speed": "fast"}}, "speed"),
        ({"output_behavior": elsewhere}, "that is in inputs"),
    ):
        with pytest.raises(anthropic.BadRequestError, match=why):
            client.beta.dreams.create(**{"inputs": inputs, "model": MODEL, **fields})
    with server.client(server.new_key()) as stranger:
        own = stocked(stranger, server.provider)
        for mixed in [store, own[1]], [own[0], sessions]:
            with pytest.raises(anthropic.NotFoundError):
                stranger.beta.dreams.create(inputs=mixed, model=MODEL)
        server.provider.script("Nothing new.")
        ended(stranger, stranger.beta.dreams.create(inputs=own, model=MODEL))
    beta = client.beta
    assert [len(x.list().data) for x in (beta.dreams, beta.sessions, beta.memory_stores)] == [
        0,
        1,
        1,
    ]


@pytest.mark.sqlite
def test_a_dream_goes_on_after_its_server_is_killed(database, provider, tmp_path):
    with ServerProcess(database, provider, tmp_path, api_key="key") as server:
        client = server.client("key")
        inputs = stocked(client, provider, "word " * 2000 + "and the end")
        read = Call("read_session", {"session_id": inputs[1]["session_ids"][0], "page": 2})
        provider.script(Stream("Slow", end="stall"), read, "Done.")
        dream = client.beta.dreams.create(inputs=inputs, model=MODEL)
        assert provider.stalled.wait(60)
        server.kill()
        server.start()
        assert ended(client, dream).status == "completed"
    [page] = provider.requests[-1].results
    assert page.startswith("[Page 2 of 2]") and "and the end" in page
