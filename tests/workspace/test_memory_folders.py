import shutil

import pytest

from retinue import Memory, StorageError
from retinue.catalog.entries import Entries
from tests.workspace.bench import (
    LASTING_TOOLS,
    ok,
    refused,
    root_of,
    sh,
    start,
    until,
    use_all,
    worker,
)

CODER = worker(LASTING_TOOLS)
NOTES = "/mnt/memory/notes"


@pytest.fixture
async def store(app):
    store = await app.memories.create("Notes")
    await app.memories.write(store.id, "/plan.md", "first\n")
    return store


async def opened(app, store, access="read_write", **options):
    return await app.create_session(CODER, inputs=[Memory(store.id, access=access)], **options)


async def contents(app, store):
    paths = [entry.path for entry in await app.memories.list_entries(store.id)]
    entries = [await app.memories.read(store.id, path) for path in paths]
    return {entry.path: (entry.version, entry.content) for entry in entries}


@pytest.mark.sqlite
async def test_a_store_is_a_folder_whose_changes_are_versions(app, store, isolated):
    session = await opened(app, store, environment=isolated())
    assert await sh(session, f"cd {NOTES}; cat plan.md; echo more >>plan.md") == "first\n"
    await ok(session, "write", file_path=f"{NOTES}/people/a.md", content="a")
    assert await contents(app, store) == {
        "/people/a.md": (1, "a"),
        "/plan.md": (2, "first\nmore\n"),
    }
    await ok(session, "write_memory", path=f"{NOTES}/plan.md", content="third", version=2)
    assert (
        await sh(session, "cat plan.md; rm -r people; printf p >people; touch plan.md") == "third"
    )
    assert await contents(app, store) == {"/people": (1, "p"), "/plan.md": (3, "third")}

    reader = await opened(app, store, "read_only", environment=isolated())
    assert await sh(reader, f"cat {NOTES}/plan.md") == "third"
    assert "Read-only" in await refused(reader, "bash", command=f"echo >{NOTES}/plan.md")
    await refused(reader, "bash", command="mv memory moved")
    assert "read-only" in await refused(reader, "write", file_path=f"{NOTES}/new", content="")


async def test_no_update_is_lost(app, store, sandbox):
    session = await opened(app, store)
    await sh(session, f"cd {NOTES}; cat plan.md; mkfifo /workspace/go")
    await app.memories.write(store.id, "/plan.md", "theirs", version=1)
    told = await refused(session, "write", file_path=f"{NOTES}/plan.md", content="blind")
    assert "plan.md was not saved. Someone else had just changed it" in told
    assert await sh(session, "cat plan.md") == "theirs"

    command = "echo mine >plan.md; read </workspace/go"
    turn = await start(session, ("bash", {"command": command}))
    await until(lambda: (root_of(app, session) / "memory/notes/plan.md").read_text() == "mine\n")
    await app.memories.write(store.id, "/plan.md", "meanwhile", version=2)
    (root_of(app, session) / "go").write_text("\n")
    await turn.result()
    [history] = await session.get_message_history()
    assert "has changed since it was read, and is now at version 3" in history.messages[-2].text
    assert await contents(app, store) == {"/plan.md": (3, "meanwhile")}

    await app.memories.write(store.id, "/plan.md", "again", version=3)
    told = await sh(session, "cat plan.md")
    assert told == "[Someone else has changed memory/notes/plan.md. Read before you write.]\nagain"
    await sh(session, "printf seen >plan.md")
    assert await contents(app, store) == {"/plan.md": (5, "seen")}


@pytest.mark.sqlite
@pytest.mark.parametrize("first", ["another call", "the application"])
async def test_a_change_is_unseen_whoever_fetched_it(app, store, sandbox, first):
    session = await opened(app, store)
    await sh(session, f"cd {NOTES}; cat plan.md")
    await app.memories.write(store.id, "/plan.md", "theirs", version=1)
    slowly = "for _ in {1..100}; do /bin/true; done"  # So that the other call is over first.
    calls = [("bash", {"command": f"{slowly}; echo blind >plan.md"})]
    if first == "the application":
        await session.workspace.run("true")
    else:
        calls.insert(0, ("bash", {"command": "true"}))
    told = "".join(result.text for result in await use_all(session, *calls))
    assert await contents(app, store) == {"/plan.md": (2, "theirs")}
    assert "plan.md was not saved" in told
    await sh(session, "printf seen >plan.md")
    assert await contents(app, store) == {"/plan.md": (3, "seen")}


@pytest.mark.sqlite
async def test_a_change_whose_saving_was_cut_short_is_saved_later(app, store, monkeypatch):
    async def outage(*_, **__):
        raise StorageError("The database is away.")

    workspace = (await opened(app, store)).workspace
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(Entries, "write", outage)
        await workspace.write(f"{NOTES}/plan.md", "mine")
    assert await workspace.read(f"{NOTES}/plan.md") == b"mine"
    assert await contents(app, store) == {"/plan.md": (2, "mine")}


@pytest.mark.sqlite
async def test_what_is_no_entry_is_refused_once_and_a_lost_folder_deletes_nothing(
    app, store, sandbox
):
    session = await opened(app, store)
    command = (
        f"cd {NOTES}; printf '\\xff' >bytes; head -c 1M /dev/zero >large; ln -s /etc/passwd link"
    )
    told = await refused(session, "bash", command=command)
    assert "bytes was not saved. An entry holds UTF-8" in told and "memory_entry_bytes" in told
    assert await sh(session, "ls | xargs") == "bytes large link plan.md\n"
    shutil.rmtree(root_of(app, session) / "memory")
    assert await ok(session, "read", file_path=f"{NOTES}/plan.md") == "1\tfirst"
    await session.detach(NOTES)
    assert (await sh(session, "ls memory | wc -l")).endswith("\n0\n")
    assert await contents(app, store) == {"/plan.md": (1, "first\n")}


@pytest.mark.sqlite
async def test_removing_the_folder_deletes_no_entry_and_removing_its_files_does(
    app, store, isolated
):
    session = await opened(app, store, environment=isolated())
    told = await refused(session, "bash", command="rm -r * 2>/dev/null; true")
    assert "memory/notes cannot be removed" in told
    assert await sh(session, f"cat {NOTES}/plan.md") == "first\n"
    done = await session.workspace.run(f"rm -rf {NOTES}/; printf a >{NOTES}/a.md")
    assert "cannot be removed" in done.notes[0]
    assert await contents(app, store) == {"/a.md": (1, "a"), "/plan.md": (1, "first\n")}
    await sh(session, f"rm -r {NOTES}/*")
    assert await contents(app, store) == {}
