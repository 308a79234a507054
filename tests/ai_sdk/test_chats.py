"""Chats in the official client."""

import base64

from tests.ai_sdk.chat import outline
from tests.server.flows import calling, delegating
from tests.support.files import PDF, picture
from tests.support.provider import Call, Status, Stream, Think

BOOK = Call("book", {"city": "Oslo"})


def test_reasoning_text_and_a_tool(model, chat):
    model.script([Think("A sum."), "One moment.", Call("add", {"a": 1, "b": 2})], "It is 3.", "Bye")
    chat.send("1 + 2?")
    [call] = chat.parts("tool-add")
    assert (call["input"], call["output"]) == ({"a": 1, "b": 2}, "3")
    assert chat.send("Thanks").shown == [
        ["1 + 2?"],
        ["A sum.", "One moment.", "tool-add output-available", "It is 3."],
        ["Thanks"],
        ["Bye"],
    ]
    assert (chat.state["calls"], chat.state["finishReason"]) == ([], "stop")
    assert chat.agrees_with_the_server()


def test_approvals_are_answered_together_and_the_same_message_goes_on(model, chat):
    model.script(calling(BOOK, Call("book", {"city": "Rome"})))
    oslo, rome = chat.send("Book both").parts("tool-book")
    assert chat.messages[-1]["metadata"]["status"] == "awaiting" and chat.agrees_with_the_server()
    chat = chat.reloaded().approve(oslo).approve(rome, False, reason="Too dear")
    *calls, answer = chat.shown[1]
    assert calls == ["tool-book output-available", "tool-book output-denied"]
    assert "Booked in Oslo." in answer and "Too dear" in answer
    assert len(chat.state["sent"]) == 1 and chat.agrees_with_the_server()


def test_an_answer_that_comes_second_gets_what_really_happened(model, chat, api):
    model.script(calling(BOOK))
    [call] = chat.send("Book").parts("tool-book")
    api.post(f"/v1/retinue/sessions/{chat.session_id}/tickets/{call['toolCallId']}/approve")
    assert chat.approve(call, False).shown[1] == ["tool-book output-available", "Booked in Oslo."]
    assert chat.agrees_with_the_server()


def test_the_page_runs_an_external_tool_once_and_never_one_of_the_servers(model, chat):
    model.script(calling(Call("ask_user"), BOOK))
    [asked] = chat.send("Ask").parts("tool-ask_user")
    chat.do("addToolOutput", {"toolCallId": asked["toolCallId"], "output": {"nights": 2}})
    chat.approve(*chat.parts("tool-book"))
    assert chat.shown[1][-1] == '{"nights": 2} | Booked in Oslo.'
    assert chat.parts("tool-ask_user")[0]["output"] == {"nights": 2}
    assert chat.do("resumeStream").state["calls"] == ["ask_user"] and chat.agrees_with_the_server()


def test_a_members_approval_is_asked_in_the_teams_message(model, new_chat):
    model.script(delegating("clerk", calling(BOOK)))
    chat = new_chat("office").send("Go")
    [call] = chat.parts("tool-book")
    assert call["toolMetadata"] == {"expert": "clerk"} and chat.agrees_with_the_server()
    assert chat.approve(call).shown[1][-1] == "Finished."
    [member] = chat.parts("data-member")
    did = {"expert": "clerk", "task": "Do it.", "status": "succeeded", "answer": "Booked in Oslo."}
    assert member["data"] == did and chat.agrees_with_the_server()


def test_a_new_message_gives_up_a_turn_that_awaits_the_user(model, chat):
    model.script(BOOK, "As you like.")
    chat.send("Book").send("Never mind")
    assert chat.shown[-1] == ["As you like."]
    assert outline(chat.history()[1]) == ["tool-book output-error"]


def test_files_reach_the_model_and_come_back_in_the_history(model, chat):
    def file(data, type, **more):
        url = f"data:{type};base64,{base64.b64encode(data).decode()}"
        return {"type": "file", "mediaType": type, "url": url, **more}

    model.script("Seen.")
    files = [file(picture(), "image/png"), file(PDF, "application/pdf", filename="a.pdf")]
    assert chat.send("Look", files=files).agrees_with_the_server()
    assert len(model.requests[0].of("file")) == 2


def test_progress_and_a_structured_answer_are_data(model, new_chat, tmp_path):
    model.script(calling(Call("wait_for", {"file": str(tmp_path / "flag")})))
    chat = new_chat().send("Wait", until="Waiting")
    (tmp_path / "flag").touch()
    assert chat.do().state["data"][0]["type"] == "data-progress" and chat.agrees_with_the_server()
    model.script('{"sum": 3}')
    chat = new_chat("counter").send("Count")
    assert chat.parts("data-result")[0]["data"] == {"sum": 3} and chat.agrees_with_the_server()


def test_text_of_a_request_that_broke_off_is_taken_back(model, chat):
    model.script(Stream("Half a thought", end="stall"), Stream("Broken", end="drop"), "Whole.")
    chat.send("First", until="thought")
    model.release()
    assert chat.do().send("Second").shown[1::2] == [["Half a thought"], ["Whole."]]


def test_a_stop_ends_the_turn_that_it_names_and_no_later_one(model, chat):
    model.script(Stream("On and on", end="stall"), Stream("Next one", end="stall"))
    first = chat.send("Talk", until="and on").messages[-1]["id"]
    assert chat.request("POST", "stop") == {"turn_ids": [first]}
    assert chat.do().state["finishReason"] == "interrupted" and chat.agrees_with_the_server()
    chat.send("Again", until="Next one")
    assert chat.request("POST", "stop", json={"messageId": first}) == {"turn_ids": []}
    model.release()
    assert chat.do().shown[-1] == ["Next one"]


def test_a_turn_outlives_its_connection_and_is_resumed_during_and_after(model, chat):
    model.script(Call("add", {"a": 1, "b": 1}), Stream("Two it is", end="stall"))
    chat.send("Add", until="it is").do("stop")
    reloaded = chat.reloaded().do("resumeStream", until="it is")
    model.release()
    whole = [["Add"], ["tool-add output-available", "Two it is"]]
    assert reloaded.do().shown == chat.do("resumeStream").shown == whole
    assert len(model.requests) == 2


def test_a_message_that_was_cut_short_goes_on_without_saying_anything_twice(model, chat):
    model.script(Call("add", {"a": 1, "b": 1}), Stream("Two it is", end="stall"))
    chat.send("Add", until="it is").do("stop")
    model.release()
    assert chat.do("sendMessage").shown[1] == ["tool-add output-available", "Two it is"]


def test_there_is_nothing_to_resume_before_the_first_message_or_after_a_rewind(model, chat, api):
    assert chat.do("resumeStream").shown == chat.history() == []
    model.script("Hello.")
    turn = chat.send("Hi").messages[-1]["id"]
    api.post(f"/v1/retinue/sessions/{chat.session_id}/turns/{turn}/rewind")
    assert chat.reloaded().do("resumeStream").shown == []


def test_regenerating_and_editing_rewind_the_session(model, chat):
    model.script("One.", Status(401, "No good."), "Two.", Stream("Slow", end="stall"), "Un.")
    assert "No good." in chat.send("Count").send("More").error
    assert chat.history()[-1]["metadata"]["status"] == "failed"
    assert chat.do("regenerate").shown == [["Count"], ["One."], ["More"], ["Two."]]
    chat.send("Further", until="Slow").do("stop")
    assert chat.send("Compte", messageId=chat.messages[0]["id"]).shown == [["Compte"], ["Un."]]
    assert [item.text for item in model.requests[-1].items] == ["Compte"]
    assert chat.agrees_with_the_server()


def test_a_turn_goes_on_after_the_server_is_killed(server, model, chat):
    model.script(BOOK, Stream("Lost words", end="stall"), "It is booked.")
    answer = {"id": chat.send("Book").parts("tool-book")[0]["toolCallId"], "approved": True}
    chat.do("addToolApprovalResponse", answer, until="Lost words")
    server.kill()
    server.start()
    assert chat.do().error
    assert chat.do("resumeStream").shown[1] == ["tool-book output-available", "It is booked."]
