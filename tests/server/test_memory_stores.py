from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import anthropic
import pytest

from retinue.app.edge import wiring_of
from retinue.catalog.catalog import Catalog


@pytest.fixture
def stores(client):
    return client.beta.memory_stores


@pytest.fixture
def store(stores):
    return stores.create(name="notes").id


def holding(content):
    return {"type": "content_sha256", "content_sha256": sha256(content.encode()).hexdigest()}


def test_a_store_is_changed_archived_and_deleted(stores):
    made = stores.create(name="notes", description="Mine.", metadata={"a": "1", "b": "2"})
    assert stores.retrieve(made.id) == made
    changed = stores.update(made.id, description="", metadata={"a": None, "c": "3"})
    assert (changed.name, changed.description) == ("notes", "")
    assert changed.metadata == {"b": "2", "c": "3"}
    archived = stores.archive(made.id)
    assert archived.archived_at is not None
    assert stores.archive(made.id) == archived
    assert (list(stores.list()), list(stores.list(include_archived=True))) == ([], [archived])
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        stores.update(made.id, name="other")
    assert stores.delete(made.id).id == made.id
    with pytest.raises(anthropic.NotFoundError):
        stores.retrieve(made.id)


def test_stores_are_listed_by_page_and_by_time(stores):
    a, b, c = (stores.create(name=name) for name in "abc")
    assert list(stores.list(limit=1)) == [c, b, a]
    assert list(stores.list(created_at_gte=b.created_at)) == [c, b]
    assert list(stores.list(created_at_lte=b.created_at)) == [b, a]


def test_a_memory_keeps_its_id_and_its_exact_content(stores, store):
    memories, content = stores.memories, "\ufeffe\u0301\r\n\0 "
    made = memories.create(store, path="/a.md", content=content)
    assert (made.content, made.content_size_bytes) == (None, len(content.encode()))
    assert made.content_sha256 == holding(content)["content_sha256"]
    assert memories.retrieve(made.id, memory_store_id=store).content == content
    assert memories.retrieve(made.id, memory_store_id=store, view="basic") == made
    assert memories.update(made.id, memory_store_id=store, content=content) == made
    moved = memories.update(made.id, memory_store_id=store, path="/b/c.md", view="full")
    assert (moved.id, moved.path, moved.content) == (made.id, "/b/c.md", content)
    assert memories.update(made.id, memory_store_id=store, content="", view="full").content == ""
    assert memories.delete(made.id, memory_store_id=store).id == made.id
    with pytest.raises(anthropic.NotFoundError):
        memories.retrieve(made.id, memory_store_id=store)


def test_a_path_that_is_taken_names_its_holder(stores, store):
    holder = stores.memories.create(store, path="/a/b", content="")
    other = stores.memories.create(store, path="/c", content="")
    for act in (
        lambda: stores.memories.create(store, path="/a/b", content=""),
        lambda: stores.memories.create(store, path="/a", content=""),
        lambda: stores.memories.update(other.id, memory_store_id=store, path="/a/b/c"),
    ):
        with pytest.raises(anthropic.ConflictError) as caught:
            act()
        assert caught.value.type == "memory_path_conflict_error"
        assert caught.value.body["error"]["conflicting_memory_id"] == holder.id
        assert caught.value.response.headers["x-should-retry"] == "false"


def test_of_writers_with_one_precondition_exactly_one_wins(stores, store):
    id = stores.memories.create(store, path="/a", content="start").id

    def write(content, **options):
        try:
            return stores.memories.update(
                id, memory_store_id=store, content=content, **options
            ).type
        except anthropic.ConflictError as error:
            return error.type

    with ThreadPoolExecutor(6) as pool:
        guarded = pool.map(lambda text: write(text, precondition=holding("start")), "abcdef")
        assert sorted(guarded) == ["memory", *["memory_precondition_failed_error"] * 5]
        assert list(pool.map(write, "uvwxyz")) == ["memory"] * 6
    assert len(list(stores.memory_versions.list(store))) == 8
    with pytest.raises(anthropic.ConflictError):
        stores.memories.delete(id, memory_store_id=store, expected_content_sha256="0" * 64)
    now = stores.memories.retrieve(id, memory_store_id=store).content_sha256
    stores.memories.delete(id, memory_store_id=store, expected_content_sha256=now)


def test_memories_are_listed_by_prefix_and_depth(stores, store):
    def paths(**query):
        return [item.path for item in stores.memories.list(store, limit=1, **query)]

    for path in ("/z", "/notes/b/c", "/notes/b/d", "/notes/a", "/notes-old/a"):
        stores.memories.create(store, path=path, content=path)
    assert paths() == ["/notes-old/a", "/notes/a", "/notes/b/c", "/notes/b/d", "/z"]
    assert paths(depth=1) == ["/notes-old/", "/notes/", "/z"]
    assert paths(path_prefix="/notes/", depth=1) == ["/notes/a", "/notes/b/"]
    for query in ({"path_prefix": "/notes"}, {"depth": 2}, {"page": "x"}, {"path_prefix": "/../"}):
        with pytest.raises(anthropic.BadRequestError):
            paths(**query)


def test_a_page_with_content_holds_at_most_twenty(stores, store):
    for n in range(21):
        stores.memories.create(store, path=f"/{n}", content="x")
    for family in (stores.memories, stores.memory_versions):
        assert [item.content for item in family.list(store, limit=99).data] == [None] * 21
        assert [i.content for i in family.list(store, limit=99, view="full").data] == ["x"] * 20


def test_versions_say_who_wrote_what_and_can_be_redacted(server):
    async def write_as_session(app):
        entries = await Catalog(wiring_of(app).store, "audited").memories.entries(store)
        await entries.create("/b", "by a session", author="sesn_1")

    stores = server.client(server.new_key("audited")).beta.memory_stores
    store, versions = stores.create(name="notes").id, stores.memory_versions
    made = stores.memories.create(store, path="/a", content="private")
    with pytest.raises(anthropic.ConflictError, match="present content"):
        versions.redact(made.memory_version_id, memory_store_id=store)
    stores.memories.update(made.id, memory_store_id=store, content="public")
    stores.memories.delete(made.id, memory_store_id=store)
    server.with_app(write_as_session)
    session, *own = versions.list(store, limit=1)
    deleted, modified, created = own
    assert [version.operation for version in own] == ["deleted", "modified", "created"]
    assert session.created_by.session_id == "sesn_1"
    assert list(versions.list(store, session_id="sesn_1")) == [session]
    assert list(versions.list(store, api_key_id=created.created_by.api_key_id)) == own
    assert list(versions.list(store, memory_id=made.id, operation="deleted")) == [deleted]
    at = modified.created_at
    assert list(versions.list(store, created_at_gte=at, created_at_lte=at)) == [modified]
    with pytest.raises(anthropic.BadRequestError, match="service_account_id"):
        versions.list(store, service_account_id="svac_1")
    assert versions.retrieve(created.id, memory_store_id=store).content == "private"
    redacted = versions.redact(created.id, memory_store_id=store)
    assert (redacted.path, redacted.content, redacted.content_sha256) == (None, None, None)
    assert redacted.redacted_by == created.created_by
    assert versions.retrieve(created.id, memory_store_id=store) == redacted


def test_an_archived_store_can_be_read_and_emptied_but_not_written(stores, store):
    made = stores.memories.create(store, path="/a", content="x")
    stores.archive(store)
    with pytest.raises(anthropic.ConflictError, match="archived"):
        stores.memories.create(store, path="/b", content="x")
    with pytest.raises(anthropic.ConflictError, match="archived"):
        stores.memories.update(made.id, memory_store_id=store, content="y")
    assert list(stores.memories.list(store)) == [made]
    stores.memories.delete(made.id, memory_store_id=store)
    assert stores.memory_versions.redact(made.memory_version_id, memory_store_id=store).redacted_at


def test_a_memory_is_reached_only_through_its_own_store_and_tenant(server, stores, store):
    made = stores.memories.create(store, path="/a", content="x")
    theirs = server.client(server.new_key()).beta.memory_stores
    for family, id in ((stores, stores.create(name="other").id), (theirs, store)):
        for act in (family.memories.retrieve, family.memories.update, family.memories.delete):
            with pytest.raises(anthropic.NotFoundError):
                act(made.id, memory_store_id=id)
        for act in (family.memory_versions.retrieve, family.memory_versions.redact):
            with pytest.raises(anthropic.NotFoundError):
                act(made.memory_version_id, memory_store_id=id)


def test_bad_input_is_refused_and_stores_nothing(stores, store):
    for path in ("a", "/", "/a/", "/a//b", "/../a", "/e\u0301", "/a\u200b", "/a" * 21):
        with pytest.raises(anthropic.BadRequestError, match="path"):
            stores.memories.create(store, path=path, content="x")
    for content in (None, "é" * 51_201):
        with pytest.raises(anthropic.BadRequestError):
            stores.memories.create(store, path="/a", content=content)
    crowded = {str(n): "" for n in range(17)}
    for change in (
        {"name": " "},
        {"name": "a\n"},
        {"description": "x" * 1025},
        {"metadata": crowded},
    ):
        with pytest.raises(anthropic.BadRequestError, match=next(iter(change))):
            stores.update(store, **change)
    assert list(stores.memory_versions.list(store)) == []
    assert stores.memories.create(store, path="/a", content="é" * 51_200)
