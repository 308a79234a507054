from retinue import Expert, Memory
from retinue.testing import ScriptedModel, call
from tests.workspace.bench import briefing, ok, refused, root_of, worker

PATH = "memory/team-notes/todo.md"


async def test_two_sessions_edit_one_entry_and_neither_edit_is_silently_lost(app):
    notes = await app.memories.create("Team notes")
    expert = worker([], inputs=[Memory(notes.id, access="read_write")])
    one, two = await app.create_session(expert), await app.create_session(expert)
    await ok(one, "write_memory", path=PATH, content="start")
    assert await ok(two, "read_memory", path=f"/mnt/{PATH}") == "[version 1]\nstart"
    assert "already exists" in await refused(two, "write_memory", path=PATH, content="blind")
    await ok(one, "write_memory", path=PATH, content="one", version=1)
    told = await refused(two, "write_memory", path=PATH, content="two", version=1)
    assert "now at version 2" in told
    await refused(two, "delete_memory", path=PATH, version=1)
    await ok(two, "write_memory", path=PATH, content="one two", version=2)
    assert await ok(one, "read_memory", path="memory/team-notes") == f"{PATH} (7 bytes)"
    authors = [version.author for version in await app.memories.list_versions(notes.id)]
    assert authors == [two.id, one.id, one.id]
    await ok(one, "delete_memory", path=PATH, version=3)
    assert await ok(two, "read_memory", path="memory/team-notes/") == "(no entries yet)"
    assert not root_of(app, one).exists()


async def test_a_store_is_read_only_unless_said_otherwise(app):
    rules = await app.memories.create("rules", description="House rules.")
    session = await app.create_session(worker([]), inputs=[Memory(rules.id, instructions="Obey.")])
    told = await briefing(session)
    assert told.startswith("read_memory read_output\n")
    assert "- memory/rules (read-only): House rules. Obey." in told
    await session.attach(Memory((await app.memories.create("other")).id, access="read_write"))
    assert "read-only" in await refused(session, "write_memory", path="memory/rules/a", content="")
    for path in ("memory/other/../rules/a", "memory/otherwise/a"):
        await refused(session, "write_memory", path=path, content="")
    assert await app.memories.list_entries(rules.id) == []


async def test_a_write_checks_again_within_its_run(app):
    notes = await app.memories.create("Team notes")

    async def archive_and_write(request):
        await app._tenancy.inputs.catalog.memories.records.archive(notes.id)
        return call("write_memory", path=PATH, content="late")

    model = ScriptedModel(archive_and_write, lambda request: request.results[0].text)
    expert = Expert("writer", model=model, inputs=[Memory(notes.id, access="read_write")])
    assert await app.run(expert, "Go") == "The memory store Team notes is archived."
    assert await app.memories.list_entries(notes.id) == []
