import io
from hashlib import sha256

import pytest

from retinue import App, InvalidInput, LimitExceeded, Limits, NotFound
from retinue.store.database import Conflict, Statement
from tests.support.tenants import as_tenant
from tests.workspace.bench import data_folder, make_skill


class Endless(io.RawIOBase):
    def readinto(self, buffer):
        return len(buffer)


async def test_a_file_is_kept_as_it_was_added(app, tmp_path):
    (tmp_path / "spec.pdf").write_bytes(b"first")
    file = await app.files.add(tmp_path / "spec.pdf")
    (tmp_path / "spec.pdf").write_bytes(b"second")
    assert (file.name, file.media_type, file.size) == ("spec.pdf", "application/pdf", 5)
    assert file.sha256 == sha256(b"first").hexdigest()
    assert await app.files.get(file.id) == file
    await app.files.save(file.id, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"first"

    await app.files.delete(file.id)
    with pytest.raises(NotFound, match=file.id):
        await app.files.get(file.id)
    assert not list((data_folder(app) / "files").iterdir())


async def test_lists_page_newest_first(app):
    ids = [(await app.files.add(b"x", name=f"a\0{n}")).id for n in range(5)]
    first = await app.files.list(limit=3)
    rest = await app.files.list(after=first.next_cursor, limit=2)
    assert [file.id for file in (*first, *rest)] == ids[::-1]
    assert rest.next_cursor is None
    with pytest.raises(InvalidInput, match="cursor"):
        await app.files.list(after="nonsense")


async def test_exist_ok_gives_one_file_for_one_name_and_content(app):
    given = [(b"a", "x"), (b"a", "x"), (b"b", "x"), (b"a", "y")]
    ids = [(await app.files.add(data, name=name, exist_ok=True)).id for data, name in given]
    assert ids[0] == ids[1]
    assert len(set(ids)) == len(list((data_folder(app) / "files").iterdir())) == 3


@pytest.mark.sqlite
@pytest.mark.parametrize("source", [b"x" * 101, Endless()], ids=["known size", "endless"])
async def test_a_file_past_the_limit_is_refused_and_nothing_is_kept(database, source):
    async with App(database, limits=Limits(file_bytes=100)) as app:
        with pytest.raises(LimitExceeded, match="file_bytes"):
            await app.files.add(source)
        assert await app.files.list() == []
        assert not list(data_folder(app).glob("files/*"))
        assert (await app.files.add(b"x" * 100)).size == 100


@pytest.mark.sqlite
async def test_what_is_not_a_file_is_refused(app, tmp_path):
    for source in (tmp_path, tmp_path / "missing", "a\0b", io.StringIO("text"), 7):
        with pytest.raises(InvalidInput):
            await app.files.add(source)


async def test_another_tenant_finds_nothing(app, tmp_path):
    other = as_tenant(app, "other")
    made = {
        "files": await app.files.add(b"x"),
        "skills": await app.skills.add(make_skill(tmp_path)),
        "memories": await app.memories.create("notes", exist_ok=True),
        "credentials": await app.credentials.add("git", "secret"),
    }
    for kind, record in made.items():
        assert await getattr(other, kind).list() == []
        for verb in ("get", "delete"):
            with pytest.raises(NotFound):
                await getattr(getattr(other, kind), verb)(record.id)
        assert await getattr(app, kind).list() == [record]
    with pytest.raises(NotFound):
        await other.memories.write(made["memories"].id, "a", "b")
    assert (await other.skills.add(make_skill(tmp_path))).id != made["skills"].id


async def test_extra_statements_stand_or_fall_with_the_write(app, catalog):
    claim = [Statement("INSERT INTO workspaces VALUES (?, ?)", ("key", "default"))]
    file = await catalog.files.add(b"a", also=lambda file: claim)
    store = await catalog.memories.create("notes")
    entries = await catalog.memories.entries(store.id)
    for write in (
        catalog.files.add(b"b", also=claim),
        catalog.memories.records.archive(store.id, also=claim),
        entries.create("a", "b", also=claim),
        catalog.credentials.add("git", "secret", also=claim),
    ):
        with pytest.raises(Conflict):
            await write
    assert [path.name for path in data_folder(app).glob("files/*")] == [file.id]
    assert await app.memories.list() == [store]
    assert await app.memories.list_entries(store.id) == await app.credentials.list() == []
