"""Turns in the official client."""

import base64
from pathlib import Path

from markdown_it import MarkdownIt

from tests.ag_ui.front_end import COLOUR, path, result, start_node, user
from tests.support.files import PDF, picture
from tests.support.provider import Call, Status, Stream, Think

PAINT = Call("set_colour", {"colour": "teal"})


def test_the_official_client_completes_a_turn_with_a_front_end_tool(model, page, api):
    model.script([Think("They want teal."), "One moment.", PAINT], "It is teal now.")

    asked = page.run("Make it teal", tools=[COLOUR])
    [id] = asked.outcome["pendingToolCallIds"]
    [call] = page.messages[-1]["toolCalls"]
    assert (call["id"], call["function"]) == (id, {"name": "set_colour", "arguments": PAINT.text})
    assert model.requests[0].body["tools"][-2]["input_schema"] == COLOUR["parameters"]

    answered = page.run(result(id, "Painted."), tools=[COLOUR])
    assert answered.outcome == {"type": "success"}
    assert model.requests[1].results == ["Painted."]
    assert page.shown == [
        ("user", "Make it teal"),
        ("reasoning", "They want teal."),
        ("assistant", "One moment."),
        ("tool", "Painted."),
        ("assistant", "It is teal now."),
    ]
    assert not asked.of("MESSAGES_SNAPSHOT") + answered.of("MESSAGES_SNAPSHOT")
    [usage] = answered[-1]["usage"]
    assert (usage["provider"], usage["inputTokens"], usage["outputTokens"]) == (
        "anthropic",
        100,
        20,
    )
    [turn] = api.get(f"/v1/retinue/sessions/{asked.session_id}/turns").json()["data"]
    assert (turn["request_id"], turn["status"]) == (asked[0]["runId"], "succeeded")


def test_the_example_in_the_docs_runs(server, model):
    model.script(PAINT, "It is teal now.")
    text = (Path(__file__).parents[2] / "docs/guides/ag-ui.md").read_text(encoding="utf-8")
    [example] = [token.content for token in MarkdownIt().parse(text) if token.info == "js"]
    example = example.replace("http://127.0.0.1:8420", server.url)
    with start_node(example, RETINUE_API_KEY=server.key) as node:
        assert node.stdout.read() == "Painting the page teal\nIt is teal now.\n"


def test_text_and_thinking_arrive_before_the_model_has_finished(model, page):
    model.script(Stream([Think("Let me see."), "Hello there"], end="stall"))
    run = page.run(
        "Hi", on_event=lambda e: e.get("delta", "").endswith("there") and model.release()
    )
    assert page.shown[1:] == [("reasoning", "Let me see."), ("assistant", "Hello there")]
    assert run.outcome == {"type": "success"}


def test_the_agents_own_tools_show_their_calls_progress_and_results(model, page, tmp_path):
    go = tmp_path / "go"
    model.script([Call("wait_for", {"file": str(go)}), Call("add", {"a": "x"})], "Done.")
    run = page.run("Wait", on_event=lambda e: e["type"] == "ACTIVITY_SNAPSHOT" and go.touch())
    waited, added = (event["toolCallId"] for event in run.of("TOOL_CALL_START"))
    assert run.of("ACTIVITY_SNAPSHOT")[0]["content"] == {"toolCallId": waited, "text": "Waiting"}
    results = {m["toolCallId"]: m for m in page.messages if m["role"] == "tool"}
    assert results[waited]["content"] == "It is there."
    assert [results[id]["metadata"]["outcome"] for id in (waited, added)] == ["ok", "error"]


def test_tools_and_context_last_as_long_as_the_client_sends_them(model, page):
    model.script(Call("set_colour"), PAINT, "Done.", "Bye.")
    rule = {"id": "rule", "role": "system", "content": "Be brief."}

    def at(place):
        return [{"description": "The page", "value": place}]

    [id] = page.run(rule, "Go", tools=[COLOUR], context=at("/cart")).outcome["pendingToolCallIds"]
    page.run(result(id, "", error="No paint."), context=at("/till"))
    page.run("Thanks")
    first, second, third, fourth = model.requests
    assert "'colour' is a required property" in second.results[0]
    assert third.results == ["No paint."]
    assert third.body["messages"][-1]["content"][0]["is_error"]
    assert ["set_colour" in each.tools for each in model.requests] == [True, True, False, False]
    assert "The page:\n/cart" in first.instructions
    assert "/till" in third.instructions and "/cart" not in third.instructions
    assert fourth.instructions == "Be brief."


def test_a_client_can_run_an_external_tool_that_the_agent_declares(model, page):
    model.script(Call("ask_user"), "Noted.")
    tools = [{"name": "ask_user", "description": "Ours"}]
    [id] = page.run("Ask me", tools=tools).outcome["pendingToolCallIds"]
    assert page.run(result(id, "Blue"), tools=tools).text == "Noted."
    assert model.requests[0].tools.count("ask_user") == 1


def test_results_can_come_one_run_at_a_time(model, page):
    model.script([PAINT, PAINT], "Both done.")
    first, second = page.run("Twice", tools=[COLOUR]).outcome["pendingToolCallIds"]
    run = page.run(result(second, "2"), tools=[COLOUR])
    assert run.outcome["pendingToolCallIds"] == [first] == [run[1]["toolCallId"]]
    assert page.run(result(first, "1"), tools=[COLOUR]).text == "Both done."
    assert model.requests[1].results == ["1", "2"]
    assert [c["function"]["arguments"] for c in page.messages[1]["toolCalls"]] == [PAINT.text] * 2


def test_a_message_in_place_of_a_result_ends_the_waiting_turn(model, page):
    model.script(PAINT, "As you wish.")
    page.run("Make it teal", tools=[COLOUR])
    assert page.run("Never mind").text == "As you wish."
    assert [role for role, _ in page.shown] == ["user", "assistant", "tool", "user", "assistant"]
    assert page.messages[2]["metadata"] == {"outcome": "cancelled"}


def test_a_message_that_comes_with_a_result_runs_after_that_turn(model, page):
    model.script(PAINT, PAINT, "Painted. ", "Welcome.")
    [id] = page.run("Make it teal", tools=[COLOUR]).outcome["pendingToolCallIds"]
    [id] = page.run(result(id, "Again"), "Thanks", tools=[COLOUR]).outcome["pendingToolCallIds"]
    assert page.run(result(id, "Done"), tools=[COLOUR]).text == "Painted. Welcome."
    assert model.requests[-1].prompt == "Thanks"


def test_what_a_retried_model_call_had_streamed_is_taken_back(model, page):
    broken = Stream([Think("Doubt"), "Wrong"], end="stall")
    model.script(broken, "Right.")

    def break_off(event):
        if event.get("delta") == "Wrong":
            assert model.stalled.wait(60)
            broken.end = "error"
            model.release()

    assert page.run("Go", on_event=break_off).text == "WrongRight."
    assert page.shown == [("user", "Go"), ("assistant", "Right.")]


def test_a_failure_is_a_run_error_and_the_thread_goes_on(model, page):
    model.script(Status(400, "No such model."), "Here.")
    failed = page.run("First")
    assert failed.code and "No such model." in failed[-1]["message"]
    assert page.run("Second").text == "Here."
    assert [item.text for item in model.requests[-1].items] == ["First", "Second"]


def test_a_turn_that_is_interrupted_elsewhere_is_cancelled(model, page, api):
    model.script(Stream("Unfinished", end="stall"))
    seen = []

    def interrupt(event):
        seen.append(event)
        if event["type"] == "TEXT_MESSAGE_CONTENT":
            turns = f"/v1/retinue/sessions/{seen[0]['metadata']['sessionId']}/turns"
            api.post(f"{turns}/{api.get(turns).json()['data'][0]['id']}/interrupt")

    assert page.run("Go", on_event=interrupt).outcome == {"type": "cancelled"}
    assert page.shown == [("user", "Go")]


def test_a_structured_answer_is_the_runs_result(model, new_page):
    model.script('{"sum": 3}')
    assert new_page("counter").run("1 + 2")[-1]["result"] == {"sum": 3}


def test_attachments_reach_the_model_and_come_back_while_they_fit(model, page):
    def image(size):
        value = base64.b64encode(picture() + bytes(size)).decode()
        return {
            "type": "image",
            "source": {"type": "data", "value": value, "mimeType": "image/png"},
        }

    value = base64.b64encode(PDF).decode()
    source = {"type": "data", "value": value, "mimeType": "application/pdf"}
    paper = {"type": "document", "source": source, "metadata": {"filename": "a.pdf"}}
    text = {"type": "text", "text": "Look"}
    model.script("Seen.")
    page.run(user([text, image(4 * 2**20 + 1), image(3), paper]))
    assert len(model.requests[0].of("file")) == 3
    (page := page.reloaded()).run()
    assert page.shown[0] == ("user", [text, image(3), paper])


def test_a_stored_agent_takes_front_end_tools(model, new_page, api):
    agent = api.post("/v1/agents", json={"name": "Painter", "model": "default"}).json()
    model.script(PAINT, "Done.")
    page = new_page(agent["id"])
    [id] = page.run("Go", tools=[COLOUR]).outcome["pendingToolCallIds"]
    run = page.run(result(id, "Painted."), tools=[COLOUR])
    assert run.text == "Done."
    session = api.get(f"/v1/sessions/{run.session_id}").json()
    assert session["metadata"] == {"ag_ui_thread_id": page.thread}
    events = api.get(f"/v1/sessions/{run.session_id}/events").json()["data"]
    assert "agent.custom_tool_use" in [event["type"] for event in events]


def test_a_stop_ends_the_run_that_it_names_and_no_later_one(model, page, api):
    model.script(Stream("On and", end="stall"), Stream("Once more", end="stall"))
    answers = []

    def stopping(after, **run):
        def on_event(event):
            if event.get("delta", "").endswith(after):
                body = {"threadId": page.thread, **run}
                answers.append(api.post(f"{path('clerk')}/stop", json=body).json())

        return on_event

    stopped = page.run("Talk", runId="first", on_event=stopping("and", runId="first"))
    assert stopped.outcome == {"type": "cancelled"}

    def late_and_then_all(event):
        stopping("more", runId="first")(event)
        stopping("more", runId="unknown")(event)
        stopping("more")(event)

    assert page.run("Again", on_event=late_and_then_all).outcome == {"type": "cancelled"}
    turns = api.get(f"/v1/retinue/sessions/{stopped.session_id}/turns").json()["data"]
    first, late, unknown, second = answers
    assert [first, second] == [{"turn_ids": [turn["id"]]} for turn in turns]
    assert (late, unknown["error"]["type"]) == ({"turn_ids": []}, "not_found_error")
