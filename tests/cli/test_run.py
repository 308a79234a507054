import json
import re
import shlex
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from retinue.cli.program import commands
from tests.cli.support import PROGRAM, retinue
from tests.support.provider import Call, Status, Stream

HOSTILE = "a\x1b]0;title\x07 [red]b[/red] :smile: \x9b2J\rc \u202ed"


def suggested(result, verb):
    """The arguments of a command that the output tells the user to run."""
    return shlex.split(re.search(rf"^ +retinue ((sessions )?{verb} .*)", result.stderr, re.M)[1])


def test_the_answer_alone_goes_to_stdout(model, folder):
    (folder / "note.txt").write_text("17 degrees")
    model.script(Call("read_file", {"path": "note.txt"}), lambda r: f"It says {r.results[0]}.")
    result = retinue("run", "solo.yaml", "What does it say?")
    assert (result.exit_code, result.stdout, result.stderr) == (0, "It says 17 degrees.\n", "")


def test_json_is_one_object(model):
    model.script(HOSTILE)
    result = retinue("run", "solo.yaml", "Hi", "--json", "--session", "s")
    record = json.loads(result.stdout)
    assert result.stdout.rstrip("\n").isprintable()
    assert record.pop("turn_id")
    usage = record.pop("usage")
    assert (usage["total_tokens"], usage["requests"]) == (120, 1)
    assert usage["cost"] > 0
    expected = {"status": "succeeded", "output": HOSTILE, "error": None, "tickets": []}
    assert record == {"session_id": "s", **expected}


def test_a_session_is_created_and_then_resumed(model, database):
    model.script("Noted.", lambda request: request.items[0].text)
    retinue("run", "solo.yaml", "I am in Oslo", "--session", "s", "--db", database)
    again = retinue("run", "solo.yaml", "Where?", "--session", "s", "--db", database)
    assert again.stdout == "I am in Oslo\n"


def test_a_repeated_request_id_gives_the_same_turn(model):
    model.script("Once.")
    arguments = "run", "solo.yaml", "--session", "s", "--request-id", "r", "--json"
    assert retinue(*arguments, "Hi").stdout == retinue(*arguments, "Hi").stdout
    assert len(model.requests) == 1
    assert retinue(*arguments, "Something else").exit_code == 2


def test_a_dash_reads_the_prompt_from_standard_input(model):
    model.script(lambda request: request.prompt)
    assert retinue("run", "solo.yaml", "-", input="\ufeffcafé".encode()).stdout == "café\n"
    assert "not UTF-8" in retinue("run", "solo.yaml", "-", input=b"\xff").stderr


def test_an_awaiting_turn_prints_commands_that_finish_it(model, folder, database, monkeypatch):
    monkeypatch.setenv("RETINUE_DB", database)
    model.script(Call("book", {"city": "Nice"}), lambda request: request.results[0])
    waiting = retinue("run", "solo.yaml", "Book")
    assert (waiting.exit_code, waiting.stdout) == (3, "")
    assert 'city: "Nice"' in waiting.stderr
    assert retinue(*suggested(waiting, "resume")).exit_code == 3

    assert retinue(*suggested(waiting, "approve")).exit_code == 0
    assert not (folder / "booked").exists()
    for _ in range(2):
        done = retinue(*suggested(waiting, "resume"))
        assert (done.exit_code, done.stdout) == (0, "Booked in Nice.\n")
    assert (folder / "booked").read_text() == "Nice"
    assert retinue(*suggested(waiting, "deny")).exit_code == 2


@pytest.mark.parametrize(
    ("call", "verb", "word"),
    [(Call("book", {"city": "Nice"}), "deny", "WHY"), (Call("ask_user"), "submit", "RESULT")],
)
def test_the_model_reads_a_denial_or_a_submitted_result(model, folder, call, verb, word):
    model.script(call, lambda request: request.results[0])
    waiting = retinue("run", "solo.yaml", "Go", "--db", "my other.db")
    retinue(*suggested(waiting, verb))
    assert word in retinue(*suggested(waiting, "resume")).stdout
    assert not (folder / "booked").exists()


def test_a_prompt_behind_an_awaiting_turn_shows_the_ticket_in_its_way(model):
    model.script(Call("book", {"city": "Nice"}))
    retinue("run", "solo.yaml", "Book", "--session", "s")
    behind = retinue("run", "solo.yaml", "Next", "--session", "s", "--json")
    assert behind.exit_code == 3
    assert [ticket["tool"] for ticket in json.loads(behind.stdout)["tickets"]] == ["book"]


def test_a_failed_turn_exits_with_1_and_says_why(model):
    model.script(Status(400, "No such model \x1b[2J"))
    result = retinue("run", "solo.yaml", "Hi")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "No such model \\x1b[2J" in result.stderr
    assert "model_misconfigured" in result.stderr


def test_a_timeout_interrupts_the_turn_and_keeps_the_session(model):
    model.script(lambda r: Stream("Slow", end="stall") if r.prompt == "Slow" else "Back.")
    result = retinue("run", "solo.yaml", "Slow", "--session", "s", "--timeout", "0.05", "--json")
    record = json.loads(result.stdout)
    assert result.exit_code == 1
    assert (record["status"], record["error"]["code"]) == ("interrupted", "timeout")
    assert retinue("run", "solo.yaml", "Again", "--session", "s").stdout == "Back.\n"


def test_what_a_model_says_stays_text_in_every_command(model):
    model.script([HOSTILE, Call("book", {"city": HOSTILE, HOSTILE: 1})], HOSTILE)
    answer = retinue("run", "solo.yaml", HOSTILE, "--session", "s").stdout
    assert answer == "a\\x1b]0;title\\x07 [red]b[/red] :smile: \\x9b2J\\rc \\u202ed\n"
    model.script(Call("book", {"city": HOSTILE}))
    outputs = [retinue("run", "solo.yaml", "Book", "--session", "s").stderr]
    for command in ["show"], ["export"], ["tail", "--no-follow"]:
        outputs.append(retinue("sessions", *command, "s").stdout)
    for output in outputs:
        assert "[red]b[/red] :smile:" in output
        assert output.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "solo.yaml", "  "], "The prompt is blank"),
        (["run", "nope.yaml", "Hi"], "Cannot read nope.yaml"),
        (["run", "trip_tools.py", "Hi"], "as trip_tools.py:NAME"),
        (["run", "trip_tools:book", "Hi"], "not an Expert or a Team"),
        (["run", "nope:bot", "Hi"], "There is no module nope"),
        (["run", "solo.yaml", "Hi", "--request-id", "r"], "Pass --session too"),
        (["run", "solo.yaml", "Hi", "--model", "nope"], "nope cannot be used"),
        (["resume", "solo.yaml", "--session", "s"], "There is no database at retinue.db"),
        (["sessions", "list"], "There is no database at retinue.db"),
    ],
)
def test_misuse_exits_with_2_and_stores_nothing(model, folder, arguments, message):
    result = retinue(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not (folder / "retinue.db").exists()


def test_without_a_model_it_says_how_to_name_one():
    assert "No model is named for lead, scout" in retinue("run", "team.yaml", "Hi").stderr


@pytest.mark.parametrize("reference", ["bots:echo", "bots.py:echo"])
def test_an_expert_can_be_named_in_python(folder, reference):
    (folder / "bots.py").write_text(
        "from retinue import Expert\nfrom retinue.testing import ScriptedModel\n"
        "echo = Expert('echo', model=ScriptedModel(lambda request: request.prompt))"
    )
    assert retinue("run", reference, "Hello").stdout == "Hello\n"


def test_help_loads_nothing_heavy():
    listing = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip() for line in listing.stderr.splitlines()}
    assert "sessions" in listing.stdout
    assert "typer" in loaded
    assert not loaded & {"asyncio", "fastapi", "msgspec", "pydantic", "rich", "sqlite3"}


def test_what_a_tool_prints_stays_out_of_the_answer(model, folder):
    (folder / "loud.py").write_text("print('importing')\ndef look(): print('looking')")
    (folder / "loud.yaml").write_text("experts: {a: {tools: ['loud:look']}}")
    model.script(Call("look"), "Seen.")
    result = retinue("run", "loud.yaml", "Look", "--json")
    assert (json.loads(result.stdout)["output"], result.stderr) == ("Seen.", "importing\nlooking\n")


def test_a_prompt_behind_a_ticket_is_said_to_be_queued(model):
    model.script(Call("book", {"city": "Nice"}))
    first, second = [retinue("run", "solo.yaml", text, "--session", "s") for text in "ab"]
    assert (first.exit_code, second.exit_code) == (3, 3)
    assert ("queued" in first.stderr, "queued" in second.stderr) == (False, True)


def test_one_ctrl_c_ends_a_wait_for_standard_input(model, monkeypatch):
    def read(size):
        signal.raise_signal(signal.SIGINT)
        pytest.fail("It went on reading.")

    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=SimpleNamespace(read=read)))
    with pytest.raises(SystemExit, match="130"):
        commands(["run", "solo.yaml", "-"])


def test_a_folder_that_git_cannot_clone_is_refused_before_any_turn(model, folder):
    (folder / "read.yaml").write_text("{experts: {a: {tools: [read]}}}")
    (folder / "mount.yaml").write_text("{experts: {a: }, inputs: [{repository: shop/src}]}")
    for part in ".git", "src":
        (folder / "shop" / part).mkdir(parents=True)
    advice = f"is not the top of a git repository. Name {folder / 'shop'}."
    result = retinue("run", "read.yaml", "Hi", "--repo", "shop/src")
    assert (result.exit_code, advice in result.stderr, model.requests) == (2, True, [])
    result = retinue("check", "mount.yaml")
    assert (result.exit_code, advice in result.stdout) == (1, True)
