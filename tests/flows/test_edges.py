"""Flows, schedules and webhooks from the command line, the team file and a real server."""

import json

import pytest

from tests.cli.support import Terminal, retinue
from tests.server.flows import exchange, new_session, said
from tests.support.provider import Provider
from tests.support.receiver import SECRET, Receiver
from tests.support.server import MODEL, ROOT, ServerProcess

SHOUT, HOOKS = "tests.flows.declared:shout", "/v1/retinue/webhooks"
FILE = """
experts:
  desk: {}
schedules:
  once:
    prompt: hello
    at: 2020-01-01 09:00
    timezone: Europe/Oslo
    flow: tests.flows.declared:shout
  nightly:
    prompt: Report.
    cron: 0 3 1 1 *
"""


def test_retinue_run_shows_progress_and_stops_at_a_question(tmp_path):
    db = "--db", tmp_path / "db"
    with Terminal("run", SHOUT, "hello", *db, cwd=ROOT) as terminal:
        for text in "shout upper(", "✓ reader", "HELLO":
            terminal.expect(text)
    asked = retinue("run", SHOUT, "ask", "--session", "s", "--json", *db)
    [ticket] = json.loads(asked.stdout)["tickets"]
    assert (asked.exit_code, ticket["arguments"]["question"]) == (3, "How often?")
    assert retinue("sessions", "submit", "s", ticket["id"], "2", *db).exit_code == 0
    assert retinue("resume", SHOUT, "--session", "s", *db).stdout == "ASKASK\n"
    assert "ASKASK" in retinue("sessions", "show", "s", "--all", *db).stdout


def test_the_schedules_command(tmp_path):
    def schedules(*words):
        return retinue("schedules", *words, "--db", tmp_path / "db")

    assert "not a cron line" in schedules("set", "it", SHOUT, "hi", "--cron", "daily").stderr
    assert "0 3 * * * (UTC)" in schedules("set", "it", SHOUT, "hi", "--cron", "0 3 * * *").stdout
    schedules("pause", "it")
    assert "paused" in schedules("list").stdout
    schedules("resume", "it")
    assert json.loads(schedules("list", "--json").stdout)["next_at"] % 86_400 == 3 * 3600
    schedules("run-now", "it")
    assert "pending" in schedules("runs", "it").stdout
    schedules("delete", "it")
    assert "no schedule 'it'" in schedules("pause", "it").stderr


@pytest.mark.parametrize(
    ("right", "wrong", "why"),
    [
        ("0 3 1 1 *", "0 25 * * *", ":10: '0 25 * * *' is not a cron line"),
        ("Europe/Oslo", "Oslo", ":5: 'Oslo' is not a time zone"),
        ("declared:shout", "declared:flow", "is not a flow"),
    ],
)
def test_a_mistake_in_a_files_schedule_has_its_line(tmp_path, right, wrong, why):
    (file := tmp_path / "team.yaml").write_text(FILE.replace(right, wrong))
    result = retinue("run", file, "Hi", "--db", tmp_path / "db")
    assert (result.exit_code, why in result.stderr) == (2, True), result.stderr


def test_a_server_keeps_the_schedules_of_its_file(tmp_path, provider):
    async def fired(app):
        while not (runs := [x for x in await app.schedules.list_runs("once") if x.turn_id]):
            pass
        turn = await (await app.get_session(runs[0].session_id)).get_turn(runs[0].turn_id)
        return len(runs), await turn.result(), [x.name for x in await app.schedules.list()]

    file, db = tmp_path / "team.yaml", str(tmp_path / "db")
    for text, names in (FILE, ["nightly", "once"]), (FILE.partition("  nightly")[0], ["once"]):
        file.write_text(text)
        with ServerProcess(db, provider, tmp_path, str(file), model=MODEL) as server:
            assert server.with_app(fired) == (1, "HELLO", names)


def test_a_flow_is_an_agent_and_each_tenant_has_its_own_webhooks(tmp_path):
    db, allowed = str(tmp_path / "db"), '["127.0.0.1"]'
    with (
        Provider() as provider,
        Receiver() as ours,
        Receiver() as theirs,
        ServerProcess(db, provider, tmp_path, SHOUT, allow_addresses=allowed) as server,
        server.http(key := server.new_key("default")) as http,
        server.http(server.new_key()) as other,
        server.client(key) as client,
    ):
        new = {"secret": SECRET, "types": ["run.ended"]}
        hook = http.post(HOOKS, json={"url": ours.url, **new}).json()
        other.post(HOOKS, json={"url": theirs.url, **new}).raise_for_status()
        session = new_session(client, "shout")
        assert said(exchange(client, session, "hello")) == ["HELLO"]
        ours.wait_until(lambda: len(ours.posts) == 2)
        assert {post["data"]["session_id"] for _, post in ours.posts} == {session.id}

        [asked] = exchange(client, session, "ask")[-1].stop_reason.event_ids
        answer = {"type": "user.custom_tool_result", "custom_tool_use_id": asked}
        client.beta.sessions.events.send(
            session.id, events=[answer | {"content": [{"type": "text", "text": "2"}]}]
        )
        ours.wait_until(lambda: len(ours.posts) == 4)
        assert "ASKASK" in said(client.beta.sessions.events.list(session.id))
        assert http.get(f"/v1/retinue/sessions/{session.id}/turns").status_code == 200

        own = f"{HOOKS}/{hook['id']}"
        for response in other.get(own), other.delete(own), other.post(f"{own}/resend"):
            assert response.status_code == 404
        assert (theirs.attempts, SECRET[6:] in http.get(HOOKS).text) == (0, False)
        assert all(
            SECRET[6:].encode() not in x.read_bytes() for x in tmp_path.glob("db*") if x.is_file()
        )
        for change in {"secret": "short"}, {"types": ["nothing"]}, {"url": "file:///x"}:
            assert http.post(HOOKS, json={"url": ours.url, **new, **change}).status_code == 400


def test_a_tenants_webhook_passes_the_address_guard(tmp_path, provider):
    db = str(tmp_path / "db")
    with Receiver() as receiver:
        new = {"url": receiver.url, "secret": SECRET}
        with ServerProcess(db, provider, tmp_path, SHOUT, allow_addresses='["127.0.0.1"]') as up:
            key = up.new_key("default")
            with up.http(key) as http:
                own = f"{HOOKS}/{http.post(HOOKS, json=new).json()['id']}"
        with ServerProcess(db, provider, tmp_path, SHOUT) as up, up.http(key) as http:
            assert "loopback" in http.post(HOOKS, json=new).json()["error"]["message"]
            with up.client(key) as client:
                new_session(client, "shout")
            while not http.get(own).json()["failing"]:
                assert receiver.attempts == 0
