import json

import pytest

from retinue import (
    App,
    Expert,
    File,
    InvalidInput,
    Limits,
    Local,
    NotFound,
    Repository,
    SessionClosed,
    Team,
    sync,
)
from retinue.testing import ScriptedModel, call
from tests.support.programs import require_in_sandbox
from tests.workspace.bench import (
    LASTING_TOOLS,
    briefing,
    make_skill,
    obey,
    ok,
    refused,
    running,
    sh,
    sleeper,
    until,
    use,
    use_all,
    worker,
)
from tests.workspace.servers import commit

pytestmark = pytest.mark.sqlite

CODER = worker(LASTING_TOOLS)
NEW = "This is a new shell"
SERVE = "python3 -u -m http.server 8000 --bind 127.0.0.1 &"
FETCH = "curl -sS --retry 50 --retry-connrefused --retry-delay 1 localhost:8000/page 2>/dev/null"


@pytest.mark.parametrize("isolated", ["sandbox", "container", "local"], indirect=True)
async def test_the_directory_variables_and_jobs_last_until_a_restart(app, isolated):
    session, (job, marker) = await app.create_session(CODER, environment=isolated()), sleeper()
    assert await sh(session, f"mkdir d; cd d; A=1; f() {{ echo $A; }}; {job} &") == "(no output)"
    assert await sh(session, "basename $PWD; f; jobs -p | wc -l") == "d\n1\n1\n"
    await until(lambda: running(marker))
    assert NEW in await ok(session, "bash", restart=True)
    await until(lambda: not running(marker))
    assert await sh(session, 'ls -d d; echo "[$A]"') == "d\n[]\n"
    assert "Give a command" in await refused(session, "bash")


async def test_awkward_commands_leave_a_shell_that_works(database, isolated):
    async with App(database, limits=Limits(workspace_text_bytes=2000)) as app:
        session = await app.create_session(CODER, environment=isolated())
        await sh(session, "KEPT=yes")
        for command, expected in [
            ("cat; read line; echo read $?", "read 1\n"),
            ("printf 'a\\xff\\x00b'", "a\ufffd\0b"),
            ("echo first; head -c 2G /dev/zero | tr '\\0' x; echo last", "bytes were left out"),
            ("echo 'unclosed", "unexpected EOF"),
            ("echo $(", "unexpected EOF"),
            ("cat <<END\nunended", "unended"),
            ("exec >/dev/null 2>&1 </dev/zero; echo gone", "(no output)"),
            ("break; continue; echo after", "after"),
            ("echo $((1/0))", "division by 0"),
            ("set -e; echo strict", "strict"),
            ("false", "Exit status 1."),
            ("kill -9 1; kill -INT 1; echo alive", "alive"),
            (f"echo {'x' * 300_000} | wc -c", "300001"),
        ]:
            assert expected in (await use(session, "bash", command=command)).text, command[:40]
            assert await sh(session, "echo $KEPT") == "yes\n", command[:40]


async def test_a_shell_that_is_lost_says_so_and_so_does_the_next(app, isolated):
    session = await app.create_session(CODER, environment=isolated())
    for command, timeout, outcome, said in [
        ("echo bye; exit 3", None, "error", "Exit status 3.\nThe shell has exited."),
        ("echo bye; kill -9 $$", None, "error", "Exit status 137.\nThe shell has exited."),
        ("echo bye; timeout 600 sleep 600", 1000, "indeterminate", "ended after 1 s"),
    ]:
        job, marker = sleeper()
        await sh(session, f"KEPT=yes; {job} &")
        await until(lambda: running(marker))  # noqa: B023
        result = await use(session, "bash", command=command, timeout_ms=timeout)
        assert result.outcome == outcome and said in result.text and "bye" in result.text
        assert "without this one's directory, variables and jobs" in result.text
        await until(lambda: not running(marker))  # noqa: B023
        after = await sh(session, 'echo "[$KEPT]"; grep -l ^timeout /proc/*/comm; :')
        assert after.startswith(f"[{NEW}") and after.endswith("]\n[]\n")


async def test_localhost_has_an_address_without_a_network(app, isolated):
    require_in_sandbox("python3")
    session = await app.create_session(CODER, environment=isolated())
    look_up = "import socket; print(socket.gethostbyname('localhost'))"
    assert await sh(session, f'python3 -c "{look_up}"') == "127.0.0.1\n"


async def test_calls_of_one_reply_take_turns_at_the_shell(app, sandbox):
    session = await app.create_session(CODER)
    results = await use_all(session, *(("bash", {"command": f"echo {n}"}) for n in range(20)))
    assert [result.text for result in results] == [f"{n}\n" for n in range(20)]


async def test_threads_and_the_application_share_a_sandbox_but_no_shell(app, isolated):
    require_in_sandbox("python3", "curl")
    task = json.dumps([["bash", {"command": f'echo "[$MINE]"; {FETCH}'}]])
    member = Expert("member", model=ScriptedModel(obey), tools=LASTING_TOOLS)
    lead = ScriptedModel(
        call("bash", command=f"MINE=1; {SERVE}"),
        call("spawn_expert", expertId="member", task=task),
        *["Waiting."] * 2,
    )
    team = Team("team", Expert("lead", model=lead, tools=LASTING_TOOLS), [member])
    session = await app.create_session(team, environment=isolated())
    await session.workspace.write("page", "served")
    await (await session.prompt("Go")).result()
    results = [e.result for e in await session.list_events() if e.type == "call.finished"]
    assert [r.text for r in results if r.name == "bash"][1] == "[]\nserved"
    done = await session.workspace.run(f'echo "[$MINE]"; {FETCH}')
    assert (done.status, done.output, done.notes) == (0, "[]\nserved", ())


async def test_tmp_and_the_home_outlast_the_app_and_the_file_tools_see_them(database, isolated):
    async with App(database) as app:
        session = await app.create_session(CODER, environment=isolated())
        await sh(session, "echo t >/tmp/t; echo h >~/h; ln -s /workspace/w /mnt/user/link")
        await ok(session, "write", file_path="/mnt/user/link", content="w\n")
        await ok(session, "write", file_path="../tmp/new/n", content="n\n")
    async with App(database) as app:
        session = await app.resume_session(CODER, session.id)
        seen = await sh(session, "cat /tmp/t ~/h /mnt/session/w /tmp/new/n")
        assert seen.startswith(f"[{NEW}") and seen.endswith("]\nt\nh\nw\nn\n")
        assert await ok(session, "read", file_path="/home/sandbox/h") == "1\th"
        assert await ok(session, "glob", pattern="/tmp/**") == "/tmp/new/n\n/tmp/t"
        assert await ok(session, "grep", pattern="n", path="/tmp") == "/tmp/new/n:1:n"
        await sh(session, "ln -s /etc/passwd /tmp/out; ln -s ../../mounted.json /tmp/up")
        for path in "/tmp/out", "/tmp/up", "/tmp/../run/memory.json", "/", "/home", "/etc/x":
            assert "leads out" in await refused(session, "read", file_path=path)
            assert "leads out" in await refused(session, "write", file_path=path, content="")
        other = await app.create_session(CODER, environment=isolated())
        assert (
            await sh(other, "ls -A /tmp /mnt/user | wc -l; touch /usr/x /x 2>&1 | wc -l")
            == "3\n2\n"
        )


@pytest.mark.parametrize("lasting", [True, False])
async def test_a_mount_can_be_any_absolute_path(app, isolated, tmp_path, lasting):
    file = await app.files.add(b"cells", name="f.csv")
    commit(tmp_path / "repo", code="print()")
    mounts = ["/data/in/f.csv", "/f.csv", "/mnt/user/up, loaded/f.csv", "/tmp/f.csv"]
    inputs = [
        *(File(file.id, mount=m) for m in mounts),
        Repository(tmp_path / "repo", mount="/repo"),
    ]
    tools = [type(tool)(tool.name, persistent=lasting) for tool in LASTING_TOOLS]
    session = await app.create_session(worker(tools), environment=isolated(), inputs=inputs)
    for mount in mounts:
        assert await sh(session, f"cat '{mount}'") == "cells"
        assert await ok(session, "read", file_path=mount) == "1\tcells"
        await refused(session, "bash", command=f"echo x >'{mount}' || rm '{mount}'")
        assert "read-only" in await refused(session, "write", file_path=mount, content="")
    await refused(session, "bash", command="mv /data/in /data/moved")
    assert await sh(session, "echo more >/repo/new; cat /repo/code") == "print()"
    assert await ok(session, "read", file_path="/repo/new") == "1\tmore"
    await session.detach("/data/in/f.csv")
    await session.attach(File(file.id, mount="/opt/later/f.csv"))
    assert (await sh(session, "cat /data/in/f.csv /opt/later/f.csv 2>/dev/null; :")).count(
        "cells"
    ) == 1
    for mount in "/tmp", "/usr/local/f", "/ETC/f", "/mnt":
        with pytest.raises(InvalidInput, match="mount"):
            await session.attach(File(file.id, mount=mount))
    with pytest.raises(InvalidInput, match="only a sandbox"):
        await app.create_session(CODER, environment=Local(tmp_path), inputs=inputs[:1])


async def test_a_repositorys_skills_are_offered(app, sandbox, tmp_path):
    make_skill(tmp_path / "repo/.claude/skills", "review", **{"more.md": "More."})
    make_skill(tmp_path / "repo/.agents/skills", "deploy", "Ship it.")
    make_skill(tmp_path / "repo/.agents/skills", "broken").joinpath("SKILL.md").write_text("?")
    commit(tmp_path / "new", code="")
    (tmp_path / "new/.git").rename(tmp_path / "repo/.git")
    commit(tmp_path / "repo")
    session = await app.create_session(CODER, inputs=[Repository(tmp_path / "repo")])
    told = await briefing(session)
    assert "- review: How to review\n- deploy: How to deploy" in told and "broken" not in told
    assert "Ship it." in await ok(session, "read_skill", name="deploy")
    assert "More." in await ok(session, "read_skill", name="review", path="more.md")
    as_released = await app.create_session(worker(), inputs=[Repository(tmp_path / "repo")])
    assert "review" not in await briefing(as_released)


def test_the_application_sets_work_up_and_checks_it(database, sandbox):
    with sync.App(database) as app:
        session = app.create_session(CODER)
        workspace = session.workspace
        workspace.write("/tmp/in.bin", b"\xff\0")
        assert (
            workspace.run("cd /tmp; cp in.bin /workspace/out.bin; echo $((6 * 7))").output == "42\n"
        )
        assert workspace.read("out.bin") == b"\xff\0"
        assert (workspace.run("pwd; false").output, workspace.run("false").status) == ("/tmp\n", 1)
        slow = workspace.run("sleep 600", timeout=0.05)
        assert slow.status is None and "ended after 0.05 s" in slow.notes[0]
        with pytest.raises(NotFound, match="no file 'none'"):
            workspace.read("none")
        for mistake in (
            lambda: workspace.read("/etc/passwd"),
            lambda: workspace.read("outputs"),
            lambda: workspace.write("outputs", "a folder"),
            lambda: workspace.run(["ls"]),
            lambda: workspace.run("ls", timeout=0),
        ):
            with pytest.raises(InvalidInput):
                mistake()
        session.close()
        assert workspace.read("out.bin") == b"\xff\0"
        with pytest.raises(SessionClosed, match="is closed"):
            workspace.run("true")
