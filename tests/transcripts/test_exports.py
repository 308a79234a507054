"""`retinue sessions import` reads what `retinue sessions export` wrote."""

import json

import pytest

from retinue import Expert, Image, Team, sync, tool
from retinue.testing import ScriptedModel, call
from tests.cli.support import retinue
from tests.support.files import noise
from tests.support.provider import Call, Think

MODEL = "anthropic:claude-haiku-4-5"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RETINUE_DB", raising=False)
    (tmp_path / "desk.yaml").write_text("experts:\n  desk:\n    instructions: Help.\n")
    return tmp_path


def exported(session_id, *options):
    done = retinue("sessions", "export", session_id, "--format", "jsonl", *options)
    assert done.exit_code == 0, done.stderr
    return done.stdout


def imported(text, *arguments):
    done = retinue("sessions", "import", "-", *arguments, input=text)
    assert done.exit_code == 0, done.stderr
    return done.stdout.strip()


def messages_of(session_id, database="retinue.db"):
    with sync.App(database, drive=False) as app:
        return app.get_session(session_id).get_message_history()[0].messages


@pytest.fixture
def lines():
    with sync.App("retinue.db", model=ScriptedModel("Hei på deg.")) as app:
        app.create_session(Expert("assistant"), session_id="old").prompt("Hei\u2028du").result()
    return exported("old").splitlines()


def test_the_model_is_sent_the_same_by_the_copy_as_by_the_original(provider, database):
    def look() -> str:
        """Look."""
        return "long " * 8000

    def answer(request):
        if "summarise" in request.instructions:
            return "Gist."
        wanted = request.prompt == "Look" and not request.results
        return [Think("Hm."), Call("look") if wanted else "Done."]

    provider.script(answer)
    provider.context_window = 12_000
    desk = Expert("desk", tools=[look], model=MODEL)
    with sync.App("retinue.db") as app:
        old = app.create_session(desk, session_id="old")
        for prompt in *["word " * 3000] * 4, ["See", Image(noise((120, 120)), "image/png")]:
            old.prompt(prompt).result()
        provider.context_window = None
    with sync.App("retinue.db") as app:
        app.resume_session(desk, "old").prompt("Look").result()
    assert retinue("sessions", "export", "old", "-o", "old.jsonl").exit_code == 0
    done = retinue(
        "sessions", "import", "old.jsonl", "desk.yaml", "--session=new", "--db", database
    )
    assert (done.exit_code, done.stdout) == (0, "new\n")
    assert messages_of("new", database) == messages_of("old")
    for place, id in ("retinue.db", "old"), (database, "new"):
        with sync.App(place) as app:
            app.resume_session(desk, id).prompt("And now?").result()
    original, copy = provider.requests[-2:]
    assert copy.body == original.body
    assert "Gist." in copy.items[0].text and "read_output" in copy.of("result")[0].text
    assert copy.of("thinking") and copy.of("file")
    again = imported(exported("new", "--db", database), "desk.yaml")
    assert messages_of(again) == messages_of("new", database)


def test_members_threads_stay_behind_and_an_open_call_gets_a_result():
    @tool(approval=True)
    def pay() -> str:
        """Pay."""

    steps = call("spawn_expert", expertId="scout", task="Look."), "Wait.", call("pay")
    lead = Expert("lead", tools=[pay], model=ScriptedModel(*steps))
    team = Team("crew", coordinator=lead, members=[Expert("scout", model=ScriptedModel("Seen."))])
    with sync.App("retinue.db") as app:
        assert app.create_session(team, session_id="old").prompt("Go").settled() == "awaiting"
    *same, last = messages_of(new := imported(exported("old"), "desk.yaml"))
    assert same == messages_of("old")
    assert (last.parts[0].name, last.parts[0].outcome) == ("pay", "indeterminate")
    with sync.App("retinue.db", drive=False) as app:
        assert (app.get_session(new).expert_id, app.get_session(new).list_tickets()) == ("desk", [])
    refused = retinue("sessions", "import", "-", input=exported("old"))
    assert refused.exit_code == 2 and "of the expert 'lead'" in refused.stderr


@pytest.mark.parametrize(
    "encoding, ending",
    [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\n\n"), ("utf-8", "\r")],
)
def test_it_is_read_as_an_editor_or_a_shell_saves_it(lines, encoding, ending):
    text = ending.join(json.dumps(json.loads(line), ensure_ascii=False) for line in lines)
    assert messages_of(imported(text.encode(encoding))) == messages_of("old")


def edited(lines, old, new):
    assert any(old in line for line in lines)
    return [line.replace(old, new) for line in lines]


@pytest.mark.parametrize(
    "damage, error",
    [
        (lambda lines: [*lines[:2], lines[2][:30], *lines[3:]], "line 3: The event cannot be read"),
        (lambda lines: ["", *lines[:2], *lines[3:]], "line 4: Expected event 3, not 4"),
        (lambda lines: lines * 2, "line 7: Expected event 7, not 1"),
        (lambda lines: lines[1:], "line 1: Expected event 1, not 2"),
        (lambda lines: edited(lines, "run.started", "run.begun"), "line 3: The event cannot be"),
        (lambda lines: edited(lines, '"thread_id"', '"thread_"'), "line 1: No earlier line opens"),
        (lambda lines: edited(lines, "Hei p\\u00e5", "\udce5"), "line 5 has the byte 0xE5"),
        (lambda lines: ["# Session `old`"], "line 1: This is not an export in JSON Lines"),
        (lambda lines: [], "is empty"),
    ],
)
def test_a_broken_line_is_refused_with_its_position(lines, folder, damage, error):
    (folder / "a.jsonl").write_text("\n".join(damage(lines)), errors="surrogateescape")
    done = retinue("sessions", "import", "a.jsonl", "--db", "new.db")
    assert (done.exit_code, done.stdout) == (2, "")
    assert "a.jsonl" in done.stderr and error in done.stderr
    assert not list(folder.glob("new.db*"))


def test_a_message_that_cannot_be_kept_is_refused_with_its_line(lines, folder):
    result = {"type": "tool_result", "call_id": "x", "name": "look", "content": []}
    stray = json.loads(lines[-1]) | {"type": "call.finished", "cursor": 7, "result": result}
    done = retinue("sessions", "import", "-", input="\n".join([*lines, "", json.dumps(stray)]))
    assert "standard input, line 8: This is a result for 'x'" in done.stderr
    assert "Cannot read nowhere" in retinue("sessions", "import", "nowhere").stderr
