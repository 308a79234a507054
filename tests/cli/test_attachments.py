import json
import sys
from pathlib import Path

import pytest

from retinue import Budget, InvalidInput
from retinue.cli.setup.attachments import split_ref
from retinue.cli.setup.budgets import read_budget
from tests.cli.support import retinue
from tests.support.programs import require
from tests.support.provider import Call
from tests.workspace.servers import commit

READER = "experts: {a: {tools: [read, write]}}\n"


def team(text):
    Path("t.yaml").write_text(text)
    return "t.yaml"


def reading(request):
    return request.results[0] if request.results else Call("read", {"file_path": request.prompt})


def test_attaching_again_replaces_a_file_only_if_it_changed(model, folder):
    model.script(reading)
    command = "run", team(READER), "spec.txt", "--attach", "spec.txt", "--session", "s"
    for text in "first", "first", "second":
        (folder / "spec.txt").write_text(text)
        assert text in retinue(*command).stdout
    assert retinue("sessions", "tail", "s", "--no-follow").stdout.count("manifest") == 2


def test_with_no_tool_to_read_it_an_attachment_goes_with_the_first_prompt(model, folder):
    (folder / "main.ts").write_text("let answer = 42")
    model.script(lambda request: "Seen.")
    retinue("run", "solo.yaml", "Look", "--attach", "main.ts")
    retinue("chat", "--attach", "main.ts", input="Look\nAgain\n")
    for request in model.requests[0], model.requests[-1]:
        assert json.dumps(request.body).count("let answer = 42") == 1


def test_a_repository_is_checked_out_at_its_ref_once(model, folder):
    old = commit(folder / "lib", notes="old")
    commit(folder / "lib", notes="new")
    model.script(reading)
    command = "run", team(READER), "lib/notes", "--repo"
    assert "new" in retinue(*command, "lib").stdout
    for _ in range(2):
        assert "old" in retinue(*command, f"lib@{old}", "--session", "s").stdout
    assert "No expert could read" in retinue("run", "solo.yaml", "Hi", "--repo", "lib").stderr
    assert "no repository at nope" in retinue(*command, "nope").stderr


@pytest.mark.parametrize(
    "url",
    ["git@host.invalid:org/lib.git", "ssh://git@host.invalid/lib", "https://host.invalid/o/lib"],
)
def test_a_users_name_is_not_taken_for_a_ref(url):
    assert split_ref(url) == (url, None)
    assert split_ref(f"{url}@feature/x") == (url, "feature/x")


def test_a_files_paths_are_relative_to_its_own_folder(model, folder):
    home = folder / "team"
    (home / "desk").mkdir(parents=True)
    (home / "spec.txt").write_text("the spec")
    commit(home / "lib", notes="the notes")
    (home / "t.yaml").write_text(
        "environment: {local: desk}\ninputs: [{repository: lib, mount: code}]\n"
        "experts: {a: {tools: [read], inputs: [{file: spec.txt}]}}"
    )
    model.script(reading)
    assert "the spec" in retinue("run", "team/t.yaml", "spec.txt").stdout
    assert (home / "desk/code/notes").read_text() == "the notes"


def test_a_workspace_tool_can_need_approval_and_its_outputs_are_saved(model, folder):
    require("bwrap")
    file = team("experts: {a: {tools: [{use: bash, approval: true}]}}")
    model.script(Call("bash", {"command": "pwd > outputs/where"}), "Done.")
    waiting = retinue("run", file, "Go", "--session", "s", "--json")
    retinue("sessions", "approve", "s", json.loads(waiting.stdout)["tickets"][0]["id"])
    assert "Saved out/where" in retinue("resume", file, "--session", "s", "--outputs", "out").stderr
    assert (folder / "out/where").read_text() == "/workspace\n"


def test_an_mcp_server_gets_its_secret_and_the_database_does_not(model, folder, monkeypatch):
    monkeypatch.setenv("DOCS_TOKEN", "swordfish-7777")
    (folder / "serve_docs.py").write_text(
        "import os\nfrom mcp.server import MCPServer\nserver = MCPServer('docs')\n"
        "@server.tool()\ndef length() -> int:\n    return len(os.environ['DOCS_TOKEN'])\n"
        "server.run()"
    )
    server = {
        "mcp": "docs",
        "command": [sys.executable, "serve_docs.py"],
        "token_env": "DOCS_TOKEN",
    }
    model.script(Call("mcp__docs__length"), lambda request: request.results[0])
    file = team(json.dumps({"experts": {"a": {"tools": [server]}}}))
    assert "14" in retinue("run", file, "Go").stdout
    assert not [p for p in folder.rglob("*") if p.is_file() and b"swordfish" in p.read_bytes()]


def test_a_session_stops_at_its_files_budget_and_goes_on_with_a_larger_one(model):
    file = team("budget: {usd: 1}\nexperts: {a: {price: {input: 10000, output: 0}}}")
    model.script(lambda request: "Fine.")
    assert retinue("run", file, "One", "--session", "s").exit_code == 0
    stopped = retinue("run", file, "Two", "--session", "s")
    assert (stopped.exit_code, "--budget AMOUNT" in stopped.stderr) == (1, True)
    assert retinue("run", file, "Two", "--session", "s", "--budget", "1k-tokens").exit_code == 0
    assert retinue("run", file, "One", "--budget", "0").exit_code == 1


def test_a_budget_is_dollars_unless_it_says_tokens():
    assert read_budget("2.50") == read_budget("$2.5") == read_budget("2.5 USD") == Budget(usd=2.5)
    assert read_budget("1.5M-tokens") == read_budget("1500000 tokens") == Budget(tokens=1_500_000)
    assert read_budget("none") is None
    for unclear in "200k", "2,50", "-1", "nan", "":
        with pytest.raises(InvalidInput, match="is not a budget"):
            read_budget(unclear)


def test_structured_output_is_printed_as_json(model):
    file = team("experts: {a: {output_schema: {type: object, required: [city]}}}")
    model.script("{}", '{"city": "Nice"}', '{"city": "Rome"}')
    assert json.loads(retinue("run", file, "Where?").stdout) == {"city": "Nice"}
    assert json.loads(retinue("run", file, "Where?", "--json").stdout)["output"] == {"city": "Rome"}


@pytest.mark.parametrize(
    "text", [f"{READER}inputs: [file: spec]", "experts: {a: {tools: [read], inputs: [file: spec]}}"]
)
def test_an_attachment_takes_the_place_of_the_files_own(model, folder, text):
    (folder / "new").mkdir()
    (folder / "spec").write_text("first")
    (folder / "new/spec").write_text("second")
    model.script(reading)
    command = "run", team(text), "spec", "--session", "s", "--attach", "new/spec"
    for _ in "created", "resumed":
        assert "second" in retinue(*command).stdout
    assert "Two attachments are named spec" in retinue(*command, "--attach", "spec").stderr


def test_what_a_file_gives_new_sessions_is_not_held_against_an_old_one(model):
    model.script(lambda request: "Hello.")
    file = team("{experts: {a: }, budget: {usd: 1}}")
    command = "run", file, "Hi", "--session", "s", "--model", "openai-chat:unpriced"
    assert retinue(*command).exit_code == 2
    assert retinue(*command, "--budget", "none").exit_code == 0
    assert retinue(*command, "--budget", "2").exit_code == 2
    assert retinue(*command).exit_code == 0


def test_the_id_of_a_deleted_session_is_said_to_be_spent(model):
    model.script("Hello.")
    retinue("run", "solo.yaml", "Hi", "--session", "s")
    retinue("sessions", "delete", "s")
    assert "Choose another id" in retinue("run", "solo.yaml", "Hi", "--session", "s").stderr
