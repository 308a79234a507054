"""Changed approvals, retries, rewinds and requests, from the command line."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.cli.support import retinue
from tests.support.provider import Call, Status


def shown(*arguments):
    printed = retinue("sessions", "show", "s", "--json", *arguments).stdout
    return [json.loads(line) for line in printed.splitlines()]


def test_an_approval_with_other_arguments_needs_the_file(model):
    model.script(Call("book", {"city": "Nice"}), "Booked.")
    retinue("run", "solo.yaml", "Book", "--session", "s")
    [ticket] = shown()[0]["tickets"]
    approve = "sessions", "approve", "s", ticket["id"], "--arguments"
    for wrong, words in (
        (['{"city": "Rome"}'], "checked against the tool"),
        (["{city}", "--file", "solo.yaml"], "must be a JSON object"),
        (['{"town": "Rome"}', "--file", "solo.yaml"], "city: Field required"),
    ):
        refused = retinue(*approve, *wrong)
        assert (refused.exit_code, words in refused.stderr) == (2, True)
    assert retinue(*approve, '{"city": "Rome"}', "--file", "solo.yaml").exit_code == 0
    retinue("resume", "solo.yaml", "--session", "s")
    assert Path("booked").read_text() == "Rome"


def test_a_turn_is_retried_shown_and_rewound(model):
    model.script(Status(401), "Back \x1b[2J.", "Afresh.")
    retinue("run", "team.yaml", "Plan", "--session", "s")
    assert retinue("sessions", "retry", "s").exit_code == 0
    assert "Back" in retinue("resume", "team.yaml", "--session", "s").stdout

    failed, answered = shown("--requests")
    assert (failed["fault"]["code"], answered["instructions"]) == (
        "model_unauthorized",
        "You lead.",
    )
    assert shown("--turn", answered["turn_id"]) == [answered]
    printed = retinue("sessions", "show", "s", "--requests").stdout
    assert ("Tool spawn_expert" in printed, "\x1b" in printed) == (True, False)

    assert retinue("sessions", "rewind", "s", failed["turn_id"]).exit_code == 0
    retinue("run", "team.yaml", "Again", "--session", "s")
    assert [item.text for item in model.requests[-1].items] == ["Again"]


def test_the_files_hooks_limits_and_retention_apply_to_a_run(model):
    Path("t.yaml").write_text(
        "retention_days: 30\n"
        "model_limits: {openai: {requests_per_minute: 600}}\n"
        "experts: {a: {hooks: [trip_tools:Discreet]}}\n"
    )
    model.script(lambda request: request.prompt)
    assert retinue("run", "t.yaml", "It is hunter2", "--db", "t.db").stdout == "It is [hidden]\n"
    with closing(sqlite3.connect("t.db")) as db:
        assert db.execute("SELECT retention FROM sessions").fetchall() == [(30 * 86_400,)]
        assert db.execute("SELECT provider FROM model_ledgers").fetchall() == [("openai",)]
