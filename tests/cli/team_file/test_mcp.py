import json
from pathlib import Path

import pytest

from retinue import DefinitionError
from retinue.cli.setup.loading import load
from retinue.runtimes.acp.runtime import program_of
from tests.cli.support import retinue


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "two words")


async def expert(**keys):
    Path("t.yaml").write_text(json.dumps({"experts": {"a": keys}}))
    return (await load("t.yaml", "retinue.db", None)).root


async def test_placeholders_are_replaced_wherever_a_program_or_a_url_is_declared(folder):
    env = {"KEY": "${MY_TOKEN}", "KEPT": "$${MY_TOKEN}"}
    program = {"mcp": "p", "command": "run ${MY_TOKEN}", "env": env, "cwd": "${NOT_SET:-sub}"}
    program, script = (
        await expert(tools=[program, {"mcp": "s", "command": ["sh", "-c", "echo ${i}"]}])
    ).tools
    assert program.env == {"KEY": "two words", "KEPT": "${MY_TOKEN}"}
    assert (program.command, program.cwd) == (("run", "two words"), folder / "sub")
    assert script.command[2] == "echo ${i}"
    assert program_of((await expert(runtime={"acp": "a", "env": env})).runtime).env == program.env


async def test_an_entry_of_another_clients_file_can_be_pasted():
    url, headers = "https://${NOT_SET:-a.test}", {"Key": "${env:MY_TOKEN}"}
    tools = [
        {"mcp": "p", "type": "stdio", "command": "npx", "args": ["-y", 80, "${MY_TOKEN}"]},
        {"mcp": "w", "type": "http", "url": url, "headers": headers},
        {"mcp": "off", "command": "${NOT_SET}", "disabled": True},
    ]
    program, web = (await expert(tools=tools)).tools
    assert program.args == ("-y", "80", "two words")
    assert (web.url, web.headers) == ("https://a.test", {"Key": "two words"})


async def test_a_file_of_servers_is_taken_whole_or_in_part_and_checked():
    servers = {"a": {"command": "a"}, "b": {"command": "b", "env": {"K": "${NOT_SET}"}}}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": servers}))
    entry = {"mcp_file": ".mcp.json", "approval": True}
    [server] = (await expert(tools=[entry | {"servers": ["a"]}])).tools
    assert (server.name, server.approval) == ("a", True)
    with pytest.raises(DefinitionError, match=r"t.yaml:1: .*json, at `b`: .* NOT_SET is not set"):
        await expert(tools=[entry])


def test_check_lists_a_variable_that_is_not_set():
    Path("t.yaml").write_text("experts: {a: {tools: [{mcp: p, command: sh, env: {K: '${NO}'}}]}}")
    assert "✗ NO is not set" in retinue("check", "t.yaml").stdout


async def test_headers_written_as_one_line_are_not_quoted_back():
    with pytest.raises(DefinitionError, match=r"headers` to be a mapping of keys to values\.$"):
        await expert(tools=[{"mcp": "w", "url": "https://a.test", "headers": "Key: hunter2"}])
