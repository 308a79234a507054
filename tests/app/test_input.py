"""Bad input, and input past a limit, gets a clear error and stores nothing."""

import inspect

import pytest

from retinue import (
    App,
    DefinitionError,
    Document,
    Expert,
    ExternalTool,
    Image,
    InvalidInput,
    Launcher,
    LimitExceeded,
    Limits,
    NotFound,
    Scope,
    Team,
    tool,
    workspace_tools,
)
from retinue.testing import ManualClock, ScriptedModel, call
from tests.app.support import ECHO, Gate, ask, begin, caller, stored

MIB = 2**20
NOT_NAMES = ["", " ", "x" * 201, "a\0b", "a\nb", "\ud800", 7, b"id"]


def nested(levels):
    return {"k": nested(levels - 1)} if levels else 1


@pytest.fixture
async def scene(database):
    """An app, a session, and a turn of it that awaits a ticket. None of them may change."""
    expert = caller(call("ask"), ExternalTool("ask", "Ask.", {"type": "object"}))
    async with App(database) as app:
        session, turn = await begin(app, expert)
        await turn.settled()
        [ticket] = await session.list_tickets()
        before = await stored(app)
        yield app, session, turn, ticket.id
        assert await stored(app) == before


async def refuse(error, words, function, *arguments, **options):
    with pytest.raises(error, match=words) as refusal:
        attempt = function(*arguments, **options)
        await (anext(attempt) if inspect.isasyncgen(attempt) else attempt)
    assert len(str(refusal.value).encode()) < 1000


async def test_content_that_is_blank_or_not_content(scene):
    app, session, turn, ticket = scene
    for content, words in [
        ("", "blank"),
        (" \n\t\u3000", "blank"),
        ([], "blank"),
        (["", " "], "blank"),
        (None, "not NoneType"),
        (b"hi", "not bytes"),
        ({"role": "user"}, "not dict"),
        (["hi", ["nested"]], "not list"),
        (Image(b"", "image/png"), "needs some bytes"),
        (Image("a.png", "image/png"), "needs some bytes"),
        (Image(b"x", "image/tiff"), "image/png"),
        (Document(b"x", ""), "media type"),
    ]:
        await refuse(InvalidInput, words, session.prompt, content)
        await refuse(InvalidInput, words, app.run, ECHO, content)
    await refuse(InvalidInput, "blank", turn.steer, " ", delivery="next_boundary")
    await refuse(InvalidInput, "next_boundary", turn.steer, "hi", delivery="now")
    await refuse(InvalidInput, "not data", session.submit_result, ticket, object())
    await refuse(InvalidInput, "must be text", session.deny, ticket, 7)


async def test_content_past_32_mib(scene):
    app, session, turn, ticket = scene
    text, limit = "é" * (16 * MIB + 1), r"Limits\.prompt_bytes"
    for content in (text, ["x", Document(bytes(32 * MIB), "application/pdf")]):
        await refuse(LimitExceeded, limit, session.prompt, content)
    await refuse(LimitExceeded, limit, app.run, ECHO, text)
    await refuse(LimitExceeded, limit, session.submit_result, ticket, text)
    await refuse(LimitExceeded, limit, session.deny, ticket, text)
    await refuse(LimitExceeded, limit, turn.steer, text, delivery="after_current")


async def test_ids_that_are_not_names(scene):
    app, session, _, ticket = scene
    for id in NOT_NAMES:
        await refuse(InvalidInput, "session id", app.create_session, ECHO, session_id=id)
        await refuse(InvalidInput, "request id", session.prompt, "hi", request_id=id)
        await refuse(InvalidInput, "ticket id", session.approve, id)
        await refuse(InvalidInput, "who answers", session.submit_result, ticket, "hi", by=id)
        for look_up in (app.get_session, app.delete_session, session.get_turn):
            await refuse(NotFound, "no (session|turn)", look_up, id)
        await refuse(NotFound, "no turn", session.branch, after_turn=id)
        await refuse(NotFound, "no run", session.get_message_history, Scope.run(id))


async def test_metadata_that_is_not_json_or_is_too_large(scene):
    app, loop = scene[0], {}
    loop["self"] = loop
    for metadata, words in [
        ([1], "mapping"),
        ({1: 2}, "JSON"),
        ({"k": b"x"}, "JSON"),
        ({"k": float("nan")}, "JSON"),
        ({"k": 2**70}, "JSON"),
        ({"a\0": 1}, "metadata key"),
        (nested(65), r"Limits\.nesting"),
        (loop, r"Limits\.nesting"),
        ({"k": "x" * 2**16}, r"Limits\.metadata_bytes"),
        ({"k": "€" * 2**15}, r"Limits\.metadata_bytes"),
    ]:
        await refuse(InvalidInput, words, app.create_session, ECHO, metadata=metadata)
        await refuse(InvalidInput, words, app.list_sessions, metadata=metadata)


async def test_cursors_limits_scopes_and_timeouts(scene):
    app, session, turn, _ = scene
    lists = (app.list_sessions, app.list_tickets, session.list_events)
    for after in (-1, 1.5, "evt", "٣", 10**30):
        for listing in (*lists, session.subscribe_events):
            await refuse(InvalidInput, "cursor", listing, after=after)
    for limit in (0, -1, 1.5, "3", True):
        for listing in lists:
            await refuse(InvalidInput, "limit", listing, limit=limit)
    await refuse(InvalidInput, "idle, running", app.list_sessions, status="busy")
    for read in (session.get_message_history, turn.subscribe_output):
        await refuse(InvalidInput, "Scope", read, "all")
    for timeout in ("5", float("nan")):
        for wait in (turn.result, turn.settled):
            await refuse(InvalidInput, "seconds", wait, timeout=timeout)


async def test_experts_that_cannot_run(scene):
    def opaque(lock: Gate) -> None: ...

    app = scene[0]
    for expert, words in [
        ("echo", "Expert or a Team"),
        (Expert("a"), "has no model"),
        (caller("Hi", Gate().wait, Gate().wait), "two tools named wait"),
        (caller("Hi", opaque), "cannot be described"),
        (caller("Hi", ExternalTool("t", "", {"type": "object", "required": 1})), "JSON Schema"),
    ]:
        await refuse(DefinitionError, words, app.create_session, expert)
    await refuse(InvalidInput, "[Rr]untime", app.create_session, ECHO, runtime="model")


@pytest.mark.sqlite
async def test_input_at_each_limit_is_accepted(database):
    async with App(database, limits=Limits(prompt_bytes=4)) as app:
        session = await app.create_session(ECHO, session_id="x" * 200, metadata=nested(64))
        assert await ask(session, "éé") == "ÉÉ"
        assert (await app.list_sessions())[0].metadata == nested(64)


@pytest.mark.parametrize("busy", [True, False])
async def test_a_full_queue_refuses_new_prompts_and_not_repeats(database, busy):
    gate = Gate()
    async with App(database, limits=Limits(queued_prompts=2), drive=busy) as app:
        session = await app.create_session(caller(call("wait"), gate.wait))
        if busy:
            await session.prompt("Go")
            await gate.reached.wait()
        first, _ = [await session.prompt(text, request_id=text) for text in "ab"]
        before = await stored(app)
        await refuse(LimitExceeded, r"Limits\.queued_prompts", session.prompt, "c" * 10**5)
        assert (await session.prompt("a", request_id="a")).id == first.id
        assert await stored(app) == before
        await first.interrupt()
        await session.prompt("c")
        gate.opened.set()


@pytest.mark.parametrize(
    "options",
    [
        {"database": ""},
        {"database": ":memory:"},
        {"database": "mysql://127.0.0.1/db"},
        {"database": None},
        {"on_restart": "resume"},
        {"drain_timeout": -1},
        {"experts": ECHO},
        {"experts": [ECHO, Expert("echo", model="openai:gpt-5")]},
        {"experts": [Expert("bare")]},
        {"limits": {"nesting": 3}},
        {"model": 3},
        {"model": ScriptedModel},
        {"clock": ManualClock},
    ],
    ids=lambda options: next(iter(options)),
)
async def test_an_app_with_a_bad_argument_creates_no_file(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInput):
        await App.open(**{"database": "retinue.db"} | options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("value", [0, -1, "1", None, True, 1e4, float("inf")])
def test_a_limit_on_a_count_is_a_positive_whole_number(value):
    with pytest.raises(InvalidInput, match=r"Limits\.shown_output_bytes"):
        Limits(shown_output_bytes=value)


@pytest.mark.parametrize(
    "define",
    [
        lambda: Expert(""),
        lambda: Expert("a", model=object()),
        lambda: Expert("a", model_settings="fast"),
        lambda: Expert("a", tools=print),
        lambda: Expert("a", tools=["read"]),
        lambda: Expert("a", tools=[lambda: 1]),
        lambda: Expert("a", instructions=["Be brief."]),
        lambda: tool(timeout=0)(nested),
        lambda: tool(approval="yes")(nested),
        lambda: tool(approval_timeout=60)(nested),
        lambda: tool(idempotent="no")(nested),
        lambda: tool(description=("Nests.",))(nested),
        lambda: Expert("a", model=ScriptedModel),
        lambda: Expert("a", description=("Reads.",)),
        lambda: Team("t", Expert("a"), [ECHO], description=None),
        lambda: ExternalTool("t", None, {"type": "object"}),
        lambda: ExternalTool("has space", "", {"type": "object"}),
        lambda: ExternalTool("t", "", {"type": "string"}),
    ],
)
def test_a_mistake_in_a_definition_is_raised_where_it_is_written(define):
    with pytest.raises(InvalidInput):
        define()


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("read", "workspace_tools('read')"),
        (workspace_tools, "*workspace_tools()"),
        (workspace_tools(), "Unpack it with *"),
        (Launcher([ECHO]), "*launcher.tools"),
        (ECHO, "*Launcher([echo]).tools"),
    ],
)
def test_what_is_nearly_a_tool_is_told_how_to_become_one(given, advice):
    with pytest.raises(DefinitionError) as raised:
        Expert("a", tools=[given])
    assert advice in str(raised.value)


async def test_a_scope_takes_an_id_and_not_the_thing_itself(database):
    async with App(database) as app:
        session = await app.create_session(ECHO)
        with pytest.raises(InvalidInput, match="takes an id"):
            await session.get_message_history(Scope.expert(ECHO))
