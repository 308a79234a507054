import pytest

from tests.server.flows import (
    confirmation,
    exchange,
    history,
    message,
    new_session,
    of,
    said,
    tool_result,
)
from tests.support.provider import Call

ENABLED = {"async_tools": {"type": "enabled"}}


def test_a_message_is_answered_while_calls_await_the_client(server, client):
    calls = [Call("ask_user"), Call("book", {"city": "Rome"})]
    server.provider.script(calls, "Nearly.", "Booked.", "Done.")
    session = new_session(client, "clerk", **ENABLED)
    assert session.async_tools.type == "enabled"
    question, booking = exchange(client, session, "Go")[-1].stop_reason.event_ids
    meanwhile = exchange(client, session, "Any news?")
    assert said(meanwhile) == ["Nearly."] and not of(meanwhile, "agent.tool_result")
    assert meanwhile[-1].stop_reason.event_ids == [question, booking]

    booked = exchange(client, session, confirmation(booking))
    assert (said(booked), booked[-1].stop_reason.event_ids) == (["Booked."], [question])
    assert server.provider.requests[-1].prompt.endswith("Booked in Rome.")
    done = exchange(client, session, tool_result(question, "A window seat."))
    assert (said(done), done[-1].stop_reason.type) == (["Done."], "end_turn")
    assert server.provider.requests[-1].prompt.endswith("A window seat.")
    assert client.beta.sessions.retrieve(session.id).async_tools.type == "enabled"
    assert history(client, session)[-len(done) :] == done


@pytest.mark.sqlite
def test_a_message_that_joins_a_turn_keeps_its_attachments(server, client):
    server.provider.script(Call("ask_user"), "Seen.")
    session = new_session(client, "clerk", **ENABLED)
    exchange(client, session, "Go")
    source = {"type": "text", "media_type": "text/plain", "data": "A memo"}
    sent = message("See this.")
    sent["content"].append({"type": "document", "source": source})
    echo, *_ = exchange(client, session, sent)
    assert [block.type for block in echo.content] == ["text", "document"]


@pytest.mark.sqlite
def test_without_them_a_message_waits(server, client):
    server.provider.script(Call("ask_user"))
    session = new_session(client, "clerk", async_tools={"type": "disabled"})
    exchange(client, session, "Go")
    assert said(exchange(client, session, "Any news?")) == []
    assert session.async_tools.type == "disabled"
