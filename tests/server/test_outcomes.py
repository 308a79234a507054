"""Outcomes and advisors, through the SDK."""

import anthropic
import pytest

from tests.outcomes.support import grade
from tests.server.flows import (
    calling,
    exchange,
    history,
    message,
    new_agent,
    new_session,
    of,
    said,
    send,
    types,
    until,
)
from tests.support.provider import Call, Status, Stream

START, ONGOING, END = (f"span.outcome_evaluation_{x}" for x in ("start", "ongoing", "end"))
INTERRUPT = {"type": "user.interrupt"}
ADVISOR = {"type": "advisor", "model": "claude-opus-4-5"}


def outcome(rubric="- It rhymes.", **fields):
    rubric = {"type": "text", "content": rubric} if isinstance(rubric, str) else rubric
    return {"type": "user.define_outcome", "description": "A poem", "rubric": rubric, **fields}


def standing(client, session):
    evaluations = client.beta.sessions.retrieve(session.id).outcome_evaluations
    return [(each.result, each.iteration, bool(each.completed_at)) for each in evaluations]


def test_an_outcome_is_worked_on_until_it_is_satisfied(server, client):
    verdict = Stream(grade("needs_revision", "No rhyme."), input_tokens=7)
    server.provider.script("Prose.", verdict, "Moon, June.", grade("satisfied", "It rhymes."))
    session = new_session(client)
    events = exchange(client, session, outcome())
    assert [each for each in types(events) if "model_request" not in each] == [
        "user.define_outcome",
        *("session.status_running", "session.thread_status_running"),
        *("agent.message", START, ONGOING, END) * 2,
        *("session.thread_status_idle", "session.usage", "session.status_idle"),
    ]
    assert events == history(client, session) == history(client, session, order="desc")[::-1]
    assert len({event.id for event in events}) == len(events)
    defined, starts, ends = events[0], of(events, START), of(events, END)
    assert (defined.max_iterations, defined.rubric.content) == (3, "- It rhymes.")
    assert {each.outcome_id for each in (*starts, *ends)} == {defined.outcome_id}
    assert [each.outcome_evaluation_start_id for each in ends] == [each.id for each in starts]
    assert [(each.iteration, each.result, each.usage.input_tokens) for each in ends] == [
        (0, "needs_revision", 7),
        (1, "satisfied", 100),
    ]
    assert events[-1].stop_reason.type == "end_turn"
    [listed] = client.beta.sessions.list()
    [evaluation] = listed.outcome_evaluations
    assert (evaluation.outcome_id, evaluation.description) == (defined.outcome_id, "A poem")
    assert (evaluation.explanation, standing(client, session)) == (
        "It rhymes.",
        [("satisfied", 1, True)],
    )
    assert len(client.beta.sessions.threads.list(session.id).data) == 1


@pytest.mark.sqlite
def test_the_session_shows_each_stage_and_an_interrupt_ends_it(server, client):
    provider, stall = server.provider, Stream("Slow", end="stall")
    provider.script("Prose.", stall)
    session = new_session(client, initial_events=[outcome(max_iterations=5)])
    assert [each.result for each in session.outcome_evaluations] in (["running"], ["pending"])
    assert provider.stalled.wait(60)
    [echo] = send(client, session, outcome())
    assert echo.outcome_id.startswith("outc_")
    assert standing(client, session) == [("evaluating", 0, False), ("pending", 0, False)]
    events = exchange(client, session, INTERRUPT, INTERRUPT)
    began = [(each.result, bool(each.outcome_evaluation_start_id)) for each in of(events, END)]
    assert began == [("interrupted", True), ("interrupted", False)]
    assert standing(client, session) == [("interrupted", 0, True)] * 2


@pytest.mark.sqlite
def test_a_message_steers_the_work_on_an_outcome(server, client):
    server.provider.script(Stream("Prose.", end="stall"), "Signed.", grade("satisfied"))
    session = new_session(client, initial_events=[outcome()])
    assert server.provider.stalled.wait(60)
    with client.beta.sessions.events.stream(session.id) as stream:
        send(client, session, message("Sign it."))
        server.provider.release()
        assert said(until(stream)) == ["Prose.", "Signed."]
    assert "<answer>\nSigned." in server.provider.requests[-1].prompt


@pytest.mark.sqlite
def test_a_rubric_can_be_a_file_as_people_save_it(server, client):
    session, upload = new_session(client), client.beta.files.upload
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        server.provider.script("Café.", grade("needs_revision"), "Sorry.")
        file = upload(file=("rubric.md", "- Café\r\n".encode(encoding)))
        rubric = {"type": "file", "file_id": file.id}
        events = exchange(client, session, outcome(rubric, max_iterations=1))
        assert events[0].rubric.content == "- Café\r\n"
        assert (of(events, END)[0].result, said(events)[-1]) == ("max_iterations_reached", "Sorry.")
    for content, cause in ("Café".encode("cp1252"), "not UTF-8"), (b"%PDF-1", "not text"):
        rubric = {"type": "file", "file_id": upload(file=("rubric", content)).id}
        with pytest.raises(anthropic.BadRequestError, match=cause):
            send(client, session, outcome(rubric))
    for event, named in (outcome(" "), "rubric"), (outcome(max_iterations=21), "max_iterations"):
        with pytest.raises(anthropic.BadRequestError, match=named):
            send(client, session, event)
    with server.client(server.new_key()) as stranger, pytest.raises(anthropic.NotFoundError):
        send(stranger, new_session(stranger), outcome({"type": "file", "file_id": file.id}))


@pytest.mark.parametrize(
    "roster",
    [
        {"type": "coordinator", "agents": [ADVISOR]},
        {"type": "coordinator", "agents": [{"type": "self"}, ADVISOR]},
        {
            "type": "multiagent_20261001",
            "subagents": {"type": "disabled"},
            "advisor": {"type": "enabled", "model": ADVISOR["model"]},
        },
    ],
    ids=["alone", "with a member", "enabled"],
)
@pytest.mark.sqlite
def test_a_consultation_is_a_thread_that_ends_with_its_advice(server, client, roster):
    server.provider.script(Call("advisor"), Stream("Use a queue.", input_tokens=7), calling())
    agent = client.beta.agents.update(new_agent(client, multiagent=roster).id, system="Design.")
    session = new_session(client, agent)
    assert ADVISOR["model"] in session.agent.multiagent.to_json()
    events = exchange(client, session, "A mail service")
    named = [e for e in events if "anthropic.advisor" in e.to_dict().values()]
    assert types(named) == [
        "session.thread_created",
        "session.thread_status_running",
        "agent.thread_message_received",
        "session.thread_status_idle",
        "session.thread_status_terminated",
    ]
    assert named[2].content[0].text == "Use a queue." and said(events) == ["Use a queue."]
    assert len({event.id for event in events}) == len(events) and events == history(client, session)
    asked = server.provider.requests[1]
    assert asked.body["model"] == ADVISOR["model"] and "A mail service" in asked.prompt
    _, thread = client.beta.sessions.threads.list(session.id)
    assert (thread.agent.to_dict(), thread.status) == (ADVISOR, "terminated")
    assert thread.usage.input_tokens == 7


@pytest.mark.sqlite
def test_an_advisor_that_is_down_does_not_fail_the_turn(server, client):
    server.provider.script(Call("advisor"), Status(400), "On my own.")
    roster = {"type": "coordinator", "agents": [ADVISOR]}
    events = exchange(client, new_session(client, new_agent(client, multiagent=roster)), "Go")
    assert (said(events), events[-1].stop_reason.type) == (["On my own."], "end_turn")
    assert not of(events, "session.error")
    for agents, why in ([ADVISOR] * 2, "one advisor"), ([ADVISOR | {"model": "x"}], "model: 'x'"):
        with pytest.raises(anthropic.BadRequestError, match=why):
            new_agent(client, multiagent={"type": "coordinator", "agents": agents})


@pytest.mark.sqlite
def test_inference_geo_reaches_anthropic_from_the_agent_its_advisor_and_its_grader(server, client):
    server.provider.script(Call("advisor"), "Rhyme.", "Moon, June.", grade("satisfied"))
    model = {"id": "claude-sonnet-4-6", "inference_geo": "us"}
    agent = new_agent(client, model=model, multiagent={"type": "coordinator", "agents": [ADVISOR]})
    assert agent.model.inference_geo == "us"
    exchange(client, new_session(client, agent), outcome())
    assert [each.body.get("inference_geo") for each in server.provider.requests] == ["us"] * 4
    with pytest.raises(anthropic.BadRequestError, match="inference_geo: only Anthropic"):
        new_agent(client, model={"id": "quick", "inference_geo": "us"})
