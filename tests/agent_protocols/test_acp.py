"""A team served over ACP: to the official SDK's client, to `acpx` and to our own runtime."""

import asyncio
import json
import shlex
import subprocess
from base64 import b64encode
from contextlib import asynccontextmanager

import acp
import pytest
import pytest_asyncio
from acp import schema as s

from retinue import ACP, App, Expert, Local
from tests.agent_protocols.support import (
    BOOK,
    node_program,
    repeat_result,
    stalled,
    stdio_command,
    stdio_env,
    turns_in,
)
from tests.support.provider import Call, Provider, Status, Stream, Think

pytestmark = pytest.mark.asyncio(loop_scope="module")


class Editor:
    """`verdicts` are the kinds of option that its user will choose. Without one, it waits."""

    def __init__(self, folder):
        self.folder, self.updates, self.verdicts = str(folder), [], []
        self.asked = asyncio.Queue()

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.put_nowait(tool_call)
        kind = self.verdicts.pop(0) if self.verdicts else await asyncio.Future()
        [id] = [option.option_id for option in options if option.kind == kind]
        return s.RequestPermissionResponse(
            outcome=s.AllowedOutcome(outcome="selected", option_id=id)
        )

    async def begin(self):
        self.session = (await self.agent.new_session(cwd=self.folder, mcp_servers=[])).session_id

    async def load(self, session):
        self.session = session
        await self.agent.load_session(cwd=self.folder, session_id=session, mcp_servers=[])

    async def say(self, *blocks, **meta):
        self.updates.clear()
        prompt = [
            s.TextContentBlock(type="text", text=each) if isinstance(each, str) else each
            for each in blocks
        ]
        return (await self.agent.prompt(session_id=self.session, prompt=prompt, **meta)).stop_reason

    def text(self, kind="agent_message_chunk"):
        return "".join(x.content.text for x in self.updates if x.session_update == kind)


@asynccontextmanager
async def editing(provider, folder, name="clerk", *flags, database=None):
    editor = Editor(folder)
    editor.database = database or folder / "retinue.db"
    command = stdio_command("acp", name, editor.database, *flags)
    started = acp.spawn_agent_process(
        editor, *command, env=stdio_env(provider), transport_kwargs={"stderr": None}
    )
    async with started as (editor.agent, editor.process):
        await editor.agent.initialize(acp.PROTOCOL_VERSION)
        yield editor


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(tmp_path_factory):
    with Provider() as provider:
        async with editing(provider, tmp_path_factory.mktemp("editor")) as editor:
            editor.model = provider
            yield editor


@pytest_asyncio.fixture(loop_scope="module")
async def editor(shared):
    shared.model.reset()
    shared.asked = asyncio.Queue()
    await shared.begin()
    yield shared
    shared.model.release()


async def test_a_turn_shows_its_thoughts_calls_and_text_once_and_again_on_loading(editor):
    editor.model.script([Think("A sum."), Call("add", {"a": 1, "b": 2})], "The sum is 3.")
    assert await editor.say("1 + 2?") == "end_turn"
    for user_said in "", "1 + 2?":
        assert (editor.text("agent_thought_chunk"), editor.text()) == ("A sum.", "The sum is 3.")
        assert editor.text("user_message_chunk") == user_said
        call, result = [x for x in editor.updates if x.session_update.startswith("tool_call")]
        assert (call.title, call.raw_input) == ("add", {"a": 1, "b": 2})
        assert (result.status, result.content[0].content.text) == ("completed", "3")
        editor.updates.clear()
        await editor.load(editor.session)


async def test_an_approval_is_a_request_for_permission(editor):
    editor.model.script(BOOK, BOOK, "Done.")
    editor.verdicts = ["allow_once", "reject_once"]
    assert await editor.say("Book") == "end_turn"
    assert editor.asked.get_nowait().raw_input == {"city": "Oslo"}
    results = [request.results[0] for request in editor.model.requests[1:]]
    assert results == ["Booked in Oslo.", "The call was denied, and did not run."]


async def test_an_approval_may_be_given_elsewhere(editor):
    editor.model.script(BOOK, repeat_result)
    saying = asyncio.create_task(editor.say("Book"))
    asked = await editor.asked.get()
    async with App(str(editor.database), drive=False) as app:
        await (await app.get_session(editor.session)).approve(asked.tool_call_id)
    assert (await saying, editor.text()) == ("end_turn", "Booked in Oslo.")


async def test_the_next_prompt_answers_an_external_tool(editor):
    editor.model.script(Call("ask_user", {"question": "Where?"}), repeat_result)
    assert await editor.say("Plan a trip") == "end_turn" and "Where?" in editor.text()
    assert (await editor.say("Rome"), editor.text()) == ("end_turn", "Rome")
    assert await turns_in(editor.database, editor.session) == ["succeeded"]


async def test_files_come_embedded_or_linked(editor, tmp_path):
    editor.model.script("Read.")
    (saved := tmp_path / "my notes é.txt").write_bytes("Saved notes\r\n".encode("utf-16"))
    (archive := tmp_path / "a.zip").write_bytes(b"PK\3\4\0\0\0\0")
    blob = s.BlobResourceContents(uri="file:///b.txt", blob=b64encode(b"Blob notes").decode())
    links = [
        s.ResourceContentBlock(type="resource_link", name=p.name, uri=p.as_uri())
        for p in (saved, archive, tmp_path)
    ]
    unsaved = s.TextResourceContents(uri="file:///a.txt", text="Unsaved notes")
    embedded = [
        s.EmbeddedResourceContentBlock(type="resource", resource=x) for x in (unsaved, blob)
    ]
    await editor.say("Read", *embedded, *links)
    sent = str(editor.model.requests[0].body)
    for expected in "Saved notes", "Unsaved notes", "Blob notes", f"[a.zip]({archive.as_uri()})":
        assert expected in sent


@pytest.mark.parametrize("doing", [Stream("Slow", end="stall"), BOOK], ids=["replying", "asking"])
async def test_cancel_stops_the_turn_and_keeps_the_session(editor, doing):
    editor.model.script(doing, "Again.")
    saying = asyncio.create_task(editor.say("Go"))
    await (editor.asked.get() if doing is BOOK else stalled(editor.model))
    await editor.agent.cancel(session_id=editor.session)
    assert await saying == "cancelled"
    assert (await editor.say("Go on"), editor.text()) == ("end_turn", "Again.")


async def test_a_named_prompt_that_is_sent_twice_starts_one_turn(editor):
    editor.model.script("Once.")
    named = {"retinue/request_id": "twice"}
    assert await asyncio.gather(*(editor.say("Go", **named) for _ in range(2))) == ["end_turn"] * 2
    assert await turns_in(editor.database, editor.session) == ["succeeded"]


async def test_a_named_answer_that_is_sent_twice_answers_one_question(editor):
    editor.model.script(*[Call("ask_user", {"question": "Where?"})] * 2, "Planned.", "Too many.")
    await editor.say("Plan a trip")
    for city in "Oslo", "Oslo", "Rome", "Rome":
        assert await editor.say(city, **{"retinue/request_id": city}) == "end_turn"
    assert [request.results for request in editor.model.requests[1:]] == [["Oslo"], ["Rome"]]


async def test_mistakes_and_failures_are_told_as_the_protocol_says(editor):
    editor.model.script(Stream("Too lo", end="length"), Status(401, "No such key."))
    assert await editor.say("Go") == "max_tokens"
    for attempt, code, why in (
        (editor.say("Go"), -32603, "No such key."),
        (editor.say(" "), -32602, "blank"),
        (
            editor.say(s.ImageContentBlock(type="image", data="???", mime_type="image/png")),
            -32602,
            "base64",
        ),
        (
            editor.say(s.AudioContentBlock(type="audio", data="AAAA", mime_type="audio/wav")),
            -32602,
            "no audio",
        ),
        (editor.agent.new_session(cwd="here", mcp_servers=[]), -32602, "absolute"),
        (
            editor.agent.set_session_mode(session_id=editor.session, mode_id="x"),
            -32601,
            "not found",
        ),
        (editor.load("nowhere"), -32002, "no session"),
        (editor.say("Go"), -32002, "not open"),
    ):
        with pytest.raises(acp.RequestError, match=why) as refusal:
            await attempt
        assert refusal.value.code == code


async def test_a_team_outlasts_a_kill_and_then_a_closed_editor(provider, tmp_path):
    def play(asked):
        if "book" in asked.tools:
            if not provider.stalled.is_set():
                return Stream("Lost", end="stall")
            return asked.results[0] if asked.results else BOOK
        if asked.prompt == "Well?":
            return " As I said."
        spawn = Call("spawn_expert", {"expertId": "clerk", "task": "Book Oslo"})
        return (
            ("Booked." if "Booked in" in str(asked.items) else "Wait.")
            if asked.of("call")
            else spawn
        )

    provider.script(play)
    async with editing(provider, tmp_path, "office") as editor:
        await editor.begin()
        saying = asyncio.create_task(editor.say("Book Oslo"))
        await stalled(provider)
        editor.process.kill()
        with pytest.raises(ConnectionError):
            await saying
    session, named = editor.session, {"retinue/request_id": "well"}
    async with editing(provider, tmp_path, "office") as editor:
        await editor.load(session)
        assert editor.text("user_message_chunk") == "Book Oslo"
        saying = asyncio.create_task(editor.say("Well?", **named))
        assert (await editor.asked.get()).title == "clerk: book"
        editor.process.stdin.close()
        assert await editor.process.wait() == 0
        await asyncio.gather(saying, return_exceptions=True)
    async with editing(provider, tmp_path, "office") as editor:
        await editor.load(session)
        editor.verdicts = ["allow_once"]
        assert await editor.say("Well?", **named) == "end_turn"
        assert editor.text().endswith("Booked. As I said.")
    assert await turns_in(editor.database, session) == ["succeeded"] * 2


async def test_acpx_has_a_team_edit_its_folder_and_approves(provider, tmp_path):
    (project := tmp_path / "project").mkdir()
    provider.script(Call("write", {"file_path": "a.txt", "content": "Hello"}), "It is written.")
    agent = shlex.join(stdio_command("acp", "careful", tmp_path / "retinue.db", "--local"))
    options = ["--agent", agent, "--approve-all", "--format", "json"]
    command, env = [*node_program("acpx"), *options, "exec", "Write"], stdio_env(provider)
    done = subprocess.run(
        command, cwd=project, env=env | {"HOME": str(tmp_path)}, stdout=subprocess.PIPE, check=True
    )
    messages = list(map(json.loads, done.stdout.splitlines()))
    assert "session/request_permission" in [message.get("method") for message in messages]
    assert messages[-1]["result"] == {"stopReason": "end_turn"}
    assert (project / "a.txt").read_text() == "Hello"


async def test_our_own_runtime_lends_a_tool_approves_and_resumes(provider, tmp_path):
    def double(number: int) -> int:
        """Double a number."""
        return 2 * number

    provider.script(Call("retinue_double", {"number": 21}), BOOK, "Done.", "I remember.")
    command = stdio_command("acp", "clerk", tmp_path / "inner.db")
    inner = Expert("inner", runtime=ACP(command, env=stdio_env(provider)), tools=[double])
    async with App(str(tmp_path / "outer.db")) as app:
        session = await app.create_session(inner, environment=Local(tmp_path))
        turn = await session.prompt("Go")
        await turn.settled()
        [ticket] = await session.list_tickets()
        assert (ticket.tool, ticket.arguments) == ("book", {"city": "Oslo"})
        await session.approve(ticket.id)
        assert await turn.result() == "Done."
        assert await (await session.prompt("Do you?")).result() == "I remember."
    results = provider.requests[-1].of("result")
    assert [result.text for result in results] == ["42", "Booked in Oslo."]


async def test_a_file_for_input_is_refused(tmp_path):
    command = stdio_command("acp", "clerk", tmp_path / "retinue.db")
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 2 and "pipes" in done.stderr
