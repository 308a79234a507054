import asyncio

import pytest

from retinue import App, InvalidInput, LimitExceeded, NotFound, Refused


@pytest.fixture
async def notes(app):
    return (await app.memories.create("notes")).id


async def test_every_version_is_kept(app, notes):
    await app.memories.write(notes, "a.md", "one\0")
    await app.memories.write(notes, "/a.md", "two", version=1)
    assert (await app.memories.read(notes, "a.md")).content == "two"
    await app.memories.delete_entry(notes, "a.md", version=2)
    with pytest.raises(NotFound):
        await app.memories.read(notes, "a.md")
    assert [
        (v.version, v.operation, v.content) for v in await app.memories.list_versions(notes)
    ] == [
        (3, "deleted", None),
        (2, "modified", "two"),
        (1, "created", "one\0"),
    ]


@pytest.mark.parametrize("version", [None, 1], ids=["create", "replace"])
async def test_of_writers_that_read_the_same_one_wins(app, database, notes, version):
    if version:
        await app.memories.write(notes, "a.md", "start")
    async with App(database) as second:
        writes = [
            each.memories.write(notes, "a.md", str(n), version=version)
            for n, each in enumerate([app, second] * 3)
        ]
        outcomes = await asyncio.gather(*writes, return_exceptions=True)
    [won] = [outcome for outcome in outcomes if not isinstance(outcome, Refused)]
    assert {outcome.code for outcome in outcomes if outcome is not won} == {"memory_conflict"}
    assert await app.memories.read(notes, "a.md") == won


async def test_a_version_read_before_a_deletion_does_not_match_a_new_entry(app, notes):
    await app.memories.write(notes, "a.md", "old")
    await app.memories.delete_entry(notes, "a.md", version=1)
    await app.memories.write(notes, "a.md", "new")
    with pytest.raises(Refused, match="has changed"):
        await app.memories.write(notes, "a.md", "stale", version=1)


async def test_sizes_and_paths_are_checked(app, notes):
    await app.memories.write(notes, "a/b", "x" * 102_400)
    with pytest.raises(LimitExceeded, match="memory_entry_bytes"):
        await app.memories.write(notes, "big", "é" * 51_201)
    for path in ("", "/", "../a", "a//b", "a\nb", "a\ud800", "a/" * 21, "x" * 1025):
        with pytest.raises(InvalidInput, match="not a memory path"):
            await app.memories.write(notes, path, "")
    for path in ("a", "a/b/c"):
        with pytest.raises(Refused, match="/a/b already exists"):
            await app.memories.write(notes, path, "")


async def test_a_shallow_list_pages_over_entries_and_folders(catalog, notes):
    entries = await catalog.memories.entries(notes)
    for path in ("d/a", "d/b/1", "d/b/2", "d/b/3/x", "d/b.md", "d/é/1", "d0", "c"):
        await entries.create(path, "")
    seen, cursor = [], None
    while not seen or cursor:
        page = await entries.page("/d/", shallow=True, cursor=cursor, limit=1)
        seen += [item if isinstance(item, str) else item.path for item in page.items]
        cursor = page.next
    assert seen == ["/d/a", "/d/b.md", "/d/b/", "/d/é/"]


async def test_only_a_past_version_can_be_redacted(app, catalog, notes):
    entries = await catalog.memories.entries(notes)
    first = await entries.create("a", "private")
    with pytest.raises(Refused, match="present content"):
        await entries.redact(first.version_id)
    await entries.update(first, content="public", path="b")
    await entries.redact(first.version_id, by="key_1")
    versions = await app.memories.list_versions(notes)
    assert [(v.path, v.content, v.redacted_by) for v in versions] == [
        ("/b", "public", None),
        (None, None, "key_1"),
    ]


async def test_exist_ok_gives_one_store_for_a_name(app):
    stores = await asyncio.gather(*(app.memories.create("a", exist_ok=True) for _ in range(3)))
    assert len({store.id for store in stores}) == len(await app.memories.list()) == 1
