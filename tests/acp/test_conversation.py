import json
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import psutil
import pytest

from retinue import ACP, App, Expert, Image, Local, Refused, Scope, Thinking, TurnFailed
from tests.acp.waiting import ask, outcomes


@pytest.mark.sqlite
async def test_what_it_says_and_does_becomes_deltas_and_history(app, harness):
    session = await app.create_session(harness())
    turn = await session.prompt("!think\n!overlap")
    items = [item async for item in turn.subscribe_output()]
    assert await turn.result() == "thought|ab"
    assert [i.value for i in items if i.channel == "message" and i.value] == ["thought|ab"]

    [thread] = await session.get_message_history(Scope.root())
    parts = [part for message in thread.messages[1:] for part in message.parts]
    assert parts[0] == Thinking("Hmm.")
    assert [(call.name, call.arguments["path"]) for call in parts[1:4]] == [
        ("read", "a"),
        ("read", "b"),
        ("read", "never finished"),
    ]
    results = {part.call_id: part for part in parts[4:7]}
    assert [results[call.id].outcome for call in parts[1:4]] == ["ok", "ok", "indeterminate"]
    assert results[parts[2].id].text == "b"
    assert parts[7].text == "thought|ab"


@pytest.mark.sqlite
async def test_text_streams_while_the_step_is_under_way(app, harness, tmp_path):
    (folder := tmp_path / "work").mkdir()
    session = await app.create_session(harness(), environment=Local(folder))
    turn = await session.prompt("!linger")
    async for item in turn.subscribe_output():
        if item.delta == "So far":
            (folder / "go").touch()
    assert await turn.result() == "So far, so good"


async def test_it_remembers_after_a_restart_and_a_replay_is_not_stored(database, harness):
    expert = harness(instructions="Be brief.")
    async with App(database) as app:
        session = await app.create_session(expert)
        await ask(session, ["First.", Image(b"png", "image/png")])
    async with App(database) as app:
        session = await app.resume_session(expert, session.id)
        await ask(session, "Second.")
        session = await app.resume_session(replace(expert, instructions="Be kind."), session.id)
        first, second, third = map(json.loads, (await ask(session, "!recall")).splitlines())
        assert "Be brief." in first and first.endswith("First.\n<image>")
        assert second == "Second."
        assert "Be kind." in third
        assert "REPLAYED" not in str(await session.get_message_history(Scope.root()))

        usage = await session.get_usage()
        assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (36, 6, 15)
        assert usage.cost == Decimal("0.75") and usage.partial


@pytest.mark.parametrize("sessions", ["never", "load"])
@pytest.mark.sqlite
async def test_a_harness_without_its_session_is_told_the_conversation(app, harness, sessions):
    session = await app.create_session(harness({"SESSIONS": sessions}))
    home = await ask(session, "The word is plum.\n!variable HOME")
    (Path(home) / "prompts").unlink()
    assert "user: The word is plum." in await ask(session, "!recall")


@pytest.mark.sqlite
async def test_it_has_a_home_of_its_own_and_no_process_between_steps(app, harness, monkeypatch):
    monkeypatch.setenv("HOSTS_OWN", "private")
    session = await app.create_session(harness())
    home, other, pid = (await ask(session, "!variable HOME\n!variable HOSTS_OWN\n!pid")).split("|")
    assert other == "unset" and not psutil.pid_exists(int(pid))
    assert Path(home).is_dir()
    await app.delete_session(session.id)
    assert not Path(home).exists()


@pytest.mark.parametrize("verdict", ["approve", "deny"])
async def test_a_permission_request_is_a_ticket(database, app, harness, tmp_path, verdict):
    (folder := tmp_path / "work").mkdir()
    session = await app.create_session(harness(), environment=Local(folder))
    turn = await session.prompt("!write a.txt")
    assert await turn.settled() == "awaiting"
    [ticket] = await session.list_tickets()
    assert (ticket.tool, ticket.arguments) == ("edit", {"path": "a.txt", "ask": 0})
    assert not (folder / "a.txt").exists()

    async with App(database, drive=False) as other:
        elsewhere = await other.get_session(session.id)
        await (
            elsewhere.approve(ticket.id)
            if verdict == "approve"
            else elsewhere.deny(ticket.id, "No.")
        )
    seen = await turn.result(), await outcomes(session), (folder / "a.txt").exists()
    if verdict == "approve":
        assert seen == ("wrote a.txt", ["ok"], True)
    else:
        assert seen == ("got reject_once", ["denied"], False)


@pytest.mark.sqlite
async def test_each_request_about_one_call_has_its_own_ticket(app, harness):
    session = await app.create_session(harness())
    turn = await session.prompt("!write a.txt 2")
    asked = []
    async for item in turn.subscribe_output():
        if item.channel == "ticket":
            asked.append(item.value.arguments["ask"])
            await session.approve(item.value.id)
    assert (asked, await turn.result()) == ([0, 1], "wrote a.txt")


@pytest.mark.sqlite
async def test_it_takes_steering_only_after_its_answer(app, harness):
    session = await app.create_session(harness())
    turn = await session.prompt("!write a.txt")
    await turn.settled()
    with pytest.raises(Refused) as refusal:
        await turn.steer("Now.", delivery="next_boundary")
    assert refusal.value.code == "runtime_unsupported"
    await turn.steer("!think", delivery="after_current")
    await session.approve((await session.list_tickets())[0].id)
    assert await turn.result() == "thought"


@pytest.mark.sqlite
async def test_a_branch_is_refused(app, harness):
    session = await app.create_session(harness())
    await ask(session, "Hello.")
    with pytest.raises(Refused) as refusal:
        await session.branch()
    assert refusal.value.code == "runtime_unsupported"


@pytest.mark.parametrize(
    ("command", "why"),
    [("no-such-program", "no-such-program"), ("sh -c 'echo Log in. >&2; exit 3'", r"3\..*Log in")],
)
@pytest.mark.sqlite
@pytest.mark.needs("bwrap")
async def test_a_harness_that_does_not_start_says_why(app, command, why):
    with pytest.raises(TurnFailed, match=why) as failure:
        await app.run(Expert("coder", runtime=ACP(command)), "Hello.")
    assert failure.value.code == "harness_failed"


@pytest.mark.sqlite
async def test_what_its_tools_print_is_stored_without_its_key(app, harness):
    session = await app.create_session(harness({"KEY": "sk-0123456789"}))
    await (await session.prompt("!env")).result()
    [finished] = [event for event in await session.list_events() if event.type == "call.finished"]
    assert finished.result.text == "KEY=$KEY"


async def test_its_error_is_passed_on_without_its_key(app, harness):
    with pytest.raises(TurnFailed, match=r"Bad key \$KEY"):
        await app.run(harness({"KEY": "sk-0123456789"}), "!fail")
