import json
import subprocess

import pytest
from markdown_it import MarkdownIt

from tests.cli.support import PROGRAM, retinue
from tests.support.provider import Call


def records(*arguments):
    return [json.loads(line) for line in retinue("sessions", *arguments).stdout.splitlines()]


@pytest.fixture
def trip(model):
    """The session `trip`, in which a lead has heard from a scout."""

    def answer(request):
        if "You lead." not in request.instructions:
            return "Sunny in Nice."
        if request.prompt == "Plan" and not request.results:
            return Call("spawn_expert", {"expertId": "scout", "task": "Find sun"})
        return "Go to Nice."

    model.script(answer)
    return json.loads(retinue("run", "team.yaml", "Plan", "--session", "trip", "--json").stdout)


def test_list_is_newest_first_and_filters_by_status(model, trip):
    model.script(Call("book", {"city": "Nice"}))
    retinue("run", "solo.yaml", "Book", "--session", "held")
    header, *rows = retinue("sessions", "list").stdout.splitlines()
    assert header.split()[:3] == ["SESSION", "EXPERT", "STATUS"]
    expected = [["held", "agent", "awaiting"], ["trip", "lead", "idle"]]
    assert [row.split()[:3] for row in rows] == expected
    assert [each["id"] for each in records("list", "--json", "--status", "idle")] == ["trip"]
    assert [each["id"] for each in records("list", "--json", "--limit", "1")] == ["held"]


def test_show_gives_the_root_thread_or_all(trip):
    root = retinue("sessions", "show", "trip").stdout
    assert "> Plan" in root
    assert "> Find sun" not in root
    assert "> Find sun\nSunny in Nice." in retinue("sessions", "show", "trip", "--all").stdout
    [shown] = records("show", "trip", "--json")
    assert (shown["usage"], shown["turn_ids"]) == (trip["usage"], [trip["turn_id"]])


def test_export_as_json_lines_holds_every_event(trip, folder):
    retinue("sessions", "export", "trip", "-o", "trip.JSONL")
    events = [json.loads(line) for line in (folder / "trip.JSONL").read_text().splitlines()]
    assert [event["cursor"] for event in events] == list(range(1, len(events) + 1))
    assert (events[-1]["type"], events[-1]["run_id"]) == ("run.ended", trip["turn_id"])
    assert records("tail", "trip", "--no-follow", "--json", "--after", "3") == events[3:]
    assert "Cannot write" in retinue("sessions", "export", "trip", "-o", "no/where.md").stderr


def test_export_as_markdown_renders_nothing_that_a_model_wrote(model):
    model.script("```\n<script>x</script> ![leak](x.png)\n# Title")
    retinue("run", "solo.yaml", "Hi", "--session", "s")
    page = MarkdownIt().render(retinue("sessions", "export", "s").stdout)
    assert "&lt;script&gt;x" in page
    assert ("<script" in page, "<img" in page, page.count("<h1>")) == (False, False, 1)


def test_tail_follows_what_another_process_commits(model, trip):
    after = len(records("tail", "trip", "--no-follow", "--json")) - 1
    command = [*PROGRAM, "sessions", "tail", "trip", "--after", str(after)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tail:
        try:
            assert "run.ended succeeded" in tail.stdout.readline()
            retinue("run", "team.yaml", "And then?", "--session", "trip")
            assert "run.queued lead: And then?" in tail.stdout.readline()
        finally:
            tail.kill()


def test_a_branch_goes_on_from_the_turn_that_is_named(model, trip):
    retinue("run", "team.yaml", "Later", "--session", "trip")
    branch = retinue("sessions", "branch", "trip", "--after-turn", trip["turn_id"]).stdout.strip()
    assert retinue("run", "team.yaml", "Instead", "--session", branch).exit_code == 0
    said = [item.text for item in model.requests[-1].items]
    assert ("Plan" in said, "Later" in said) == (True, False)


def test_a_deleted_session_is_gone(trip):
    assert retinue("sessions", "delete", "trip", "--yes").exit_code == 0
    assert records("list", "--json") == []
    for command in "show", "delete", "export", "branch", "tail":
        assert retinue("sessions", command, "trip").exit_code == 2


def test_an_answer_records_who_gave_it(model):
    model.script(Call("book", {"city": "Nice"}))
    waiting = retinue("run", "solo.yaml", "Book", "--session", "s", "--json")
    [ticket] = json.loads(waiting.stdout)["tickets"]
    retinue("sessions", "approve", "s", ticket["id"], "--by", "billing")
    assert "approved by billing" in retinue("sessions", "tail", "s", "--no-follow").stdout
