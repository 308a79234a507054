"""Apps that share a database and a storage, and no folder."""

import asyncio
import io
import os
import shutil
import sys
import threading
from contextlib import asynccontextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import anthropic
import pytest
from typer.testing import CliRunner

from retinue import (
    ACP,
    App,
    Budget,
    Expert,
    File,
    InvalidInput,
    Refused,
    Skill,
    StorageError,
    workspace_tools,
)
from retinue.app.edge import host_of, wiring_of
from retinue.cli.commands import db
from retinue.engine import upkeep
from retinue.service.location import storage_at
from retinue.store import garbage
from retinue.store.storage.cache import Cache
from retinue.testing import Crash, ScriptedModel, call
from tests.acp.conftest import HARNESS
from tests.cluster.customer import KEY, SERVER_SETTINGS
from tests.cluster.processes import Process
from tests.cluster.proxy import Proxy
from tests.cluster.waiting import until

pytestmark = [pytest.mark.needs("bwrap"), pytest.mark.xdist_group("s3")]

LARGE = "x" * 100_000
SKILL = {"SKILL.md": b"---\nname: tidy\ndescription: Tidies.\n---\nSweep first."}


def _run(asked):
    if asked.results:
        return f"{asked.results[0].outcome}: {asked.results[0].text}".strip()
    return call("bash", command=asked.prompt)


SHELL = Expert("shell", model=ScriptedModel(_run), tools=workspace_tools("bash"))


class Site:
    def __init__(self, url, storage, folder):
        self.url, self.storage, self.folder = url, storage, folder

    def app(self, **options):
        options = {"storage": self.storage, "folder": self.folder / "cache"} | options
        return App(self.url, on_restart="continue", **options)

    @asynccontextmanager
    async def session(self, id="s"):
        """In a process that has nothing of it."""
        async with self.app() as app:
            yield await app.resume_session(SHELL, id)

    async def start(self, command, id="s", **options):
        async with self.app() as app:
            return await run(await app.create_session(SHELL, session_id=id, **options), command)

    async def run(self, command, id="s"):
        async with self.session(id) as session:
            return await run(session, command)

    async def keys(self, folder="sessions"):
        return sorted([each.key async for each in storage_at(self.storage).list(folder)])


@pytest.fixture
def site(url, storage, tmp_path):
    return Site(url, storage, tmp_path)


@pytest.fixture
def plain(url, tmp_path, monkeypatch):
    """For what does not depend on the kind of storage."""
    monkeypatch.setenv("RETINUE_SECRET_KEY", "k" * 32)
    return Site(url, (tmp_path / "storage").as_uri(), tmp_path)


async def run(session, command):
    return await (await session.prompt(command)).result()


def folder_of(app, id="s"):
    return wiring_of(app).store.blobs.folder_of(id)


async def trim(app):
    await upkeep.Upkeep(wiring_of(app).engine, Cache(wiring_of(app).store.folder), None).trim()


async def test_another_machine_has_all_that_one_stored(site, tmp_path):
    content = bytes(range(256)) * 2**16  # Two whole parts.
    async with site.app() as app:
        files = [await app.files.add(io.BytesIO(data), name="f") for data in (content, b"")]
        skill = await app.skills.add(SKILL)
    expert = Expert("shell", model=SHELL.model, tools=SHELL.tools, skills=[Skill(skill.id)])
    async with site.app() as app:
        inputs = [File(files[0].id, mount="data")]
        session = await app.create_session(expert, session_id="s", inputs=inputs)
        await run(session, "printf 'echo hi' >outputs/go; chmod +x outputs/go; ln -s outputs/go l")
        await run(session, f"true # {LARGE}")
    assert not list((tmp_path / "cache").iterdir())

    async with site.session() as session:
        found = await run(
            session, "./l; wc -c <data; tail -n1 .skills/tidy/SKILL.md; chmod +w data; true"
        )
        assert found.split("\n")[:2] == ["ok: hi", str(len(content))]
        assert "Sweep first." in found and "Read-only file system" in found
    async with site.app(drive=False) as app:
        session = await app.get_session("s")
        assert await session.read_output("go") == b"echo hi"
        assert not list(wiring_of(app).store.folder.rglob("data"))
        assert LARGE in repr(await session.get_message_history())
        for file, data in zip(files, (content, b""), strict=True):
            await app.files.save(file.id, tmp_path / "saved")
            assert (tmp_path / "saved").read_bytes() == data
            await app.files.delete(file.id)
        await app.skills.delete(skill.id)
        await app.delete_session("s")
    assert [await site.keys(folder) for folder in ("sessions", "files", "skills")] == [[]] * 3


async def test_a_call_that_changes_nothing_stores_nothing(plain):
    await plain.start("echo one >file")
    before = await plain.keys()
    assert await plain.run("cat file") == "ok: one"
    assert await plain.keys() == before


@pytest.mark.parametrize(("landed", "files"), [(False, "one"), (True, "one\ntwo")])
async def test_a_result_and_its_files_commit_together(site, landed, files):
    await site.start("touch one")
    async with site.app() as app:
        session = await app.resume_session(SHELL, "s")
        crash = Crash(app, at=4, landed=landed)  # The prompt, taking it, the reply, the result.
        await session.prompt("touch two")
        await crash.wait()
    async with site.session() as session:
        told = await (await session.list_turns())[-1].result()
        assert told.partition(":")[0] == ("ok" if landed else "indeterminate")
        assert await run(session, "touch outputs/x; ls -d one two 2>&-; true") == f"ok: {files}"
    async with site.app(drive=False) as app:
        assert (await host_of(app).collect_garbage()).objects == (0 if landed else 2)
    assert await site.run("ls -d one two 2>&-; true") == f"ok: {files}"


async def test_a_fenced_drivers_writes_are_undone_even_if_it_drives_again(plain, sql):
    await plain.start("touch kept")
    async with plain.app() as app:
        session = await app.resume_session(SHELL, "s")
        turn = await session.prompt("touch fenced; rm kept; sleep 100")
        await until((folder_of(app) / "workspace" / "fenced").exists)
        sql("UPDATE sessions SET epoch = epoch + 1")
        wiring_of(app).engine.nudge()
        assert (await turn.result()).startswith("indeterminate")
        assert await run(session, "ls -d kept fenced 2>&-; true") == "ok: kept"


async def test_two_drivers_that_take_turns_see_each_others_work(plain):
    await plain.start("true")
    async with plain.app() as one, plain.app() as two:
        for number, app in enumerate([one, two] * 2):
            other = two if app is one else one
            wiring_of(other).engine.drives, wiring_of(app).engine.drives = False, True
            wiring_of(other).engine.registry.forget("s")
            await run(await app.resume_session(SHELL, "s"), f"echo {number} >>log")
            assert (folder_of(app) / "workspace" / "log").read_text().split() == [
                *"0123"[: number + 1]
            ]


async def test_a_lasting_shells_tmp_home_and_jobs_files_reach_another_machine(plain):
    lasting = Expert("shell", model=SHELL.model, tools=workspace_tools("bash", persistent=True))
    job = "(until test -e go; do sleep 0.02; done; echo job >late) &"
    async with plain.app() as app:
        session = await app.create_session(lasting, session_id="s")
        await run(session, f"echo tmp >/tmp/a; echo home >~/a; export KEPT=yes; {job}")
        (folder_of(app) / "workspace" / "go").touch()
        await until((folder_of(app) / "workspace" / "late").exists)
        assert await run(session, "echo $KEPT") == "ok: yes"
    async with plain.app() as app:
        found = await run(await app.resume_session(lasting, "s"), "cat /tmp/a ~/a late")
    assert found.split()[-3:] == ["tmp", "home", "job"]


async def test_a_harness_remembers_on_another_machine(plain):
    coder = Expert("coder", runtime=ACP(HARNESS, sandboxed=False))
    async with plain.app() as app:
        await run(await app.create_session(coder, session_id="s"), "Remember the milk.")
    async with plain.app() as app:
        assert "Remember the milk." in await run(await app.resume_session(coder, "s"), "!recall")


async def test_files_and_outputs_are_served_by_a_server_that_never_had_them(plain, tmp_path):
    await plain.start("echo report >outputs/report.md")
    command = "serve", "--db", plain.url, "--port", 0, "--no-drive"
    settings = {"storage": plain.storage, "secret_key": "k" * 32, "folder": tmp_path / "server"}
    async with (
        Process(*command, log=tmp_path / "log", **settings, **SERVER_SETTINGS) as server,
        anthropic.AsyncAnthropic(base_url=server.url, api_key=KEY) as client,
    ):
        files = client.beta.files
        uploaded = await files.upload(file=("a.txt", b"uploaded"))
        [output] = (await files.list(scope_id="s")).data
        found = [await (await files.download(file.id)).read() for file in (uploaded, output)]
        assert found == [b"uploaded", b"report\n"]
        await plain.run("touch other")
        assert (await files.list(scope_id="s")).data == [output]
        await plain.run("echo more >>outputs/report.md")
        assert [file.size_bytes for file in (await files.list(scope_id="s")).data] == [12]


async def test_the_applications_own_changes_are_snapshots_too(plain):
    async with plain.app(drive=False) as one, plain.app(drive=False) as two:
        first = (await one.create_session(SHELL, session_id="s")).workspace
        second = (await two.get_session("s")).workspace
        await first.write("file", "one\n")
        await second.run("echo two >>file")
        assert await first.read("file") == b"one\ntwo\n"

        slow = asyncio.create_task(first.run("touch lost; until test -e go; do sleep 0.02; done"))
        await until((folder_of(one) / "workspace" / "lost").exists)
        await second.write("won", "")
        (folder_of(one) / "workspace" / "go").touch()
        with pytest.raises(Refused, match="were not kept"):
            await slow
        assert (await first.run("ls -d lost won 2>&-")).output == "won\n"
    assert await plain.run("cat file") == "ok: one\ntwo"


async def test_the_application_waits_for_a_driver_in_another_process(plain):
    async with plain.app(experts=[SHELL]) as worker, plain.app(drive=False) as front:
        session = await front.create_session(SHELL, session_id="s")
        await session.prompt("touch here; until test -e go; do sleep 0.02; done; echo call >file")
        adding = asyncio.create_task(session.workspace.run("echo app >>file"))
        await until((folder_of(worker) / "workspace" / "here").exists)
        (folder_of(worker) / "workspace" / "go").touch()
        await adding
        assert await run(session, "cat file") == "ok: call\napp"


async def test_calls_that_run_together_all_keep_their_files(plain):
    calls = [call("bash", command=f"echo {n} >file{n}") for n in range(6)]
    many = Expert("shell", model=ScriptedModel(calls, "done"), tools=SHELL.tools)
    async with plain.app() as app:
        await run(await app.create_session(many, session_id="s"), "go")
    assert await plain.run("cat file* | tr -d '\\n'") == "ok: 012345"


async def test_a_cache_that_is_wiped_loses_no_more_than_a_crash(plain):
    await plain.start("touch kept")
    async with plain.app() as app:
        session = await app.resume_session(SHELL, "s")
        turn = await session.prompt("touch lost; while test -e lost; do sleep 0.02; done")
        await until((folder_of(app) / "workspace" / "lost").exists)
        (plain.folder / "cache").rename(plain.folder / "wiped")
        shutil.rmtree(plain.folder / "wiped")
        assert (await turn.result()).startswith("indeterminate")
        assert await run(session, "ls -d kept lost 2>&-; true") == "ok: kept"
        shutil.rmtree(plain.folder / "cache")
        assert await run(session, "ls -d kept") == "ok: kept"


async def test_a_commit_on_its_way_does_not_revive_a_driver_that_gave_up(plain, monkeypatch):
    await plain.start("touch kept")
    async with plain.app() as app:
        session, store = await app.resume_session(SHELL, "s"), wiring_of(app).store
        turn = await session.prompt("touch lost; until test -e go; do sleep 0.02; done")
        await until((folder_of(app) / "workspace" / "lost").exists)
        live, append = await wiring_of(app).engine.session("s"), store.append

        async def give_up_meanwhile(commit):
            monkeypatch.setattr(store, "append", append)
            await append(commit)
            live.abandon()
            await until(lambda: not wiring_of(app).engine._drivers._running)

        monkeypatch.setattr(store, "append", give_up_meanwhile)
        await session.set_budget(Budget(tokens=10**9))
        with suppress(FileNotFoundError):
            (folder_of(app) / "workspace" / "go").touch()
        assert (await turn.result()).startswith("indeterminate")
        assert await run(session, "ls -d kept lost 2>&-; true") == "ok: kept"


async def test_work_waits_for_a_bucket_that_is_down(
    url, bucket, s3_server, tmp_path, monkeypatch, caplog
):
    site = Site(url, bucket, tmp_path)
    with Proxy(f"{s3_server.endpoint}/") as proxy:
        for name in "AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3":
            monkeypatch.setenv(name, proxy.url.rstrip("/"))
        async with site.app() as app:
            session = await app.create_session(SHELL, session_id="s")
            proxy.go_away()
            for refused in session.prompt(LARGE), app.files.add(b"content"):
                with pytest.raises(StorageError, match=f"Cannot use the storage {bucket}"):
                    await refused
            turn = await session.prompt("echo once >>file")
            await until(lambda: "Session s is waiting for storage" in caplog.text)
            assert "CallFinished" not in repr(await session.list_events())
            proxy.come_back()
            await turn.result()
            assert (len(await session.list_turns()), await app.files.list()) == (1, [])
        assert await site.run("cat file") == "ok: once"


async def test_a_storage_that_has_gone_is_an_outage_and_no_loss(site):
    async with site.app() as app:
        store = wiring_of(app).store
        with pytest.raises(StorageError) as missing:
            await store.blobs.get("s", "name")
        await store.storage.delete([store.storage.mark])
        with pytest.raises(StorageError) as away:
            await store.blobs.get("s", "name")
    assert (missing.value.code, away.value.code) == ("blob_lost", "storage_unavailable")


async def test_a_plain_endpoint_must_be_allowed(bucket, monkeypatch):
    monkeypatch.delenv("AWS_ALLOW_HTTP")
    with pytest.raises(StorageError, match="AWS_ALLOW_HTTP"):
        await storage_at(bucket).get("key")


async def test_a_fork_is_told_that_it_cannot_use_a_bucket(bucket):
    await storage_at(bucket).put("key", b"")
    if (child := os.fork()) == 0:
        try:
            storage_at(bucket)
        finally:
            os._exit(0 if "forked" in str(sys.exception()) else 1)
    assert os.waitpid(child, 0)[1] == 0


async def test_a_full_bucket_says_so(bucket, monkeypatch):
    class Full(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_error(507)

    with HTTPServer(("127.0.0.1", 0), Full) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        for name in "AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3":
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
        try:
            with pytest.raises(StorageError, match="is full") as raised:
                await storage_at(bucket).put("key", b"content")
        finally:
            server.shutdown()
    assert raised.value.code == "storage_full"


async def test_a_lost_object_fails_only_its_session_and_by_name(site):
    await site.start("echo one >file", "harmed")
    pack = (await site.keys())[-1]
    await site.start("echo two >file", "whole")
    await storage_at(site.storage).put(pack, b"short")
    with pytest.raises(Exception, match=f"session harmed .*{pack}, which is damaged"):
        await site.run("cat file", "harmed")
    assert await site.run("cat file", "whole") == "ok: two"


async def test_a_branch_starts_from_its_turns_files_and_outlives_its_source(site):
    async with site.app() as app:
        source = await app.create_session(SHELL, session_id="s")
        await source.attach(File((await app.files.add(b"a", name="early")).id, mount="early"))
        await (first := await source.prompt("echo one >file")).result()
        await run(source, "echo two >file")
        branches = [
            await source.branch(after_turn=first, workspace=True),
            await source.branch(workspace=True),
            await source.branch(),
        ]
        await app.delete_session("s")
        late = await app.files.add(b"b", name="late")
        await branches[0].attach(File(late.id, mount="late"))
    found = [await site.run("cat file early late 2>&-; true", each.id) for each in branches]
    assert found == ["ok: one\nab", "ok: two\na", "ok: a"]


async def test_without_storage_a_branch_cannot_have_the_workspace(tmp_path):
    async with App(tmp_path / "a.db") as app:
        with pytest.raises(Refused, match="storage"):
            await (await app.create_session(SHELL)).branch(workspace=True)


async def test_garbage_is_what_no_row_names_and_is_past_its_grace(site, monkeypatch):
    await site.start("echo one >file")
    async with site.app(drive=False) as app:
        store, file = wiring_of(app).store, await app.files.add(b"named")
        await app.skills.add(SKILL)
        await app.delete_session((await app.create_session(SHELL)).id)
        [gone] = [id async for id, is_deleted in store.sessions.every() if is_deleted]
        async with store.copies.locked("s") as copy:  # A driver that is about to commit.
            await copy.restore((await store.load("s"))[1].snapshot)
            (copy.folder / "workspace" / "next").touch()
            await copy.save()
        kept = [await site.keys(folder) for folder in ("sessions", "files", "skills")]
        await store.blobs.put(gone, b"late")
        await store.blobs.put("never created", b"early")
        await store.storage.put("files/file_unnamed", b"early")
        assert (await host_of(app).collect_garbage()).objects == 1
        monkeypatch.setattr(garbage, "GRACE", -60)
        assert (await host_of(app).collect_garbage()).objects == 2
        assert [await site.keys(folder) for folder in ("sessions", "files", "skills")] == kept
        assert kept[1] == [f"files/{file.id}"]


async def test_a_cache_drops_what_is_deleted_unused_or_a_dead_processs(plain, monkeypatch):
    async with plain.app() as app, plain.app(drive=False) as other:
        file = await other.files.add(b"content")
        for id in "deleted", "idle":
            await run(
                await app.create_session(SHELL, session_id=id, inputs=[File(file.id)]), "true"
            )
        (dead := plain.folder / "cache" / "cache_dead").mkdir()
        copy = wiring_of(app).store.folder / "files" / file.id
        await other.delete_session("deleted")
        await trim(app)
        assert [folder_of(app, id).exists() for id in ("deleted", "idle")] == [False, True]
        assert copy.exists()
        await other.files.delete(file.id)
        await trim(app)
        assert not copy.exists()
        monkeypatch.setattr(upkeep, "KEEP_UNUSED", 0)
        await trim(app)
        assert not folder_of(app, "idle").exists()
        async with plain.app(drive=False):
            await until(lambda: not dead.exists())
        assert wiring_of(other).store.folder.exists()


async def test_a_shared_folder_is_moved_over(site, monkeypatch):
    monkeypatch.setenv("RETINUE_FOLDER", str(shared := site.folder / "shared"))

    async def move():
        words = ["move-files", site.storage, "--db", site.url]
        return await asyncio.to_thread(CliRunner().invoke, db.commands, words)

    async with App(site.url) as app:
        file = await app.files.add(b"content")
        for id in "s", "closed", "lost":
            session = await app.create_session(SHELL, session_id=id)
            await run(session, f"echo {id} >outputs/file # {LARGE}")
        await (await app.get_session("closed")).close()
        (folder_of(app, "lost") / "mounted.json").unlink()
        listed = await app.list_sessions()
        assert "Stop it first" in (await move()).stderr
    with pytest.raises(StorageError, match="move-files"):
        await site.app().__aenter__()
    (shared / "secret.key").write_text("old" * 11)
    assert "Add it to RETINUE_SECRET_KEY" in (await move()).stderr
    monkeypatch.setenv("RETINUE_SECRET_KEY", f"{'k' * 32},{'old' * 11}")
    moved = await move()
    assert "2 workspaces" in moved.stdout and "session lost was not moved" in moved.stderr

    with pytest.raises(StorageError, match="RETINUE_STORAGE"):
        await App.open(site.url)
    shutil.rmtree(shared)
    async with site.app(drive=False) as app:
        assert await app.list_sessions() == listed
        assert await (await app.get_session("closed")).read_output("file") == b"closed\n"
        await app.files.save(file.id, site.folder / "saved")
    assert await site.run("cat outputs/file") == "ok: s"


async def test_a_process_that_would_lose_files_does_not_start(plain, tmp_path, monkeypatch):
    async with plain.app():
        pass
    (other := tmp_path / "other").mkdir()
    (other / "something").touch()
    with pytest.raises(StorageError, match="not the storage that goes with"):
        await plain.app(storage=other.as_uri()).__aenter__()
    with pytest.raises(InvalidInput, match="PostgreSQL"):
        await App.open(tmp_path / "a.db", storage=plain.storage)
    monkeypatch.delenv("RETINUE_SECRET_KEY")
    with pytest.raises(InvalidInput, match="RETINUE_SECRET_KEY"):
        await plain.app().__aenter__()


@pytest.mark.parametrize(
    "url", ["/folder", "file://folder", "s3://", "s3://key:hunter2@b", "memory:///", "s3://b?x=y"]
)
def test_a_url_that_is_no_storage_is_refused_without_repeating_it(url):
    with pytest.raises(InvalidInput, match="s3://bucket/prefix") as raised:
        storage_at(url)
    assert "hunter2" not in str(raised.value)
