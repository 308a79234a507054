import asyncio
import socket
import sys

import psutil
import pytest

from retinue import App, Limits, MCPServer
from retinue.testing import call

PID, SLOW = call("mcp__t__pid"), call("mcp__t__slow")
LEGACY = {"LEGACY": "1"}

pytestmark = pytest.mark.sqlite


async def halfway(turn):
    async for item in turn.subscribe_output():
        if item.channel == "progress":
            assert item.delta == "halfway"
            return
    pytest.fail("The call reported no progress.")


@pytest.mark.parametrize(
    ("transport", "env"), [("stdio", {}), ("http", {}), ("http", LEGACY)], ids=str
)
async def test_a_server_is_killed_between_calls_and_during_one(
    app, attach, serve, tmp_path, transport, env
):
    served = serve(transport, **env)
    caller = await attach(app, served.server())
    [first] = await caller.make(PID)
    assert await caller.states() == ["requested", "connecting", "active"]

    served.restart(first.text)
    [second] = await caller.make(PID)
    assert second.outcome == "ok" and second.text != first.text

    turn = await caller.start(SLOW)
    await halfway(turn)
    served.restart(second.text)
    await turn.result()
    [lost] = caller.results
    assert lost.outcome == "indeterminate" and "may or may not" in lost.text

    [third] = await caller.make(PID)
    assert third.outcome == "ok" and third.text != second.text
    assert (tmp_path / "calls").read_text().split() == [second.text]


@pytest.mark.parametrize(("transport", "env"), [("stdio", {}), ("http", LEGACY)], ids=str)
async def test_a_server_that_restarts_during_an_approval_gets_the_call(
    app, attach, serve, transport, env
):
    served = serve(transport, **env)
    caller = await attach(app, served.server(approval={"echo": True}))
    [pid] = await caller.make(PID)
    turn = await caller.start(call("mcp__t__echo", text="hi"))
    assert await turn.settled() == "awaiting"
    served.restart(pid.text)
    await caller.session.approve((await caller.session.list_tickets())[0].id)
    await turn.result()
    assert [result.text for result in caller.results] == ["hi"]
    assert (await caller.states())[2:] == ["active", "connecting", "active"]


async def test_an_idempotent_call_is_sent_again(app, attach, serve, tmp_path):
    served = serve("stdio")
    caller = await attach(app, served.server(idempotent=["slow"]))
    turn = await caller.start(SLOW)
    await halfway(turn)
    served.restart((tmp_path / "calls").read_text())
    await turn.result()
    assert [result.text for result in caller.results] == ["slow ran"]


async def test_a_connection_outlives_runs_and_interrupts_but_not_the_app(database, attach, serve):
    async with App(database) as app:
        caller = await attach(app, serve("stdio").server())
        [first] = await caller.make(PID)
        turn = await caller.start(SLOW)
        await halfway(turn)
        await turn.interrupt()
        [second] = await caller.make(PID)
        assert second.text == first.text
    assert not psutil.pid_exists(int(first.text))
    async with App(database) as app:
        caller.session = await app.get_session(caller.session.id)
        assert (await caller.states())[2:] == ["active", "draining", "removed"]
    assert not [task for task in asyncio.all_tasks() if "mcp" in task.get_name()]


async def test_sessions_share_no_server_and_an_idle_one_keeps_none(database, attach, serve):
    async with App(database, limits=Limits(mcp_idle=0.01)) as app:
        caller = await attach(app, serve("stdio").server())
        busy = caller.session
        turn = await caller.start(SLOW)
        await halfway(turn)

        caller.session = await app.create_session(caller.expert)
        [pid] = await caller.make(PID)
        async for event in caller.session.subscribe_events():
            if getattr(event, "state", None) == "removed":
                break
        assert (await caller.states())[2:] == ["active", "draining", "removed"]
        assert not psutil.pid_exists(int(pid.text))

        caller.session = busy
        assert (await caller.states())[-1] == "active"
        await turn.interrupt()


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("no-such-program", "no-such-program"),
        ("sh -c 'echo Set API_KEY first. >&2'", "Set API_KEY first."),
    ],
)
async def test_a_server_that_is_down_costs_only_its_tools(app, attach, command, why):
    def add(a: int, b: int) -> int:
        return a + b

    caller = await attach(app, MCPServer("t", command=command), add)
    added, missing = await caller.make(call("add", a=1, b=2), PID)
    assert (caller.tools, added.text, missing.outcome) == (["add", "read_output"], "3", "error")
    failed = (await caller.changes())[2]
    assert failed.state == "failed" and why in failed.error


async def test_a_silent_server_is_given_up_and_ended(database, attach):
    before = psutil.Process().children()
    async with App(database, limits=Limits(mcp_answer=0.2)) as app:
        mute = [sys.executable, "-c", "import sys; sys.stdin.read()"]
        caller = await attach(app, MCPServer("t", command=mute))
        await caller.make()
        assert "Limits.mcp_answer" in (await caller.changes())[-1].error
        assert psutil.Process().children() == before


async def test_a_guarded_url_may_not_lead_to_a_private_address(app, attach):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        caller = await attach(app, MCPServer("t", url=url, guarded=True))
        await caller.make()
        assert "private, loopback or link-local" in (await caller.changes())[-1].error
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
