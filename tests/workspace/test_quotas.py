"""Each runaway has a cap of its own, well above its quota, in case the quota fails."""

import asyncio

import pytest

from retinue import Sandbox, workspace_tools
from retinue.workspace.quotas import default_quotas
from tests.support.programs import require_in_sandbox
from tests.workspace.bench import LASTING_TOOLS, root_of, running, sh, sleeper, until, use, worker

pytestmark = pytest.mark.sqlite

CODER = worker(LASTING_TOOLS)
QUOTAS = {"memory": "96M", "processes": 64, "disk": "16M"}
EAT = "python3 -c 'import time; a = [b\"x\" * 2**20 for _ in range(512)]; time.sleep(600)'"

RUNAWAYS = [
    (EAT, "96 MiB of memory"),
    ("head -c 30M /dev/zero | tee /dev/shm/{a,b,c,d} >/dev/null; sleep 600", "96 MiB of memory"),
    ("f() { (($1 < 9)) && { f $(($1 + 1)) & f $(($1 + 1)) & }; sleep 600; }; f 1", "64 processes"),
    (
        "python3 -c 'import tempfile, time; f = tempfile.TemporaryFile(); "
        "f.write(bytes(30 * 2**20)); time.sleep(600)'",
        "16 MiB of disk",
    ),
    ("for n in {1..64}; do head -c 4M /dev/zero >/tmp/$n; done; sleep 600", "16 MiB of disk"),
]


async def test_a_runaway_ends_with_a_message_and_its_neighbour_goes_on(app, isolated):
    require_in_sandbox("python3")
    session = await app.create_session(CODER, environment=isolated(**QUOTAS))
    neighbour = await app.create_session(CODER, environment=isolated(**QUOTAS))
    job, marker = sleeper()
    await sh(neighbour, f"KEPT=yes; {job} &")
    for command, quota in RUNAWAYS:
        ended, beside = await asyncio.gather(
            use(session, "bash", command=f"echo began; {command}", timeout_ms=60_000),
            sh(neighbour, "echo $KEPT"),
        )
        assert f"for using more than {quota}" in ended.text and "began" in ended.text, command
        assert ended.outcome == "indeterminate" and beside == "yes\n"
    assert running(marker)
    await use(session, "bash", command="rm /tmp/*")
    assert (await sh(session, "head -c 8M /dev/zero >fits; echo $?")).endswith("0\n")


async def test_a_job_that_runs_away_between_calls_is_told_of_by_the_next(app, sandbox):
    require_in_sandbox("python3")
    session, (job, marker) = (
        await app.create_session(CODER, environment=Sandbox(**QUOTAS)),
        sleeper(),
    )
    await sh(session, f"mkfifo go; {job} & (read <go; {EAT}) &")
    await until(lambda: running(marker))
    (root_of(app, session) / "go").write_text("\n")
    await until(lambda: not running(marker))
    assert "Background jobs were ended, for using more than 96 MiB" in await sh(session, "true")
    assert await sh(session, "true") == "(no output)"


async def test_quotas_hold_without_a_lasting_shell_too(app, isolated):
    session = await app.create_session(
        worker(workspace_tools("bash")), environment=isolated(disk="4M")
    )
    assert await sh(session, "cd /tmp; A=1; touch gone") == "(no output)"
    assert await sh(session, "echo $PWD $A; ls /tmp") == "/workspace\n"
    ended = await use(session, "bash", command="head -c 256M /dev/zero >large")
    assert "more than 4 MiB of disk" in ended.text and "new shell" not in ended.text
    assert len(await session.workspace.read("large")) <= 10 * 2**20


async def test_a_lasting_shell_has_quotas_unasked(app, sandbox, monkeypatch, tmp_path):
    shares = default_quotas(tmp_path)
    assert shares["memory"] >= 2**28 and shares["processes"] >= 256 and shares["disk"] >= 2**30
    monkeypatch.setattr("retinue.workspace.quotas.MOST_PROCESSES", 4 * 16)
    ended = await use(await app.create_session(CODER), "bash", command=RUNAWAYS[2][0])
    assert "more than 16 processes" in ended.text


async def test_the_default_of_disk_does_not_end_a_session_that_has_more_free_than_used(
    app, sandbox, monkeypatch
):
    """The share is of what was free as the sandbox began, less than when the files were made."""
    monkeypatch.setattr("retinue.workspace.provisioning.default_quotas", lambda _: {"disk": 2**21})
    session = await app.create_session(CODER)
    await session.workspace.write("built", bytes(2**22))
    assert await sh(session, "head -c 4M /dev/zero >more; sync more") == "(no output)"


@pytest.mark.parametrize("quota", ["memory", "disk"])
async def test_a_tmp_that_does_not_last_is_counted_too(app, sandbox, quota):
    afresh = worker(workspace_tools("bash"))
    session = await app.create_session(afresh, environment=Sandbox(**{quota: "32M"}))
    command = "for n in {1..16}; do head -c 8M /dev/zero >/tmp/$n; done; sleep 600"
    ended = await use(session, "bash", command=command, timeout_ms=20_000)
    assert f"more than 32 MiB of {quota}" in ended.text
