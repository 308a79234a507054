import asyncio
import json
import shutil
import tracemalloc

import pytest

from retinue import (
    App,
    Expert,
    File,
    InvalidInput,
    LimitExceeded,
    Local,
    Memory,
    NotFound,
    Repository,
    SessionClosed,
    Skill,
    Team,
    TurnFailed,
    workspace_tools,
)
from retinue.app.edge import wiring_of
from tests.support.tenants import as_tenant
from tests.workspace.bench import (
    briefing,
    data_folder,
    make_skill,
    ok,
    refused,
    root_of,
    start,
    worker,
)


@pytest.fixture
async def old(app):
    return await app.files.add(b"old", name="spec.txt")


@pytest.fixture
async def new(app):
    return await app.files.add(b"new", name="spec.txt")


async def fails(session, code, match):
    with pytest.raises(TurnFailed, match=match) as failure:
        await briefing(session)
    assert failure.value.code == code


async def test_it_is_stored_before_any_workspace_opens(app, database, old):
    session = await app.create_session(worker(inputs=[File(old.id)]))
    [entry] = json.loads(session.manifest.to_json())["inputs"]
    assert (entry["mount"], entry["file_id"], entry["sha256"]) == ("spec.txt", old.id, old.sha256)
    assert not root_of(app, session).exists()
    async with App(database) as later:
        assert (await later.get_session(session.id)).manifest == session.manifest
        resumed = await later.resume_session(worker(), session.id)
        assert await ok(resumed, "read", file_path="spec.txt") == "1\told"


@pytest.mark.sqlite
async def test_a_session_that_uses_no_workspace_opens_none(app, old):
    session = await app.create_session(worker([]), inputs=[File(old.id)])
    assert await briefing(session) == "Nothing."
    assert await session.list_outputs() == []
    assert not root_of(app, session).parent.exists()


@pytest.mark.sqlite
async def test_only_replaces_removes_a_default_even_a_deleted_one(app, old, new):
    expert = worker(inputs=[File(old.id, mount="spec.txt")])
    with pytest.raises(InvalidInput, match=f"collide.*{old.id}.*{new.id}.*replaces="):
        await app.create_session(expert, inputs=[File(new.id)])
    await app.files.delete(old.id)
    with pytest.raises(NotFound, match=old.id):
        await app.create_session(expert)
    session = await app.create_session(expert, inputs=[File(new.id, replaces="spec.txt")])
    assert await ok(session, "read", file_path="spec.txt") == "1\tnew"


@pytest.mark.sqlite
async def test_a_failed_resolution_names_its_cause_and_creates_no_session(app, old):
    def at(*mounts):
        return [File(old.id, mount=mount) for mount in mounts]

    notes = await app.memories.create("notes")
    for inputs, error, cause in [
        (at("a", "a.txt", "a/b"), InvalidInput, "nest.*'a'.*'a/b'"),
        (at("./A", "/workspace/a/"), InvalidInput, "collide.*'A'.*'a'"),
        ([*at("repo/a"), Repository("https://git.invalid/repo.git")], InvalidInput, "nest"),
        *((at(m), InvalidInput, "spec.txt.*leaves") for m in ("../a", "/etc/a", "//usr/./a")),
        *((at(m), InvalidInput, "mount") for m in ("", ".", "a\0", "outputs/a", ".skills/a")),
        ([File(old.id, replaces="none")], InvalidInput, "Nothing is mounted at 'none'"),
        (at(*map(str, range(501))), LimitExceeded, "files_per_session"),
        ([Memory(notes.id, mount=str(n)) for n in range(9)], LimitExceeded, "memories_per"),
        ([File(notes.id)], NotFound, "no file"),
        (["spec.txt"], InvalidInput, "not str"),
    ]:
        with pytest.raises(error, match=cause):
            await app.create_session(worker(), inputs=inputs)
    with pytest.raises(NotFound):
        await as_tenant(app, "other").create_session(worker(), inputs=[File(old.id)])
    assert await app.list_sessions() == []


@pytest.mark.sqlite
async def test_a_teams_defaults_are_merged_and_each_expert_has_its_own_skills(app, old, tmp_path):
    shared, own = [Skill((await app.skills.add(make_skill(tmp_path, n))).id) for n in ("a", "b")]
    lead = worker(inputs=[File(old.id)], skills=[shared])
    member = Expert("member", model=lead.model, inputs=[File(old.id)], skills=[shared, own])
    session = await app.create_session(Team("team", coordinator=lead, members=[member]))
    assert len(session.manifest.inputs) == 1
    assert [s.experts for s in session.manifest.skills] == [("worker", "member"), ("member",)]
    told = await briefing(session)
    assert "- a: How to a" in told
    assert "How to b" not in told


async def test_a_revision_takes_effect_at_the_next_run(app, old, new):
    expert = worker(workspace_tools("read", approval=["read"]))
    session = await app.create_session(expert, inputs=[File(old.id)])
    turn = await start(session, ("read", {"file_path": "spec.txt"}))
    await turn.settled()
    await session.attach(File(new.id, replaces="spec.txt"))
    await session.approve((await session.list_tickets())[0].id)
    await turn.result()
    assert (await session.get_message_history())[0].messages[-2].text == "1\told"

    session = await app.resume_session(worker(), session.id)
    assert await ok(session, "read", file_path="spec.txt") == "1\tnew"
    await session.detach("spec.txt")
    await refused(session, "read", file_path="spec.txt")
    assert [e.revision for e in await session.list_events() if e.type == "run.started"] == [0, 1, 2]
    with pytest.raises(NotFound):
        await session.detach("spec.txt")
    await session.close()
    with pytest.raises(SessionClosed):
        await session.attach(File(old.id))


async def test_attachments_from_two_processes_all_stand(app, database, old):
    session = await app.create_session(worker())
    async with App(database) as second:
        handles = [session, await second.get_session(session.id)] * 3
        await asyncio.gather(*(h.attach(File(old.id, mount=str(n))) for n, h in enumerate(handles)))
    await session.get_status()
    assert session.manifest.revision == 6
    assert sorted(entry.mount for entry in session.manifest.inputs) == list("012345")


async def test_a_new_skill_version_leaves_a_session_on_its_pinned_one(app, tmp_path):
    skill = await app.skills.add(make_skill(tmp_path, body="First way.", **{"more.md": "More."}))
    expert = worker(skills=[Skill(skill.id)])
    session = await app.create_session(expert)
    await app.skills.add(make_skill(tmp_path, body="Second way."))
    assert "First way." in await ok(session, "read_skill", name="review")
    assert "First way." in await ok(session, "read", file_path=".skills/review/SKILL.md")
    assert await ok(session, "read_skill", name="review", path="./more.md") == "More."
    assert "It has: more.md" in await refused(session, "read_skill", name="review", path="../x")
    assert "Second way." in await ok(await app.create_session(expert), "read_skill", name="review")
    pinned = await app.create_session(worker(skills=[Skill(skill.id, version=1)]))
    assert pinned.manifest.skills[0].sha256 == session.manifest.skills[0].sha256


@pytest.mark.parametrize("kind", ["files", "skills", "memories"])
async def test_a_deleted_resource_stops_the_next_run_until_it_is_detached(app, old, tmp_path, kind):
    skill, notes = await app.skills.add(make_skill(tmp_path)), await app.memories.create("notes")
    expert = worker(skills=[Skill(skill.id)], inputs=[File(old.id), Memory(notes.id)])
    session = await app.create_session(expert)
    await briefing(session)
    record, mount = {
        "files": (old, "spec.txt"),
        "skills": (skill, ".skills/review"),
        "memories": (notes, "memory/notes"),
    }[kind]
    await getattr(app, kind).delete(record.id)
    await fails(session, "resource_denied", f"{record.name} .*was deleted. Detach '{mount}'")
    await session.detach(mount)
    assert record.name not in await briefing(session)
    assert not (root_of(app, session) / mount).exists()


async def test_a_run_that_resumes_is_checked_again(app, old):
    expert = worker(workspace_tools("write", approval=["write"]), inputs=[File(old.id)])
    session = await app.create_session(expert)
    turn = await start(session, ("write", {"file_path": "a", "content": ""}))
    await turn.settled()
    await app.files.delete(old.id)
    await session.approve((await session.list_tickets())[0].id)
    with pytest.raises(TurnFailed, match=old.id):
        await turn.result()
    assert not (root_of(app, session) / "a").exists()


@pytest.mark.sqlite
async def test_content_that_is_not_what_was_pinned_is_not_mounted(app, old, tmp_path):
    skill = await app.skills.add(make_skill(tmp_path))
    (data_folder(app) / "files" / old.id).write_bytes(b"bad")
    with (data_folder(app) / "skills" / f"{skill.version_id}.zip").open("ab") as bundle:
        bundle.write(b"\0")
    for expert in worker(inputs=[File(old.id)]), worker(skills=[Skill(skill.id)]):
        await fails(await app.create_session(expert), "resource_corrupt", "pinned SHA-256")


@pytest.mark.sqlite
async def test_a_mount_never_destroys_or_follows_what_is_there(app, old, new, tmp_path):
    (root := tmp_path / "work").mkdir()
    (root / "spec.txt").write_text("old")
    (root / "out").symlink_to(tmp_path)
    session = await app.create_session(worker(), environment=Local(root), inputs=[File(old.id)])
    await briefing(session)
    await session.attach(File(new.id, replaces="spec.txt"))
    await fails(session, "mount_taken", "in the way of 'spec.txt'")
    await session.attach(File(new.id, mount="out/a", replaces="spec.txt"))
    await fails(session, "mount_taken", "in the way of 'out/a'")
    await app.delete_session(session.id)
    assert sorted(path.name for path in root.iterdir()) == ["out", "spec.txt"]
    assert (root / "spec.txt").read_text() == "old"
    assert not (tmp_path / "a").exists()


async def test_a_lost_workspace_is_not_rebuilt_but_a_branch_gets_a_fresh_one(app, old):
    session = await app.create_session(worker())
    await session.attach(File(old.id))
    await ok(session, "write", file_path="work", content="")
    shutil.rmtree(root_of(app, session).parent)
    await fails(session, "workspace_lost", "is missing")
    branch = await session.branch()
    assert await ok(branch, "glob", pattern="**") == "spec.txt"


async def test_outputs_are_listed_saved_published_and_deleted_with_the_session(app, old, tmp_path):
    session = await app.create_session(worker(), inputs=[File(old.id)])
    await ok(session, "write", file_path="/mnt/session/outputs/a/report.md", content="Fine.")
    (root_of(app, session) / "outputs/link").symlink_to("../spec.txt")
    assert [(o.path, o.size) for o in await session.list_outputs()] == [("a/report.md", 5)]
    assert await session.read_output("a/report.md") == b"Fine."
    for path in ("link", "../spec.txt", "a", "missing"):
        with pytest.raises(NotFound):
            await session.read_output(path)
    [copy] = await session.save_outputs(tmp_path / "saved")
    assert (copy, copy.read_text()) == (tmp_path / "saved/a/report.md", "Fine.")

    async def published():
        await app._tenancy.inputs.publish_outputs(await app._tenancy.current(session.id))
        return [file for file in await app.files.list() if file.parent == session.id]

    [first] = await published()
    assert await published() == [first]
    await ok(session, "write", file_path="outputs/a/report.md", content="Better.")
    assert [(file.name, file.size) for file in await published()] == [("a/report.md", 7)]

    (root_of(app, session) / "outputs/a").chmod(0o500)
    await app.delete_session(session.id)
    assert not root_of(app, session).parent.exists()
    for table, count in {"manifests": 0, "workspaces": 0, "records": 1}.items():
        assert await wiring_of(app).store.db.read(f"SELECT count(*) FROM {table}") == [(count,)]


@pytest.mark.sqlite
async def test_a_file_of_500_mib_goes_in_and_is_mounted_in_little_memory(app, tmp_path):
    with (tmp_path / "large").open("wb") as large:
        large.truncate(500 * 2**20)
    session = await app.create_session(worker())
    await briefing(session)
    tracemalloc.start()
    try:
        file = await app.files.add(tmp_path / "large")
        await session.attach(File(file.id))
        await briefing(session)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (root_of(app, session) / "large").stat().st_size == 500 * 2**20
    assert peak < 100 * 10**6
    await app.delete_session(session.id)
    await app.files.delete(file.id)
