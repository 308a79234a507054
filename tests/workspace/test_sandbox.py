import os
import socket
import uuid
from pathlib import Path

import pytest

from retinue import App, File, Limits, Local, Sandbox, Skill, TurnFailed, workspace_tools
from retinue.workspace.processes import run
from retinue.workspace.sandbox import sandboxed
from tests.workspace.bench import (
    data_folder,
    make_skill,
    ok,
    refused,
    root_of,
    running,
    start,
    until,
    use,
    worker,
)

pytestmark = [pytest.mark.sqlite, pytest.mark.usefixtures("sandbox")]

SHELL = worker(workspace_tools("bash", "read", approval={"bash": False}))


@pytest.fixture(params=["sandbox", "local"])
def environment(request, tmp_path):
    return Sandbox() if request.param == "sandbox" else Local(tmp_path / "work")


async def test_it_cannot_see_other_sessions_the_database_or_the_hosts_files(
    app, database, tmp_path
):
    other, session = await app.create_session(SHELL), await app.create_session(SHELL)
    await ok(other, "bash", command="echo theirs > theirs.txt")
    (tmp_path / "host.txt").write_text("host")
    paths = [root_of(app, other) / "theirs.txt", database, data_folder(app), tmp_path / "host.txt"]
    assert all(map(os.path.exists, paths))
    command = f"for p in {' '.join(map(str, paths))} /home /root; do test -e $p && echo $p; done; :"
    assert await ok(session, "bash", command=command) == "(no output)"
    assert await ok(session, "bash", command="ls -A /workspace") == ".skills\noutputs\n"


async def test_it_has_none_of_the_hosts_variables_processes_or_rights(app, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "swordfish")
    session = await app.create_session(SHELL)
    seen = await ok(session, "bash", command="env; cat /proc/[0-9]*/{environ,cmdline}; :")
    assert "PATH=" in seen
    assert "swordfish" not in seen
    assert "pytest" not in await ok(session, "bash", command="cat /proc/[0-9]*/comm; :")
    assert "CapEff:\t0000000000000000" in await ok(session, "bash", command="cat /proc/self/status")


@pytest.mark.parametrize("network", [False, True])
async def test_a_loopback_server_is_reached_only_if_the_environment_allows_it(app, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        session = await app.create_session(SHELL, environment=Sandbox(network=network))
        command = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert (await use(session, "bash", command=command)).is_error is not network


async def test_only_the_workspace_is_writable_and_tmp_does_not_last(app):
    session = await app.create_session(SHELL)
    command = "for p in / /usr/bin /etc /mnt /workspace /tmp; do test -w $p && echo $p; done"
    assert await ok(session, "bash", command=command) == "/workspace\n/tmp\n"
    await ok(session, "bash", command="touch /tmp/gone kept")
    assert await ok(session, "bash", command="ls /tmp/gone kept 2>/dev/null; :") == "kept\n"


async def test_a_folder_among_the_systems_can_be_hidden():
    async def listing(hidden):
        argv = ["ls", "/usr/share"]
        launch = sandboxed(argv, [], network=False, hidden=hidden)
        return (await run(launch, timeout=30, output_bytes=10_000)).output

    assert await listing(None) != ""
    assert await listing(Path("/usr/share")) == ""


async def test_files_and_skills_are_read_only_and_cannot_be_moved(app, tmp_path):
    file = await app.files.add(b"pinned", name="a.txt")
    folder = make_skill(tmp_path, **{"scripts/go.sh": "#!/bin/sh\necho ran"})
    (folder / "scripts/go.sh").chmod(0o755)
    expert = worker(SHELL.tools, skills=[Skill((await app.skills.add(folder)).id)])
    inputs = [File(file.id, mount="/mnt/session/uploads/deep/a.txt")]
    session = await app.create_session(expert, inputs=inputs)
    for command in (
        "chmod +w uploads/deep/a.txt",
        "echo x > uploads/deep/a.txt",
        "rm uploads/deep/a.txt",
        "mv uploads moved",
        "mv uploads/deep uploads/moved",
        "touch .skills/review/new",
        "mv .skills moved",
    ):
        await refused(session, "bash", command=command)
    command = "cat /mnt/session/uploads/deep/a.txt; .skills/review/scripts/go.sh; touch uploads/b"
    assert await ok(session, "bash", command=command) == "pinnedran\n"
    # A descriptor of a folder on the host would be a way out.
    held = await ok(
        session, "bash", command="find -L /proc/[0-9]*/fd/* -maxdepth 0 -type d 2>&-; :"
    )
    assert held == "(no output)"


async def test_a_command_gives_both_streams_and_its_status(app, environment):
    session = await app.create_session(SHELL, environment=environment)
    text = await refused(session, "bash", command=r"echo out; printf 'err\xff' >&2; cat; exit 3")
    assert text == "Exit status 3.\nout\nerr\ufffd"
    assert "too long" in await refused(session, "bash", command=": " + "x" * 3_000_000)
    assert "NUL" in await refused(session, "bash", command="a\0b")


@pytest.mark.parametrize("ending", ["interrupt", "timeout", "exit"])
async def test_background_processes_end_with_their_command(app, environment, ending):
    marker = f"600.{uuid.uuid4().int % 10**12}"
    session = await app.create_session(SHELL, environment=environment)
    command = f"(trap '' TERM HUP; sleep {marker}) & sleep {marker} & echo begun;"
    if ending == "interrupt":
        turn = await start(session, ("bash", {"command": f"{command} wait"}))
        await until(lambda: len(running(marker)) == 2)
        await turn.interrupt()
    elif ending == "timeout":
        result = await use(session, "bash", command=f"{command} wait", timeout_ms=300)
        assert result.outcome == "indeterminate"
        assert result.text.startswith("The command was ended after 0.3 s.")
    else:
        assert await ok(session, "bash", command=command) == "begun\n"
    await until(lambda: not running(marker))


async def test_a_flood_of_output_keeps_its_start_and_its_end(database):
    async with App(database, limits=Limits(workspace_text_bytes=1000)) as app:
        text = await ok(await app.create_session(SHELL), "bash", command="seq 200000")
    assert text.startswith("1\n2\n")
    assert text.endswith("199999\n200000\n")
    assert "bytes were left out" in text
    assert len(text) < 1100


async def test_the_workspace_outlasts_a_restart(database):
    async with App(database) as app:
        session = await app.create_session(SHELL)
        await ok(session, "bash", command="echo kept > a.txt")
    async with App(database) as app:
        session = await app.resume_session(SHELL, session.id)
        assert await ok(session, "read", file_path="a.txt") == "1\tkept"


@pytest.mark.parametrize("program", [None, "#!/bin/sh\necho 'No permissions' >&2; exit 1"])
async def test_where_it_cannot_start_the_run_fails_and_names_both_ways_out(
    app, tmp_path, monkeypatch, program
):
    if program:
        (tmp_path / "bwrap").write_text(program)
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TurnFailed, match=r"Either.*namespaces.*Local\(path\)") as failure:
        await use(await app.create_session(SHELL), "bash", command="true")
    assert failure.value.code == "sandbox_unavailable"
    assert ("No permissions" if program else "not installed") in str(failure.value)
    await ok(await app.create_session(worker()), "write", file_path="a", content="No shell needed")


async def test_locally_bash_needs_approval_and_retinues_variables_are_withheld(
    app, tmp_path, monkeypatch
):
    monkeypatch.setenv("RETINUE_API_KEY", "swordfish")
    expert = worker(workspace_tools("bash", "write"))
    session = await app.create_session(expert, environment=Local(tmp_path / "work"))
    await ok(session, "write", file_path="free.txt", content="")
    turn = await start(session, ("bash", {"command": "env > env.txt"}))
    assert await turn.settled() == "awaiting"
    assert not (tmp_path / "work/env.txt").exists()
    await session.approve((await session.list_tickets())[0].id)
    await turn.result()
    assert "swordfish" not in (tmp_path / "work/env.txt").read_text()
