import json

import anthropic
import pytest

from tests.server.flows import (
    LOOKUP,
    TOOLSET,
    after,
    calling,
    confirmation,
    delegating,
    exchange,
    history,
    message,
    new_agent,
    new_session,
    of,
    said,
    send,
    tool_result,
    types,
    until,
)
from tests.support.provider import Call, Stream


def team(client, **member_fields):
    member = new_agent(client, "Writer", **member_fields)
    roster = {"type": "coordinator", "agents": [member.id]}
    return new_session(client, new_agent(client, "Lead", system="Delegate.", multiagent=roster))


@pytest.mark.needs("bwrap")
def test_a_members_request_is_confirmed_from_the_sessions_stream(server, client):
    write = Call("write", {"file_path": "note.txt", "content": "Hi"})
    server.provider.script(delegating("Writer", calling(write)))
    asking = {**TOOLSET, "default_config": {"permission_policy": {"type": "always_ask"}}}
    session = team(client, tools=[asking])
    asked = exchange(client, session, "Go")

    threads = client.beta.sessions.threads
    root, member = threads.list(session.id, limit=1)
    assert (root.agent.name, root.parent_thread_id) == ("Lead", None)
    assert (member.agent.name, member.parent_thread_id) == ("Writer", root.id)
    statuses = [event for event in asked if event.type.startswith("session.thread_status")]
    assert (statuses[0].session_thread_id, statuses[0].agent_name) == (root.id, "Lead")
    assert of(asked, "session.thread_created")[0].session_thread_id == member.id
    [use] = [event for event in of(asked, "agent.tool_use") if event.name == "write"]
    assert (use.session_thread_id, use.evaluated_permission) == (member.id, "ask")
    assert asked[-1].stop_reason.event_ids == [use.id]

    done = exchange(client, session, confirmation(use.id))
    assert done[0].session_thread_id == member.id and said(done) == ["Finished."]
    [report] = of(done, "agent.thread_message_received")
    assert report.from_agent_name == "Writer" and "note.txt" in report.content[0].text
    assert history(client, session) == asked + done
    assert list(threads.events.list(root.id, session_id=session.id)) == asked + done

    own = list(threads.events.list(member.id, session_id=session.id, limit=4))
    assert of(own, "agent.thread_message_received")[0].content[0].text == "Do it."
    assert of(own, "agent.tool_use")[0].session_thread_id is None
    assert said(own) == [report.content[0].text] and "session.status_idle" not in types(own)
    with threads.events.stream(member.id, session_id=session.id, **after(0)) as stream:
        assert [next(stream) for _ in own] == own
    assert threads.retrieve(member.id, session_id=session.id).usage.output_tokens == 40


def test_one_member_is_interrupted_and_the_coordinator_goes_on(server, client):
    server.provider.script(delegating("Writer", lambda request: Stream("Slow", end="stall")))
    session, threads = team(client), client.beta.sessions.threads
    with client.beta.sessions.events.stream(session.id) as stream:
        send(client, session, message("Go"))
        until(stream, "agent.message")
        _, member = threads.list(session.id, statuses=["running"])
        with pytest.raises(anthropic.ConflictError, match="has work"):
            threads.archive(member.id, session_id=session.id)
        with pytest.raises(anthropic.NotFoundError):
            send(client, session, {"type": "user.interrupt", "session_thread_id": "thr_none"})
        [sent] = send(client, session, {"type": "user.interrupt", "session_thread_id": member.id})
        events = until(stream)
    assert sent.session_thread_id == member.id and of(events, "user.interrupt") == [sent]
    assert said(events) == ["Finished."]


def test_an_archived_thread_takes_no_more_work(server, client):
    server.provider.script(delegating("Writer", lambda request: "Done."))
    session, threads = team(client), client.beta.sessions.threads
    exchange(client, session, "Go")
    root, member = threads.list(session.id)

    archived = threads.archive(member.id, session_id=session.id)
    assert archived.status == "terminated" and archived.archived_at
    assert list(threads.list(session.id, statuses=["terminated"])) == [archived]
    last = history(client, session)[-1]
    assert (last.type, last.agent_name) == ("session.thread_status_terminated", "Writer")
    server.provider.script(calling(Call("continue_expert", {"contextId": member.id, "task": "X"})))
    assert json.loads(*said(exchange(client, session, "More")))["error"] == "context_archived"
    with pytest.raises(anthropic.ConflictError, match="root thread"):
        threads.archive(root.id, session_id=session.id)


def test_an_inline_agent_has_the_coordinators_tools_and_the_role_that_it_is_given(server, client):
    roster = {"type": "multiagent_20261001"}
    agent = new_agent(client, system="Delegate.", tools=[LOOKUP], multiagent=roster)
    assert agent.multiagent.subagents.inline_agents.type == "enabled"
    server.provider.script(delegating("inline", calling(Call("lookup", {"word": "a"}))))
    session = new_session(client, agent)
    [id] = exchange(client, session, "Go")[-1].stop_reason.event_ids
    assert said(exchange(client, session, tool_result(id, "A")))[-1] == "Finished."
    _, member = client.beta.sessions.threads.list(session.id)
    assert (member.agent.type, member.agent.tools) == ("inline", agent.tools)
    change = {"subagents": {"type": "enabled", "predefined_agents": [new_agent(client).id]}}
    subagents = client.beta.agents.update(agent.id, multiagent=roster | change).multiagent.subagents
    assert (len(subagents.predefined_agents), subagents.inline_agents.type) == (1, "enabled")
