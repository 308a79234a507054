"""`create_session(expert, history=...)`."""

import pytest

from retinue import (
    ACP,
    App,
    AppClosed,
    Document,
    Expert,
    Image,
    InvalidInput,
    LimitExceeded,
    Limits,
    Message,
    Refused,
    SessionExists,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    sync,
)
from retinue.app.edge import wiring_of
from retinue.testing import Crash, ScriptedModel
from tests.support.files import noise

LARGE = Image(noise((120, 120)), "image/png")
HISTORY = [
    Message("user", (Text("What is this?"), LARGE)),
    Message("assistant", (Thinking("Hm."), ToolCall("a", "look", "{}"))),
    Message("tool", (ToolResult("a", "look", (Text("Snow."),)),)),
    Message("assistant", (Text("It is snow."),)),
]


def counting():
    return Expert("desk", model=ScriptedModel(lambda request: f"{len(request.messages)} messages"))


async def messages_of(session):
    return (await session.get_message_history())[0].messages


def blobs(app):
    return [path for path in wiring_of(app).store.folder.rglob("blobs/*") if path.is_file()]


async def test_a_session_begins_with_its_history_and_has_spent_nothing(database):
    async with App(database) as app:
        session = await app.create_session(counting(), history=HISTORY)
        assert [LARGE.data in path.read_bytes() for path in blobs(app)] == [True]
    async with App(database) as app:
        session = await app.resume_session(counting(), session.id)
        assert await messages_of(session) == HISTORY
        assert {event.commit_cursor for event in await session.list_events()} == {1}
        assert (await session.get_status(), await session.list_turns()) == ("idle", [])
        assert (await session.get_usage()).total_tokens == 0
        assert await messages_of(await session.branch()) == HISTORY
        assert await (await session.prompt("Sure?")).result() == "5 messages"
        copy = await app.create_session(counting(), history=await messages_of(session))
        assert await messages_of(copy) == await messages_of(session)


def test_the_blocking_api_takes_a_history(database):
    with sync.App(database) as app:
        session = app.create_session(counting(), history=HISTORY)
        assert session.prompt("Sure?").result() == "5 messages"
        assert session.get_message_history()[0].messages[:4] == HISTORY


@pytest.mark.parametrize("landed", [False, True])
async def test_a_crash_leaves_the_session_with_all_of_it_or_no_session(database, landed):
    async with App(database) as app:
        Crash(app, at=1, landed=landed)
        with pytest.raises(AppClosed):
            await app.create_session(counting(), history=[*HISTORY, *HISTORY[1:] * 400])
    async with App(database) as app:
        found = [await app.get_session(info.id) for info in await app.list_sessions()]
        assert [len(await messages_of(session)) for session in found] == [1204] * landed


@pytest.mark.parametrize("deleted", [False, True])
async def test_a_taken_id_stores_none_of_it(database, deleted):
    async with App(database) as app:
        await app.create_session(counting(), session_id="taken")
        if deleted:
            await app.delete_session("taken")
        with pytest.raises(SessionExists):
            await app.create_session(counting(), session_id="taken", history=HISTORY)
        assert blobs(app) == []


async def test_a_history_that_is_larger_than_the_window_is_summarised(provider, tmp_path):
    provider.context_window = 2000
    provider.script(lambda request: "Gist." if "summarise" in request.instructions else "Yes.")
    history = [Message(role, (Text("word " * 80),)) for role in ("user", "assistant") * 30]
    async with App(tmp_path / "db", model="anthropic:claude-haiku-4-5") as app:
        session = await app.create_session(Expert("desk"), history=history)
        assert await (await session.prompt("Still there?")).result() == "Yes."
        assert "Gist." in provider.requests[-1].items[0].text


async def test_what_a_model_could_not_be_sent_is_mended(provider_model, provider, tmp_path):
    history = [
        Message("assistant", (Text("Hello \ud800", "not ours"), ToolCall("é 1", "a.b", "{"))),
        Message("user", (Text(" "),), "[1]"),
    ]
    provider.script("Fine.")
    async with App(tmp_path / "db", model=provider_model) as app:
        session = await app.create_session(Expert("desk"), history=history)
        assert await (await session.prompt("Hi")).result() == "Fine."
    assert provider.refusals == []
    assert [item.kind for item in provider.requests[0].items] == ["text", "call", "result", "text"]
    assert provider.requests[0].items[0].text == "Hello \ufffd"


@pytest.mark.parametrize(
    "message, error",
    [
        ({"role": "user", "content": "Hi"}, ": Expected a Message, not dict. Convert"),
        (Message("system", (Text("Hi"),)), ": A role is one of user, assistant"),
        (Message("user", "Hi"), ".parts: Expected a list, not str"),
        (Message("user", (ToolCall("a", "look", "{}"),)), ".parts[0]: The role 'user' takes Text"),
        (Message("user", (Text(3),)), ".parts[0]: A field of Text(text=3) has the wrong type"),
        (Message("user", (Image(b"BM", "image/bmp"),)), ".parts[0]: Models cannot read"),
        (Message("user", (Document(b"\xe5", "text/plain"),)), ".parts[0]: An attached file is not"),
        (Message("assistant", (ToolCall("b", "", "{}"),)), ".parts[0]: The tool's name must be"),
        (Message("tool", ()), ": A tool message holds one result, not 0"),
        (Message("tool", (ToolResult("a", "look", (), "fine"),)), ".parts[0]: A field of"),
        (HISTORY[2], ": This is a result for 'a', but no call with that id is still without one"),
    ],
)
async def test_a_wrong_message_is_refused_with_its_position(tmp_path, message, error):
    async with App(tmp_path / "db") as app:
        with pytest.raises(InvalidInput) as refusal:
            await app.create_session(counting(), session_id="s", history=[*HISTORY, message])
        assert str(refusal.value).startswith(f"history[4]{error}")
        assert (list(await app.list_sessions()), blobs(app)) == ([], [])


async def test_each_message_is_held_to_the_limits_of_a_prompt_and_a_reply(tmp_path):
    async with App(tmp_path / "db", limits=Limits(prompt_bytes=1000)) as app:
        half = Text("x" * 501)
        for message, limit in [
            (Message("user", (half, half)), "prompt_bytes"),
            (Message("assistant", (Thinking(half.text), half)), "prompt_bytes"),
            (Message("assistant", (ToolCall("a", "look", ""),) * 300), "tool_calls_per_reply"),
        ]:
            with pytest.raises(LimitExceeded, match=rf"history\[0\].*Limits.{limit}"):
                await app.create_session(counting(), history=[message])
        await app.create_session(counting(), history=[Message("user", (half,))] * 3)
        with pytest.raises(InvalidInput, match="history must be a list of messages, not str"):
            await app.create_session(counting(), history="Hi")


async def test_a_harness_takes_no_history(tmp_path):
    async with App(tmp_path / "db") as app:
        with pytest.raises(Refused, match="keeps its own conversation") as refusal:
            await app.create_session(Expert("coder", runtime=ACP(["harness"])), history=HISTORY)
        assert refusal.value.code == "runtime_unsupported"
