"""What each field of `Access` allows."""

import pytest

from retinue import File, InvalidInput
from retinue.app.edge import host_of
from retinue.asgi import Access
from retinue.core.errors import NotFound, Refused
from retinue.service.confinement import ConfinedTenancy, Confinement
from tests.ai_sdk.chat import chunks_of, path, said
from tests.asgi.site import SECRET, awaiting, clerk

OWN = "/v1/retinue/sessions"


async def listed(client, route=OWN, **params):
    return [each["id"] for each in (await client.get(route, params=params)).json()["data"]]


async def test_lists_hold_full_pages_of_the_callers_own(app, ann, client):
    hers = [await awaiting(app, metadata={"user": "ann", "n": n}) for n in range(2)]
    for metadata in {"user": "bob"}, {"user": ["ann"]}, {}:
        await awaiting(app, metadata=metadata)
    for route in OWN, "/v1/sessions":
        assert await listed(ann, route, limit=2) == [session.id for session, *_ in hers[::-1]]
    assert await listed(ann, "/v1/retinue/tickets") == [ticket.id for *_, ticket in hers]
    assert len(await listed(client(user="boss"))) == 5


@pytest.mark.sqlite
async def test_metadata_shares_sessions_and_an_answer_is_its_callers(app, users, ann, bob):
    users |= {name: Access(name, metadata={"user": "acme"}) for name in ("ann", "bob")}
    chunks = chunks_of(await ann.post(path(), json={"id": "c", "messages": [said("Book")]}))
    [ticket] = await app.list_tickets()
    await bob.post(f"{OWN}/{ticket.session_id}/tickets/{ticket.id}/approve", json={"by": "ann"})
    resumed = chunks_of(await bob.get(f"{path()}/c/stream"))
    assert resumed[0]["messageId"] == chunks[0]["messageId"]
    assert "Booked for acme." in [chunk.get("delta") for chunk in resumed]
    events = (await ann.get(f"{OWN}/{ticket.session_id}/events")).json()["data"]
    assert [event["by"] for event in events if event["type"] == "ticket.closed"] == ["bob"]


@pytest.mark.sqlite
async def test_one_who_may_not_approve_cannot_by_any_protocol(app, users, ann, client):
    users["ann"] = Access("ann", may_approve=False)
    session, turn, ticket = await awaiting(app, metadata={"user": "ann"})
    approve = f"{OWN}/{session.id}/tickets/{ticket.id}/approve"
    allow = {"type": "user.tool_confirmation", "tool_use_id": ticket.id, "result": "allow"}
    verdict = {"interruptId": ticket.id, "status": "resolved", "payload": {"approved": True}}
    run = {"threadId": session.id, "runId": "r", "messages": [], "resume": [verdict]}
    part = {"type": "tool-book", "toolCallId": ticket.id, "state": "approval-responded"}
    held = {"id": turn.id, "role": "assistant", "parts": [part | {"approval": {"approved": True}}]}
    for route, body in (
        (approve, {}),
        (f"/v1/sessions/{session.id}/events", {"events": [allow]}),
        ("/v1/retinue/agents/clerk/ag-ui", run),
        (path(), {"id": session.id, "messages": [held]}),
    ):
        assert '"code":"forbidden"' in (await ann.post(route, json=body)).text
    thanks = await ann.post(path(), json={"id": session.id, "messages": [held, said("Thanks")]})
    assert chunks_of(thanks)[-2]["messageMetadata"]["status"] == "awaiting"
    await client(user="boss").post(approve)
    assert await turn.result() == "Booked for ann."


@pytest.mark.sqlite
async def test_a_user_begins_sessions_as_allowed_and_sets_nothing_on_them(app, users, ann):
    users["ann"] = Access("ann", experts=["porter"])
    for refused in {"agent": "clerk"}, {"metadata": {"role": "boss"}}, {"budget": None}:
        response = await ann.post("/v1/sessions", json={"agent": "porter"} | refused)
        assert response.status_code == 403, refused
    form = (await ann.get("/console/new")).text
    assert "porter" in form and "clerk" not in form
    id = (await ann.post("/v1/sessions", json={"agent": "porter", "title": "Hers"})).json()["id"]
    assert (await ann.post(f"/v1/sessions/{id}", json={"metadata": {"user": "b"}})).is_error
    await ann.post(f"{OWN}/{id}/branch")
    assert [each.metadata for each in await app.list_sessions()] == [{"user": "ann"}] * 2


async def test_a_message_can_quote_only_its_senders_uploads(app, ann, bob):
    shared = await app.files.add(SECRET.encode(), name="shared.txt")
    own = (await ann.post("/v1/files", files={"file": ("own.txt", b"Hers")})).json()["id"]

    async def quote(client, id):
        content = [{"type": "document", "source": {"type": "file", "file_id": id}}]
        body = {"agent": "porter", "initial_events": [{"type": "user.message", "content": content}]}
        return (await client.post("/v1/sessions", json=body)).status_code

    assert [await quote(*each) for each in [(ann, own), (bob, own), (ann, shared.id)]] == [
        *(200, 404, 404)
    ]
    assert (await listed(ann, "/v1/files"), await listed(bob, "/v1/files")) == ([own], [])


@pytest.mark.sqlite
async def test_an_idempotency_key_replays_nothing_of_another_users(ann, bob):
    request = {"json": {"agent": "porter"}, "headers": {"idempotency-key": "same"}}
    first, again, other = [await each.post("/v1/sessions", **request) for each in (ann, ann, bob)]
    assert first.json()["id"] == again.json()["id"] != other.json()["id"]


@pytest.mark.sqlite
@pytest.mark.parametrize("how", ["signed out", "handed over"])
async def test_a_stream_ends_once_its_reader_loses_the_session(app, users, ann, how):
    session = await app.create_session(clerk, metadata={"user": "ann"})
    async with ann.stream("GET", f"{OWN}/{session.id}/events/stream") as stream:
        lines = stream.aiter_lines()
        for _ in range(6):  # Two pings.
            await anext(lines)
        if how == "signed out":
            del users["ann"]
        else:
            await session.update(metadata={"user": "bob"})
        await session.prompt(SECRET)
        assert [line async for line in lines if SECRET in line] == []


@pytest.mark.sqlite
async def test_code_that_knows_nothing_of_users_finds_and_stores_nothing(app):
    """As a new route would use it."""
    whole, file = host_of(app).tenancy("default"), await app.files.add(b"A", name="a.txt")
    await app.memories.create("notes")
    hers = ConfinedTenancy.within(whole, Confinement("ann", {"user": "ann"}))
    assert (await hers.inputs.catalog.memories.records.page()).items == []
    with pytest.raises(NotFound):
        await hers.inputs.catalog.files.get(file.id)
    with pytest.raises(Refused):
        await hers.inputs.catalog.listeners.named("hers")
    with pytest.raises(Refused):
        await hers.prepare(
            "id", await whole.wiring.loader.load(clerk), None, [File(file.id)], {}, None
        )


@pytest.mark.parametrize(
    ("user", "options"),
    [
        (7, {}),
        ("", {}),
        ("ann", {"metadata": {}}),
        ("ann", {"metadata": {"team": None}}),
        ("ann", {"experts": "clerk"}),
        ("ann", {"experts": [clerk]}),
        ("ann", {"admin": "false"}),
        ("ann", {"admin": True, "metadata": {"team": "a"}}),
    ],
)
def test_an_access_that_would_open_more_than_was_meant_is_refused(user, options):
    with pytest.raises(InvalidInput):
        Access(user, **options)
