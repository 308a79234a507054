"""A2A, called: the official SDK's server, and our own, as an expert."""

import asyncio
import socket
import sys

import pytest

from retinue import A2A, App, DefinitionError, Document, Expert, Limits, Team, TurnFailed
from retinue.testing import ScriptedModel, call
from tests.agent_protocols.a2a_client import url_of
from tests.agent_protocols.remote_agent import serving
from tests.agent_protocols.support import BOOK, repeat_result, stalled
from tests.support.provider import Stream

KINDS = {
    "streaming": {},
    "polled": {"streaming": False},
    "rest": {"binding": "HTTP+JSON"},
    "0.3": {"version": "0.3"},
}


@pytest.fixture
async def agent(request):
    async with serving(**KINDS[getattr(request, "param", "streaming")]) as agent:
        yield agent


@pytest.fixture
async def app(tmp_path):
    async with App(str(tmp_path / "retinue.db"), drain_timeout=0) as app:
        yield app


def remote(url, key="key-12345", **options):
    return Expert("remote", runtime=A2A(url, headers={"x-api-key": key}), **options)


async def ask(session, *content):
    return await (await session.prompt(list(content))).result()


async def until_followed(session):
    async for event in session.subscribe_events():
        if event.type == "model.replied" and event.calls[0].name == "a2a_follow":
            return


@pytest.mark.parametrize("agent", KINDS, indirect=True)
async def test_a_thread_is_one_context_in_which_a_question_keeps_its_task(app, agent):
    session = await app.create_session(remote(agent.url, instructions="Be brief."))
    assert await ask(session, "Hi") == "You said Hi"
    assert await ask(session, "Ask") == "Where?"
    assert await ask(session, "Oslo") == "You said Oslo"
    first, asked, answered = agent.messages
    assert "Be brief." in first.parts[0].text and len(asked.parts) == 1
    assert first.context_id == answered.context_id
    assert first.task_id != asked.task_id == answered.task_id
    assert agent.headers[0]["x-api-key"] == "key-12345"
    assert (await session.get_usage()).cost is None


async def test_files_go_both_ways_and_an_answer_needs_no_task(app, agent):
    session = await app.create_session(remote(f"{agent.url}/.well-known/agent-card.json"))
    answer = await ask(session, Document(b"1,2", "text/csv", "a.csv"), "Read")
    assert answer == "You said Read\n\n[File: a.csv]\n1,2"
    assert await ask(session, "Chat") == "Hello."


async def test_a_remote_agent_is_a_teams_member(app, agent):
    spawn = call("spawn_expert", expertId="remote", task="Hi")
    model = ScriptedModel(spawn, "Done.", "Done.")
    team = Team("team", Expert("lead", model=model), [remote(agent.url)])
    turn = await (await app.create_session(team)).prompt("Go")
    await turn.result()
    [member] = (await turn.get_run_tree()).children
    assert member.status == "succeeded"
    assert [part.text for part in agent.messages[0].parts] == ["Hi"]


async def test_a_failure_says_why_without_the_key_and_the_thread_goes_on(app, agent):
    session = await app.create_session(remote(agent.url))
    with pytest.raises(TurnFailed, match=r"is failed\. Bad \[secret\]"):
        await ask(session, "Fail")
    assert await ask(session, "Hi") == "You said Hi"


async def test_an_interrupt_cancels_the_task(app, agent):
    session = await app.create_session(remote(agent.url))
    turn = await session.prompt("Wait")
    await until_followed(session)
    await turn.interrupt()
    await agent.cancelled.wait()
    assert await ask(session, "Hi") == "You said Hi"


@pytest.mark.parametrize("agent", ["streaming", "polled"], indirect=True)
async def test_a_closed_app_leaves_the_task_for_the_next_to_follow(tmp_path, agent):
    database, expert = str(tmp_path / "retinue.db"), remote(agent.url)
    async with App(database, drain_timeout=0, on_restart="continue") as app:
        session = await app.create_session(expert)
        await session.prompt("Wait")
        await until_followed(session)
    async with App(database) as app:
        [turn] = await (await app.resume_session(expert, session.id)).list_turns()
        agent.go.set()
        assert await turn.result() == "You said Wait"
    assert len(agent.messages) == 1 and not agent.cancelled.is_set()


async def test_a_message_whose_task_never_came_is_sent_again_with_its_id(tmp_path, agent):
    database, expert = str(tmp_path / "retinue.db"), remote(agent.url)
    async with App(database, drain_timeout=0, on_restart="continue") as app:
        session = await app.create_session(expert)
        await session.prompt("Dawdle")
        await agent.working.wait()
    agent.go.set()
    async with App(database) as app:
        [turn] = await (await app.resume_session(expert, session.id)).list_turns()
        assert await turn.result() == "You said Dawdle"
    first, second = agent.messages
    assert (first.message_id, first.parts) == (second.message_id, second.parts)


async def test_a_killed_process_is_followed_by_one_that_does_not_send_again(tmp_path, agent):
    team, database = tmp_path / "team.yaml", str(tmp_path / "retinue.db")
    team.write_text(
        f"experts:\n remote:\n  runtime:\n    a2a: {agent.url}\n"
        "    headers: {x-api-key: '${REMOTE_KEY}'}\n"
    )
    async with App(database, on_restart="continue", drive=False) as app:
        session = await app.create_session(remote(agent.url))
        arguments = "run", str(team), "Wait", "--session", session.id, "--db", database
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "retinue.cli", *arguments, env={"REMOTE_KEY": "from-the-file"}
        )
        following = asyncio.create_task(until_followed(session))
        await asyncio.wait(
            [following, asyncio.create_task(process.wait())], return_when="FIRST_COMPLETED"
        )
        process.kill()
        await process.wait()
    agent.go.set()
    async with App(database) as app:
        [turn] = await (await app.resume_session(remote(agent.url), session.id)).list_turns()
        assert await turn.result() == "You said Wait"
    assert [headers["x-api-key"] for headers in agent.headers] == ["from-the-file"]


async def test_a_retinue_server_may_die_and_its_approvals_are_tickets_here(app, server, model):
    model.script(Stream("Lost", end="stall"), BOOK, BOOK, repeat_result)
    session = await app.create_session(remote(url_of(server), server.key))
    turn = await session.prompt("Book")
    await stalled(model)
    server.kill()
    await asyncio.to_thread(server.start)
    for answer in session.approve, session.deny:
        await turn.settled()
        [ticket] = await session.list_tickets()
        assert (ticket.tool, ticket.arguments) == ("book", {"city": "Oslo"})
        await answer(ticket.id)
    assert await turn.result() == "The call was denied, and did not run."
    assert model.requests[2].results == ["Booked in Oslo."]


async def test_a_wrong_key_or_address_fails_with_its_cause(tmp_path, server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{unused.getsockname()[1]}"
        async with (
            App(str(tmp_path / "retinue.db"), limits=Limits(model_attempts=1)) as app,
            serving(named_host="localhost") as elsewhere,
        ):
            causes = {url_of(server): "401", nowhere: "connection", elsewhere.url: "another server"}
            for url, cause in causes.items():
                with pytest.raises(TurnFailed, match=cause):
                    await ask(await app.create_session(remote(url)), "Hi")
    assert elsewhere.messages == []


@pytest.mark.parametrize(
    ("url", "headers"),
    [
        ("agent.example", {}),
        ("https://me:secret@agent.example", {}),
        (None, {}),
        ("https://agent.example", {"x-api-key": None}),
        ("https://agent.example", {"x-api-key": "secret\r\nx: y"}),
    ],
)
def test_a_mistaken_definition_is_refused_without_its_secret(url, headers):
    with pytest.raises(DefinitionError) as refusal:
        A2A(url, headers=headers)
    assert "secret" not in str(refusal.value)


def test_tools_that_it_could_never_call_are_refused():
    with pytest.raises(DefinitionError, match="cannot call our tools"):
        remote("https://agent.example", tools=[repeat_result])
