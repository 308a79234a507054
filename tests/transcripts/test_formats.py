"""What each reader keeps, mends and refuses."""

import json
from base64 import b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai import messages as ai

from retinue import Document, Image, InvalidInput, Message, Text, Thinking
from retinue.transcripts import from_anthropic, from_openai, from_pydantic_ai
from tests.support.files import PDF, picture

PNG = picture()
PNG_64, PDF_64 = b64encode(PNG).decode(), b64encode(PDF).decode()


def user(*content):
    return {"role": "user", "content": content[0] if isinstance(content[0], str) else [*content]}


def calling(*ids):
    calls = [{"id": id, "function": {"name": "look", "arguments": "{}"}} for id in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def result(id, text="found"):
    return {"role": "tool", "tool_call_id": id, "content": text}


def asking(*content):
    return ai.ModelRequest([ai.UserPromptPart([*content])])


def said(messages):
    return [(message.role, message.text) for message in messages]


def test_opening_system_messages_are_left_out_and_later_ones_become_notes():
    plain = [
        {"role": "system", "content": "Old."},
        user("Hi"),
        {"role": "system", "content": "VIP"},
    ]
    parts = [ai.SystemPromptPart("Old."), ai.UserPromptPart("Hi"), ai.SystemPromptPart("VIP")]
    for history in (
        from_openai(plain),
        from_anthropic(plain),
        from_pydantic_ai([ai.ModelRequest(parts)]),
    ):
        assert said(history) == [("user", "Hi"), ("user", "[System message]\nVIP")]


def test_results_follow_their_reply_in_call_order_and_a_missing_one_says_so():
    history = from_openai([calling("a", "b", "c"), result("c", "C"), user("Hey"), result("a", "A")])
    assert [m.role for m in history] == ["assistant", "tool", "tool", "tool", "user"]
    a, b, c = (message.parts[0] for message in history[1:4])
    assert (a.text, b.outcome, c.text) == ("A", "indeterminate", "C")
    assert (b.call_id, b.name) == ("b", "look") and "without a result" in b.text


@pytest.mark.parametrize("id", ["call_0", ""])
def test_calls_that_share_an_id_get_their_own_results(id):
    turns = [calling(id), user("Again"), calling(id, id), result(id, "1"), result(id, "2")]
    history = from_openai(turns)
    calls = [part.id for m in history if m.role == "assistant" for part in m.parts]
    results = [m.parts[0] for m in history if m.role == "tool"]
    assert len(set(calls)) == 3 and [each.call_id for each in results] == calls
    assert [each.outcome for each in results] == ["indeterminate", "ok", "ok"]
    assert [each.text for each in results[1:]] == ["1", "2"]


def test_openai_s_other_forms():
    history = from_openai(
        [
            user(
                {"type": "file", "file": {"file_data": f"data:application/pdf;base64,{PDF_64}"}},
                {"type": "input_file", "file_data": PDF_64, "filename": "a.pdf"},
                {"type": "image_url", "image_url": {"url": f"data:image/jpg;base64,{PNG_64}"}},
            ),
            {"role": "assistant", "function_call": {"name": "old", "arguments": '{"a": 1'}},
            {"role": "function", "name": "old", "content": "done"},
            {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "SELECT 1"},
            {"type": "custom_tool_call_output", "call_id": "c", "output": "1"},
            {"role": "assistant", "content": None, "refusal": "I cannot."},
        ]
    )
    assert history[0].parts == (
        Document(PDF, "application/pdf"),
        Document(PDF, "application/pdf", "a.pdf"),
        Image(PNG, "image/png"),
    )
    assert history[1].parts[0].arguments_json == '{"a": 1'
    assert history[3].parts[0].arguments == {"input": "SELECT 1"}
    assert [message.text for message in history[1:]] == ["", "done", "", "1", "I cannot."]


@pytest.mark.parametrize(
    "reasoning, answer",
    [
        ({"id": "rs_1"}, {"id": "msg_1"}),
        ({"encrypted_content": "x"}, {"id": "msg_1"}),
        ({"id": "rs_1", "encrypted_content": "x"}, {}),
        ({"id": "__fake_id__", "encrypted_content": "x"}, {"id": "__fake_id__"}),
    ],
)
def test_reasoning_that_openai_might_not_take_back_is_only_text(reasoning, answer):
    items = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}], **reasoning},
        {"role": "assistant", "content": "Yes.", **answer},
    ]
    assert from_openai(items) == [Message("assistant", (Thinking("Hm."), Text("Yes.")))]


def test_anthropic_s_other_forms():
    found = {"type": "search_result", "title": "T", "source": "S", "content": "Found."}
    note = {"type": "document", "title": "n", "source": {"type": "text", "data": "Å"}}
    failed = {"type": "tool_result", "tool_use_id": "t", "is_error": True}
    call = {"type": "tool_use", "id": "t", "name": "look", "input": {"for": "Å"}}
    reply, answer, prompt = from_anthropic(
        [{"role": "assistant", "content": [call]}, user(found, failed, note)]
    )
    assert reply.parts[0].arguments == {"for": "Å"}
    assert (answer.parts[0].outcome, answer.parts[0].content) == ("error", ())
    assert prompt.parts == (Text("T (S)\n\nFound."), Document("Å".encode(), "text/plain", "n"))


def test_pydantic_ai_s_other_forms():
    messages = [
        ai.ModelRequest(
            [ai.CompactionPart("Earlier."), ai.UserPromptPart(["Hi", ai.CachePoint()])]
        ),
        ai.ModelResponse([ai.ToolCallPart("look", {"a": 1}, id) for id in "abc"]),
        ai.ModelRequest(
            [
                ai.ToolReturnPart("look", {"n": [1]}, "a"),
                ai.ToolReturnPart("look", "No.", "b", outcome="denied"),
                ai.ToolReturnPart("look", "Again.", "c", outcome="retried"),
            ]
        ),
    ]
    history = from_pydantic_ai(messages)
    assert history == from_pydantic_ai(ai.ModelMessagesTypeAdapter.dump_json(messages))
    assert history[:2] == [Message("summary", (Text("Earlier."),)), Message("user", (Text("Hi"),))]
    assert [message.parts[0].outcome for message in history[3:]] == ["ok", "denied", "error"]
    assert json.loads(history[3].text) == {"n": [1]}


def test_a_retry_that_an_earlier_pydantic_ai_stored_answers_its_call():
    call = {"part_kind": "tool-call", "tool_name": "look", "args": "{}", "tool_call_id": "a"}
    retry = {
        "part_kind": "retry-prompt",
        "tool_name": "look",
        "tool_call_id": "a",
        "content": "Eh?",
    }
    _, answer = from_pydantic_ai(
        [{"kind": "response", "parts": [call]}, {"kind": "request", "parts": [retry]}]
    )
    assert answer.parts[0].outcome == "error" and "Eh?" in answer.text


def image_at(url):
    return user({"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": url}})


@pytest.mark.parametrize(
    "read, message, error",
    [
        (from_openai, result("x"), ": This is a result for 'x', but no call"),
        (from_openai, image_at("https://example.com/a.png"), ".content[1]: The file is only a URL"),
        (from_openai, image_at("data:image/png;base64,@@"), ".content[1]: The file is not base64"),
        (
            from_openai,
            user({"type": "input_file", "file_id": "f"}),
            ".content[0]: The file is only",
        ),
        (
            from_openai,
            user({"type": "input_audio"}),
            ".content[0]: A session cannot keep 'input_au",
        ),
        (from_openai, {"type": "web_search_call"}, ": A session cannot keep 'web_search_call'"),
        (from_openai, {"type": "compaction"}, ": A session cannot keep 'compaction'"),
        (from_openai, {"type": "function_call"}, ": The type 'function_call' needs a call_id"),
        (from_openai, {"role": "tool", "content": ""}, ": The role 'tool' needs a tool_call_id"),
        (from_openai, {"role": "assistant", "tool_calls": [{}]}, ".tool_calls[0]: A call needs"),
        (from_openai, {"role": "user", "content": 3}, ".content: Expected a list, not int"),
        (from_openai, "Hello", ": Expected an object, not str"),
        (from_openai, object(), ": It is not JSON"),
        (from_anthropic, {"content": "Hi"}, ": It has no 'role'"),
        (from_anthropic, calling("a") | {"content": "Hm"}, ": It has OpenAI's tool_calls"),
        (
            from_anthropic,
            user({"type": "tool_result", "tool_use_id": "x"}),
            ".content[0]: This is a result for 'x'",
        ),
        (
            from_anthropic,
            user({"type": "image", "source": {"type": "url", "url": "https://example.com"}}),
            ".content[0]: The file is only a URL",
        ),
        (
            from_anthropic,
            {"role": "assistant", "content": [{"type": "server_tool_use"}]},
            ".content[0]: A session cannot keep 'server_tool_use'",
        ),
        (from_pydantic_ai, user("Hi"), ": It is no Pydantic AI message"),
        (
            from_pydantic_ai,
            asking("See", ai.ImageUrl("https://example.com/a.png")),
            ".parts[0].content[1]: The file is only a URL",
        ),
        (
            from_pydantic_ai,
            asking(ai.BinaryContent(b"RIFF", media_type="audio/wav")),
            ".parts[0].content[0]: A session cannot keep 'audio/wav'",
        ),
        (
            from_pydantic_ai,
            ai.ModelResponse([ai.NativeToolCallPart("code_execution")]),
            ".parts[0]: A session cannot keep 'code_execution'",
        ),
        (
            from_pydantic_ai,
            ai.ModelResponse([ai.CompactionPart(encrypted_content="x", provider_name="openai")]),
            ".parts[0]: The summary is encrypted",
        ),
    ],
)
def test_what_cannot_be_kept_is_refused_with_its_position(read, message, error):
    with pytest.raises(InvalidInput) as refusal:
        read([asking("Hi") if read is from_pydantic_ai else user("Hi"), message])
    assert str(refusal.value).startswith(f"messages[1]{error}")


def test_a_second_result_is_refused():
    with pytest.raises(InvalidInput, match=r"messages\[2\]: .* is still without one"):
        from_openai([calling("a"), result("a"), result("a")])


@pytest.mark.parametrize("read", [from_openai, from_anthropic, from_pydantic_ai])
@pytest.mark.parametrize("given", [None, user("Hi"), '"Hi"', "[", b"\xff", "[" * 100_000])
def test_only_a_list_is_read(read, given):
    with pytest.raises(InvalidInput, match=r"Expected a list of messages|are not JSON"):
        read(given)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_as_it_was_saved(encoding):
    saved = json.dumps([user("Å")], ensure_ascii=False).encode(encoding)
    assert said(from_openai(saved)) == [("user", "Å")]
    if encoding != "utf-16":
        assert said(from_openai(saved.decode())) == [("user", "Å")]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


SAMPLES = {
    from_openai: [
        {"role": "system", "content": [{"type": "text", "text": "Old."}]},
        user({"type": "input_file", "file_data": PDF_64, "filename": "a.pdf"}),
        calling("a") | {"reasoning_content": "Hm.", "refusal": "No."},
        result("a"),
        {"type": "reasoning", "id": "rs", "summary": [{"text": "Hm."}], "encrypted_content": "x"},
        {"role": "assistant", "id": "msg", "content": "So.", "phase": "commentary"},
        {"type": "function_call", "id": "fc", "call_id": "b", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "b", "output": "found"},
    ],
    from_anthropic: [
        user({"type": "document", "title": "n", "source": {"type": "text", "data": "A"}}),
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": "x"},
                {"type": "redacted_thinking", "data": "x"},
                {"type": "tool_use", "id": "t", "name": "look", "input": {"a": 1}},
            ],
        },
        user({"type": "tool_result", "tool_use_id": "t", "content": "found"}),
    ],
    from_pydantic_ai: ai.ModelMessagesTypeAdapter.dump_python(
        [
            asking("Hi", ai.BinaryContent(PNG, media_type="image/png")),
            ai.ModelResponse([ai.ThinkingPart("Hm."), ai.ToolCallPart("look", {}, "a")]),
            ai.ModelRequest([ai.ToolReturnPart("look", "found", "a")]),
        ],
        mode="json",
    ),
}


@pytest.mark.parametrize("read", SAMPLES)
@pytest.mark.parametrize(
    "wrong", [None, 1, "", "x", "\ud800", [], [1], {}, {"a": b"\xff"}], ids=ascii
)
def test_a_wrong_value_anywhere_is_taken_or_refused_with_its_position(read, wrong):
    for holder, key in list(places(SAMPLES[read])):
        right, holder[key] = holder[key], wrong
        try:
            read(SAMPLES[read])
        except InvalidInput as error:
            assert str(error).startswith("messages[")
        finally:
            holder[key] = right


IDS = st.sampled_from(["a", "b", "", "call_imported_2", "call_imported_5"])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(IDS, min_size=1, max_size=3) | IDS | st.none(), max_size=12))
def test_each_call_has_one_result_right_behind_it_and_none_is_lost(steps):
    messages, waiting, given = [], {}, []
    for step in steps:
        if isinstance(step, list):
            messages += [user("Go"), calling(*step)]
            waiting |= {id: step.count(id) for id in step}
        elif step is None:
            messages.append(user("Hey"))
        elif waiting.get(step):
            waiting[step] -= 1
            given.append(str(len(messages)))
            messages.append(result(step, given[-1]))
    history, ids = from_openai(messages), []
    for index, message in enumerate(history):
        if message.role == "assistant":
            ids += (calls := [call.id for call in message.parts])
            assert [m.parts[0].call_id for m in history[index + 1 :][: len(calls)]] == calls
    results = [message.parts[0] for message in history if message.role == "tool"]
    assert len(results) == len(set(ids)) == len(ids)
    assert sorted(each.text for each in results if each.outcome == "ok") == sorted(given)
