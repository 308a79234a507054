"""A `.mcp.json`, as other clients write it."""

import json
import sys
from pathlib import Path

import pytest

from retinue import DefinitionError, LimitExceeded, MCPServer
from retinue.testing import call
from tests.mcp.conftest import SERVER

CLAUDE = """{
  "mcpServers": {
    "files": {"command": "npx", "args": ["-y", "${ROOT:-café}"], "env": {"KEY": "${MY_KEY}"}},
    "web": {"type": "http", "url": "https://a.test/mcp", "headers": {"Key": "Bearer ${MY_KEY}"}},
    "old": {"command": "old", "env": {"KEY": "${NOT_SET}"}, "disabled": true}
  }
}
"""
VS_CODE = """{
  // Comments, and "trailing" commas
  "inputs": [{"type": "promptString", "id": "my-key", "password": true}],
  "servers": { /* the two */
    "files": {"type": "stdio", "command": "npx", "args": ["-y", "café",], "envFile": ".env"},
    "web": {"url": "https://a.test/mcp", "headers": {"Key": "Bearer ${input:my-key}"},},
  },
}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"MY_KEY": "k${x}", "INPUT_MY_KEY": "k${x}", "EMPTY": ""}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("ROOT", raising=False)


def read(saved, *names, path=".mcp.json", **options):
    saved = json.dumps({"mcpServers": {"t": saved}}) if isinstance(saved, dict) else saved
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(saved.encode() if isinstance(saved, str) else saved)
    return MCPServer.from_file(path, *names, **options)


@pytest.mark.parametrize(
    ("path", "saved"),
    [
        (".mcp.json", CLAUDE),
        (".mcp.json", CLAUDE.replace("\n", "\r\n").encode("utf-8-sig")),
        (".mcp.json", CLAUDE.replace("mcpServers", "McpServers").replace("args", "Args")),
        (".mcp.json", json.dumps(json.loads(CLAUDE)["mcpServers"])),
        (".cursor/mcp.json", CLAUDE.replace("${MY", "${env:MY")),
        ("windsurf.json", CLAUDE.replace('"url"', '"serverUrl"')),
        (".vscode/mcp.json", VS_CODE),
        (".vscode/settings.json", f'{{"editor.tabSize": 2, "mcp": {VS_CODE}}}'),
    ],
    ids=["claude", "windows", "case", "plugin", "cursor", "windsurf", "vscode", "settings"],
)
def test_each_clients_file_gives_the_same_servers(path, saved, tmp_path, monkeypatch):
    for name in "MY_KEY", "INPUT_MY_KEY":
        monkeypatch.setenv(name, "k")
    Path(".env").write_text("KEY=k\n", encoding="utf-8-sig")
    assert read(saved, path=path) == [
        MCPServer("files", command="npx", args=["-y", "café"], env={"KEY": "k"}, cwd=tmp_path),
        MCPServer("web", url="https://a.test/mcp", headers={"Key": "Bearer k"}),
    ]


def test_placeholders(tmp_path):
    words = {
        "${MY_KEY}": "k${x}",
        "${EMPTY}${EMPTY:-d}${ROOT:-}": "d",
        "${ROOT:-${workspaceFolder}}${/}a": f"{tmp_path}/a",
        "${userHome}": str(Path.home()),
        "$${MY_KEY} $MY_KEY ${#a} // ,]": "${MY_KEY} $MY_KEY ${#a} // ,]",
        "Authorization:${OWN}": "Authorization:${OWN}",
        8080: "8080",
    }
    [server] = read({"command": "a", "args": [*words], "env": {"OWN": True, "GONE": None}})
    assert (server.args, server.env) == (tuple(words.values()), {"OWN": "true"})


def test_a_command_is_split_unless_it_is_a_path():
    Path("my server").touch()
    commands = {"my server": 1, "C:\\bin\\a.exe": 1, "npx -y a": 3}
    assert {text: len(read({"command": text})[0].command) for text in commands} == commands


def test_servers_and_tools_are_chosen_and_ignored_keys_are_warned_of(caplog):
    [web] = read(CLAUDE.replace('MY_KEY}"}},', 'NOT_SET}"}},', 1), "web", approval=True)
    assert (web.name, web.approval) == ("web", True)
    [server] = read({"command": "a", "disabledTools": ["rm"], "autoApprove": [], "arg": []})
    assert server.without == ["rm"] and caplog.messages[0].endswith("ignores: ['arg']")
    with pytest.raises(DefinitionError, match="Did you mean `files`"):
        read(CLAUDE, "file")


@pytest.mark.parametrize(
    ("saved", "why"),
    [
        ('{\n/* a\nb */ "servers": {"t" "hunter2"}}', r"json:3:22: Not valid JSON"),
        ('{"servers": {"t": {}, "t": {}}}', "`t` twice"),
        ('{"servers": []}', "has no `mcpServers`"),
        ('{"servers": {"t": "hunter2"}}', "at `t`: Expected an object"),
        (CLAUDE.encode("utf-16"), "not in UTF-8"),
        ("[" * 100_000, "nests too deeply"),
        ('"' + '\\"' * 100_000, "Not valid JSON"),
        ({"url": "https://a.test", "headers": ["Key: hunter2"]}, "at `t.headers`"),
        ({"url": "https://a.test", "headers": {"Key": "hunter2\nb"}}, "one line"),
        ({"url": "wss://a.test", "type": "ws"}, "stdio, http or sse"),
        ({"command": "a", "env": {"A": "hunter2${NOT_SET}"}}, "at `t`: .* NOT_SET is not set"),
        ({"command": "a", "args": ["${input:db.url}"]}, "INPUT_DB_URL is not set"),
        ({"command": "${config:python.path}"}, "Only an editor knows"),
        ({"command": "a", "envFile": "gone"}, "Cannot read its `envFile`"),
        ({}, "either a command or a url"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named_and_no_value_is_quoted(saved, why):
    with pytest.raises(DefinitionError, match=why) as raised:
        read(saved)
    assert "hunter2" not in str(raised.value)


def test_a_file_past_the_limit_is_refused():
    with pytest.raises(LimitExceeded, match="team_file_bytes"):
        read(" " * 2**21)


@pytest.mark.sqlite
async def test_a_server_from_a_file_runs(app, attach):
    env = {"API_KEY": "${MY_KEY}-long"}
    servers = read({"command": sys.executable, "args": [SERVER[1], "stdio"], "env": env})
    caller = await attach(app, *servers)
    [result] = await caller.make(call("mcp__t__variable", name="API_KEY"))
    assert result.text == "[secret] has 10"
    assert "Ask for the pid first." in caller.instructions
