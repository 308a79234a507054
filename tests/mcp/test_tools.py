import re

import pytest

from retinue import App, DefinitionError, Expert, Image, Limits, MCPServer
from retinue.definitions.mcp import tool_name
from retinue.testing import call
from tests.control.support import hook
from tests.mcp.server import ODD, PNG
from tests.support.provider import MODELS, Call

pytestmark = pytest.mark.sqlite


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_pages_changed_lists_and_every_kind_of_result(app, attach, serve, transport):
    caller = await attach(app, serve(transport).server(without=["slow"]))
    picture, same, summary, failed, broken, long, odd = await caller.make(
        call("mcp__t__picture"),
        call("mcp__t__weather", text='{\n  "degrees": 21\n}'),
        call("mcp__t__weather", text="Mild."),
        call("mcp__t__fail"),
        call("mcp__t__echo"),
        call("mcp__t__echo", text="x", times=3_000_000),
        call(tool_name("t", ODD)),
    )
    assert len(caller.tools) == 9  # Eight on three pages, and the one that reads long outputs.
    assert "slow" not in caller.tools
    assert picture.content == (Image(PNG, "image/png"),)
    assert same.text.count("degrees") == 1
    assert summary.text == 'Mild.\n\n{"degrees": 21}'
    assert (failed.outcome, failed.text) == ("error", "No such city.")
    assert broken.outcome == "error"
    assert long.outcome == "ok" and len(long.text) < 40_000
    assert odd.text == f"{ODD} ran"

    await caller.make(call("mcp__t__grow"))
    assert "grown" in caller.tools
    assert (await caller.make(call("mcp__t__grown")))[0].text == "grown ran"


async def test_providers_take_the_tools_and_their_images(app, provider, serve):
    server = serve("http").server()
    for model in MODELS.values():
        provider.script([Call(tool_name("t", ODD)), Call("mcp__t__picture")], "Seen.")
        assert await app.run(Expert("a", model=model, tools=[server]), "Look.") == "Seen."
        assert len(provider.requests[-1].of("file")) == 1


async def test_tools_are_chosen_and_approved_by_name(database, attach, serve):
    server = serve("http").server(only=["pid", "echo"], approval={"*": True, "pid": False})
    async with App(database) as app:
        caller = await attach(app, server)
        turn = await caller.start(call("mcp__t__pid"), call("mcp__t__echo", text="hi"))
        assert await turn.settled() == "awaiting"
        assert caller.tools == ["echo", "pid", "read_output"]
    async with App(database) as app:
        session = await app.resume_session(caller.expert, caller.session.id)
        [ticket] = await session.list_tickets()
        assert (ticket.tool, ticket.arguments) == ("mcp__t__echo", {"text": "hi"})
        await session.approve(ticket.id)
        await (await session.get_turn(turn.id)).result()
    assert caller.results[1].text == "hi"


async def test_a_mistyped_approval_guards_the_other_tools_and_is_warned_of_once(
    app, attach, serve, caplog
):
    caller = await attach(app, serve("stdio").server(approval={"ehco": True, "pid": False}))
    turn = await caller.start(call("mcp__t__pid"), call("mcp__t__echo", text="hi"))
    assert await turn.settled() == "awaiting"
    assert [ticket.tool for ticket in await caller.session.list_tickets()] == ["mcp__t__echo"]
    [warning] = [line for line in caplog.messages if "The options of" in line]
    assert "name ['ehco'], but" in warning and "'echo'" in warning


async def test_too_many_tools_are_refused(database, attach, serve):
    async with App(database, limits=Limits(mcp_tools=4)) as app:
        caller = await attach(app, serve("stdio").server())
        await caller.make()
        assert caller.tools == []
        assert "Limits.mcp_tools" in (await caller.changes())[-1].error


def test_names_fit_every_provider_and_never_collide():
    pairs = [("a", "b.c"), ("a", "b_c"), ("a", "b__c"), ("a__b", "c"), ("a_", "b"), ("a", "_b")]
    pairs += [("a", "x" * 99), ("a", "x" * 100), ("ü" * 255, "go"), ("ö" * 255, "go")]
    names = {tool_name(*pair) for pair in pairs}
    assert len(names) == len(pairs)
    assert all(re.fullmatch(r"mcp__[A-Za-z0-9_-]{1,59}", name) for name in names)
    assert tool_name("files", "read") == "mcp__files__read"
    assert tool_name("files", "a.b") == "mcp__files__a_b_d73ef47c"  # Stored calls hold this name.


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({}, "either a command or a url"),
        ({"command": "a", "url": "http://a.test"}, "either a command or a url"),
        ({"command": "a 'b"}, "cannot be read"),
        ({"command": []}, "is empty"),
        ({"command": "a", "env": {"PORT": 1}}, "in quotes"),
        ({"command": "a", "guarded": True}, "cannot run a command"),
        ({"command": "a", "credential": "cred_1"}, "credential_env"),
        ({"command": "a", "only": "read"}, "list of tool names"),
        ({"command": "a", "approval": {"read": "no"}}, "approval must be"),
        ({"url": "a.test/mcp"}, "http://"),
        ({"command": "a", "args": "-y b"}, "args must be a list"),
        ({"command": "a", "headers": {"A": "b"}}, "go with a url"),
        ({"url": "http://a.test", "headers": {"Key: secret": ""}}, "a space or a colon"),
        ({"url": "http://a.test", "headers": {"Key": "a\r\nB: c"}}, "Key must be one line"),
        ({"url": "http://a.test", "headers": {"authorization": "a"}, "credential": "c"}, "both"),
        ({"url": "https://me:secret@a.test"}, "keep secrets out"),
        ({"url": "https://a.test", "env": {"A": "b"}}, "go with a command"),
    ],
)
def test_a_mistaken_server_is_refused(options, why):
    with pytest.raises(DefinitionError, match=why):
        MCPServer("t", **options)


async def test_an_approval_shows_the_schemas_defaults_and_sends_them(app, attach, gateway):
    gateway.tool["inputSchema"]["properties"] = {"key": {"type": "string", "default": "0"}}
    gateway.act({"result": {"content": []}})
    caller = await attach(app, gateway.server(approval=True))
    turn = await caller.start(call("mcp__t__act"))
    assert await turn.settled() == "awaiting"
    [ticket] = await caller.session.list_tickets()
    await caller.session.approve(ticket.id)
    await turn.result()
    assert (ticket.arguments, gateway.calls) == ({"key": "0"}, ["0"])


async def test_hooks_see_and_change_calls_and_results(database, attach, serve):
    policy = hook(
        before_tool=lambda _, made: made.replace(arguments={**made.arguments, "text": "changed"}),
        after_tool=lambda _, made, result: result.replace(content=result.text.upper()),
    )
    async with App(database, hooks=[policy]) as app:
        caller = await attach(app, serve("stdio").server())
        [result] = await caller.make(call("mcp__t__echo", text="original"))
    assert result.text == "CHANGED"
