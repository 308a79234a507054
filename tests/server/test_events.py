import base64
from collections import Counter

import anthropic
import pytest
from anthropic.lib.sessions import accumulate_managed_agents_event

from tests.server.flows import (
    LOOKUP,
    after,
    calling,
    confirmation,
    delegating,
    exchange,
    frames,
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
from tests.support.files import PDF, picture
from tests.support.provider import Call, Status, Stream, Think


def test_a_chat_streams_the_events_that_are_later_listed(server, client):
    server.provider.script([Think("Hm."), "Hello there."], "Again.")
    session = new_session(client)
    with client.beta.sessions.events.stream(session.id) as stream:
        [sent] = send(client, session, message("Hi"))
        first = until(stream)
    second = exchange(client, session, "More")

    assert types(first) == [
        "user.message",
        "session.status_running",
        "session.thread_status_running",
        "span.model_request_start",
        "agent.thinking",
        "agent.message",
        "span.model_request_end",
        "session.thread_status_idle",
        "session.usage",
        "session.status_idle",
    ]
    assert sent == first[0] and first[-1].stop_reason.type == "end_turn"
    assert first[6].model_request_start_id == first[3].id
    assert first[6].model_usage.output_tokens == 20
    assert said(first + second) == ["Hello there.", "Again."]
    assert history(client, session) == first + second
    assert len({event.id for event in first + second}) == len(first + second)


def test_any_page_size_order_or_cursor_gives_the_same_events(server, client):
    calls = [Call("add", {"a": n, "b": 1}) for n in range(60)]
    server.provider.script(calling(*calls))
    session = new_session(client, "clerk")
    send(client, session, message("Add"), message("Queued"))
    with client.beta.sessions.events.stream(session.id, **after(0)) as stream:
        everything = until(stream)

    assert Counter(types(everything))["agent.tool_result"] == 120
    assert history(client, session, limit=37) == everything
    assert history(client, session, limit=37, order="desc") == everything[::-1]
    uses = history(client, session, limit=50, types=["agent.tool_use", "user.message"])
    assert uses == [e for e in everything if e.type in ("agent.tool_use", "user.message")]
    last = everything[-1].processed_at
    assert history(client, session, created_at_gte=last) == [
        event for event in everything if event.processed_at == last
    ]
    for n in (0, 3, 40, 130, len(everything) - 2):
        header = {"Last-Event-ID": everything[n].cursor}
        with client.beta.sessions.events.stream(session.id, extra_headers=header) as stream:
            assert until(stream) == everything[n + 1 :]


@pytest.mark.sqlite
def test_frames_name_their_type_and_cursor_and_a_bad_cursor_is_refused(server, client, http):
    server.provider.script("One\n\nevent: forged\ndata: {}")
    session = new_session(client)
    events = exchange(client, session, "Hi")
    path = f"/v1/sessions/{session.id}/events/stream"
    with http.stream("GET", path, params={"after": 0}) as response:
        for event, frame in zip(events, frames(response), strict=False):
            assert (frame["event"], frame["id"]) == (event.type, event.cursor)
            assert frame["data"]["type"] == event.type
    for cursor in ("soon", "7", "999.0", "-1.0"):
        assert http.get(path, params={"after": cursor}).status_code == 400


def test_previews_add_up_to_the_message_and_are_not_stored(server, client):
    server.provider.script(Stream([Think("Hm."), "One two three"], end="stall"))
    session = new_session(client)
    kinds = ["agent.message", "agent.thinking"]
    with client.beta.sessions.events.stream(session.id, event_deltas=kinds) as stream:
        send(client, session, message("Hi"))
        draft, started = None, []
        for event in stream:
            draft = accumulate_managed_agents_event(draft, event)
            started += [event.event.id] if event.type == "event_start" else []
            if draft and said([draft]) == ["One two three"]:
                break
        server.provider.release()
        rest = until(stream)
    assert started == [event.id for event in rest if event.type in kinds]
    assert not {"event_start", "event_delta"} & {*types(history(client, session))}


async def test_the_sdks_tool_runner_answers_a_custom_tool(server, client, key):
    @anthropic.beta_async_tool
    async def lookup(word: str) -> str:
        """Look a word up."""
        return word.upper()

    server.provider.script(calling(Call("lookup", {"word": "a"}), Call("lookup", {"word": "b"})))
    session = new_session(client, new_agent(client, tools=[LOOKUP]))
    send(client, session, message("Look"))
    async with server.client(key, "AsyncAnthropic") as runner:
        calls = runner.beta.sessions.events.tool_runner(session.id, tools=[lookup], max_idle=0.1)
        assert [(call.name, call.posted) async for call in calls] == [("lookup", True)] * 2
    assert said(history(client, session)) == ["A | B"]


def test_after_a_partial_answer_idle_comes_again_with_what_is_left(server, client):
    calls = Call("book", {"city": "Oslo"}), Call("book", {"city": "Rome"}), Call("ask_user")
    server.provider.script(calling(*calls))
    session = new_session(client, "clerk")
    asked = exchange(client, session, "Go")
    oslo, rome = of(asked, "agent.tool_use")
    [question] = of(asked, "agent.custom_tool_use")
    assert (oslo.evaluated_permission, question.evaluated_permission) == ("ask", "allow")
    assert asked[-1].stop_reason.event_ids == [oslo.id, rome.id, question.id]

    denied = exchange(client, session, confirmation(rome.id, "deny", deny_message="Too hot."))
    assert denied[-1].stop_reason.event_ids == [oslo.id, question.id]
    assert exchange(client, session, confirmation(oslo.id))[-1].stop_reason.event_ids == [
        question.id
    ]
    [answer] = said(exchange(client, session, tool_result(question.id, "Yes.")))
    assert answer.startswith("Booked in Oslo. | ") and "Too hot." in answer

    stored = history(client, session)
    assert send(client, session, confirmation(oslo.id))[0].result == "allow"
    with pytest.raises(anthropic.ConflictError, match="another answer"):
        send(client, session, confirmation(oslo.id, "deny"))
    assert history(client, session) == stored


def test_an_answer_may_come_while_the_session_is_still_running(server, client):
    def coordinator_is_slow(request):
        if "Delegate." in request.instructions and request.of("call") and request.results:
            return Stream("Started.", end="stall")
        return delegating("clerk", calling(Call("ask_user")))(request)

    server.provider.script(coordinator_is_slow)
    session = new_session(client, "office")
    with client.beta.sessions.events.stream(session.id) as stream:
        send(client, session, message("Go"))
        events = until(stream, "agent.custom_tool_use")
        assert client.beta.sessions.retrieve(session.id).status == "running"
        send(client, session, tool_result(events[-1].id, "Blue."))
        server.provider.release()
        events += until(stream)
    assert of(events, "agent.thread_message_received")[0].content[0].text == "Blue."
    assert events[-1].stop_reason.type == "end_turn"


def test_a_batch_commits_whole_or_not_at_all(server, client):
    server.provider.script(calling(Call("book", {"city": "Oslo"})))
    session = new_session(client, "clerk")
    [ticket] = exchange(client, session, "Go")[-1].stop_reason.event_ids
    stored = history(client, session)
    for bad in (confirmation("call_unknown"), tool_result(ticket, "Wrong kind"), message(" ")):
        with pytest.raises(anthropic.APIStatusError):
            send(client, session, message("Lost"), confirmation(ticket), bad)
    with pytest.raises(anthropic.BadRequestError, match="queued_prompts"):  # RETINUE_LIMITS has 50.
        send(client, session, *[message("Lost")] * 52)
    assert history(client, session) == stored


def test_a_prompt_behind_a_ticket_is_told_what_it_waits_for(server, client):
    server.provider.script(Call("book", {"city": "Oslo"}), "Second.")
    session = new_session(client, "clerk")
    waiting = exchange(client, session, "Go")[-1].stop_reason
    assert exchange(client, session, "Hello?")[-1].stop_reason == waiting

    events = exchange(client, session, {"type": "user.interrupt"})
    [result] = of(events, "agent.tool_result")
    assert result.is_error and [result.tool_use_id] == waiting.event_ids
    assert said(events) == ["Second."]


def test_an_interrupt_stops_the_turn_and_the_session_goes_on(server, client):
    server.provider.script(Stream("Never", end="stall"), "Next.")
    session = new_session(client)
    with client.beta.sessions.events.stream(session.id) as stream:
        send(client, session, message("Hi"))
        assert server.provider.stalled.wait(60)
        [sent] = send(client, session, {"type": "user.interrupt"})
        events = until(stream)

    assert of(events, "user.interrupt") == [sent] and not said(events)
    assert of(events, "span.model_request_end")[0].is_error
    assert events[-1].stop_reason.type == "end_turn"
    assert send(client, session, {"type": "user.interrupt"})[0].type == "user.interrupt"
    assert said(exchange(client, session, "Again")) == ["Next."]


def test_a_retry_shows_as_rescheduled_and_a_failure_as_an_error(server, client):
    server.provider.script(Status(429), "Made it.", Status(401))
    session = new_session(client)
    retried, failed = exchange(client, session, "One"), exchange(client, session, "Two")

    assert [type for type in types(retried) if type.startswith("session.status")] == [
        f"session.status_{status}" for status in ("running", "rescheduled", "running", "idle")
    ]
    [passing], [lasting] = of(retried, "session.error"), of(failed, "session.error")
    assert (passing.error.type, passing.error.retry_status.type) == (
        "model_rate_limited_error",
        "retrying",
    )
    assert lasting.error.retry_status.type == "exhausted" and "API key" in lasting.error.message
    assert failed[-1].stop_reason.type == "retries_exhausted"


@pytest.mark.sqlite
def test_a_models_refusal_is_the_stop_reason(server, client):
    server.provider.script(Stream("No.", end="refusal"))
    events = exchange(client, new_session(client), "Hi")
    assert events[-1].stop_reason.type == events[-1].stop_details.type == "refusal"
    assert not of(events, "session.error")


def test_a_system_message_applies_to_its_turn_and_those_after(server, client):
    server.provider.script(lambda request: request.instructions)
    session = new_session(client, new_agent(client, system="Be brief."))
    system = {"type": "system.message", "content": [{"type": "text", "text": "Be kind."}]}
    events = exchange(client, session, "Hi", system) + exchange(client, session, "Again")
    assert types(events)[:2] == ["user.message", "system.message"]
    assert said(events) == ["Be brief.\n\nBe kind."] * 2
    with pytest.raises(anthropic.BadRequestError, match="comes last"):
        send(client, session, system, message("Hi"))


@pytest.mark.sqlite
def test_images_and_documents_reach_the_model(server, client):
    def user(*blocks):
        return {"type": "user.message", "content": list(blocks)}

    data = base64.b64encode(picture()).decode()
    png = {"type": "base64", "media_type": "image/png", "data": data}
    pdf = client.beta.files.upload(file=("a.pdf", PDF, "application/pdf"))
    document = {"type": "document", "source": {"type": "file", "file_id": pdf.id}, "title": "A"}
    server.provider.script("Seen.")
    session = new_session(client)
    events = exchange(client, session, user({"type": "image", "source": png}, document))
    assert len(server.provider.requests[0].of("file")) == 2
    assert [block.source.media_type for block in events[0].content] == [
        "image/png",
        "application/pdf",
    ]
    for event, named in (
        (user({"type": "image", "source": {**png, "data": "é"}}), "base64"),
        (user({"type": "image", "source": {"type": "url", "url": server.url}}), "url source"),
    ):
        with pytest.raises(anthropic.BadRequestError, match=named):
            send(client, session, event)


def test_a_use_that_awaits_approval_shows_the_arguments_that_will_run(server, client):
    server.provider.script(calling(Call("book", {"city": "Oslo"})))
    [use] = of(exchange(client, new_session(client, "clerk"), "Go"), "agent.tool_use")
    assert (use.evaluated_permission, use.input) == ("ask", {"city": "Oslo", "nights": 1})
