"""MCP, served, with the official client, in its revisions with a handshake and without."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager

import httpx2
import psutil
import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from retinue import App
from tests.agent_protocols.support import (
    BOOK,
    repeat_result,
    stalled,
    stdio_command,
    stdio_env,
    turns_in,
)
from tests.support.plain_http import PLAIN
from tests.support.provider import Call, Status, Stream

both_eras = pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])


@asynccontextmanager
async def connect(server, mode="auto", key=None, **options):
    headers = {"authorization": f"Bearer {key or server.key}"}
    async with httpx2.AsyncClient(headers=headers, **PLAIN) as http:
        transport = streamable_http_client(f"{server.url}/v1/retinue/mcp", http_client=http)
        async with Client(transport, mode=mode, **options) as client:
            yield client


def on_stdio(provider, database, **options):
    program, *arguments = stdio_command("mcp", "clerk", database)
    started = StdioServerParameters(command=program, args=arguments, env=stdio_env(provider))
    return Client(started, **options)


class User:
    """Fills in forms, and keeps what they said. `session` is the id that progress gave."""

    def __init__(self, *answers):
        self.answers, self.asked, self.progress = list(answers), [], []
        self.session = asyncio.get_running_loop().create_future()

    async def fill(self, context, form):
        self.asked.append(form.message)
        if isinstance(answer := self.answers.pop(0), str):
            return types.ElicitResult(action=answer)
        return types.ElicitResult(action="accept", content=answer)

    async def see(self, progress, total, message):
        self.progress.append(message)
        if not self.session.done():
            self.session.set_result(message.split()[-1])


def texts(result):
    return [block.text for block in result.content if block.type == "text"]


@both_eras
async def test_an_expert_is_a_tool_that_reports_progress_and_remembers(server, model, mode):
    model.script(Stream(Call("add", {"a": 1, "b": 2}), end="stall"), "It is 3.", "Still 3.")
    user = User()
    user.session.add_done_callback(lambda _: model.release())
    async with connect(server, mode) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["clerk"].description == "Sums and books" and "manager" not in tools
        result = await client.call_tool("clerk", {"prompt": "1 + 2?"}, progress_callback=user.see)
        id = await user.session
        assert texts(result) == ["It is 3.", f"session_id: {id}"]
        assert "clerk calls add" in user.progress
        again = await client.call_tool("clerk", {"prompt": "Sure?", "session_id": id})
    assert again.structured_content == {
        "session_id": id,
        "status": "succeeded",
        "answer": "Still 3.",
    }
    assert model.requests[2].items[0].text == "1 + 2?"


async def test_any_agent_has_a_name_that_models_take(server, model):
    model.script('{"sum": 3}', "Stored.")
    key = await asyncio.to_thread(server.new_key)
    with server.client(key) as sdk:
        stored = sdk.beta.agents.create(name="Poet", model="claude-haiku-4-5")
    async with connect(server, key=key) as client:
        names = {tool.title: tool.name for tool in (await client.list_tools()).tools}
        assert names["Poet"] == stored.id and names["counter/€"].startswith("counter___")
        counted = await client.call_tool(names["counter/€"], {"prompt": "1 + 2?"})
        assert counted.structured_content["answer"] == {"sum": 3}
        assert texts(await client.call_tool(stored.id, {"prompt": "Hi"}))[0] == "Stored."


@both_eras
async def test_tickets_are_elicitations(server, model, mode):
    model.script(BOOK, BOOK, BOOK, Call("ask_user", {"question": "Where?"}), "Done.")
    user = User(
        {"approved": True}, {"approved": False, "reason": "No."}, "cancel", {"result": "Rome"}
    )
    async with connect(server, mode, elicitation_callback=user.fill) as client:
        assert texts(await client.call_tool("clerk", {"prompt": "Book"}))[0] == "Done."
    assert user.asked[0] == 'clerk asks to run book with {"city": "Oslo"}.'
    denied = "The call was denied, and did not run. Reason:"
    assert [request.results[0] for request in model.requests[1:]] == [
        "Booked in Oslo.",
        f"{denied} No.",
        f"{denied} The user dismissed it.",
        "Rome",
    ]


@both_eras
async def test_a_client_that_cannot_ask_leaves_the_approval_to_a_person(server, model, mode):
    model.script(BOOK, repeat_result)
    async with connect(server, mode) as client:
        result = await client.call_tool("clerk", {"prompt": "Book"})
        assert result.is_error and result.structured_content["status"] == "awaiting"
        id = result.structured_content["session_id"]
        async with App(server.database, drive=False) as app:
            session = await app.get_session(id)
            [ticket] = await session.list_tickets()
            await session.approve(ticket.id)
        result = await client.call_tool("clerk", {"prompt": "", "session_id": id})
    assert texts(result)[0] == "Booked in Oslo."


@both_eras
async def test_a_form_that_comes_back_empty_approves_nothing(server, model, mode):
    model.script(BOOK)
    async with connect(server, mode, elicitation_callback=User({}).fill) as client:
        result = await client.call_tool("clerk", {"prompt": "Book"})
    assert result.is_error and "without approved" in texts(result)[0]
    assert await turns_in(server.database, result.structured_content["session_id"]) == ["awaiting"]


async def test_a_file_in_outputs_comes_with_the_answer(server, model):
    model.script(Call("write", {"file_path": "outputs/a b.csv", "content": "1,2"}), "Written.")
    async with connect(server) as client:
        result = await client.call_tool("writer", {"prompt": "Write"})
    file = result.content[1].resource
    assert (file.uri.rpartition("/")[2], file.mime_type, file.text) == (
        "a%20b.csv",
        "text/csv",
        "1,2",
    )


@both_eras
async def test_cancelling_a_call_stops_its_turn(server, model, mode):
    model.script(Stream("Slow", end="stall"))
    user = User()
    async with connect(server, mode) as client:
        call = client.call_tool("clerk", {"prompt": "Go"}, progress_callback=user.see)
        calling = asyncio.create_task(call)
        id = await user.session
        await stalled(model)
        calling.cancel()
        assert await turns_in(server.database, id, settled=True) == ["interrupted"]


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


HELLO = rpc(
    "initialize",
    protocolVersion="2025-11-25",
    capabilities={},
    clientInfo={"name": "test", "version": "1"},
)


def handshake(http):
    http.headers["accept"] = "application/json, text/event-stream"
    http.headers["mcp-session-id"] = http.post("/v1/retinue/mcp", json=HELLO).headers[
        "mcp-session-id"
    ]
    http.post("/v1/retinue/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"})


async def test_a_dropped_call_goes_on_and_its_repeat_starts_no_turn(server, model):
    model.script(Stream("Once.", end="stall"))
    arguments, meta = {"prompt": "Go"}, {"retinue/request_id": "dropped"}
    with server.http(server.key) as http:
        handshake(http)
        call = rpc("tools/call", name="clerk", arguments=arguments, _meta=meta)
        with http.stream("POST", "/v1/retinue/mcp", json=call):
            await stalled(model)
        assert http.delete("/v1/retinue/mcp").is_success
    model.release()
    async with connect(server) as client:
        result = await client.call_tool("clerk", arguments, meta=meta)
    assert texts(result)[0] == "Once." and len(model.requests) == 1


async def test_mistakes_and_failures_are_told_as_the_protocol_says(server, model):
    model.script(Status(401, "No such key."))
    async with connect(server) as client:
        for arguments, why in (
            ({}, "prompt: Field required"),
            ({"prompt": " "}, "blank"),
            ({"prompt": "Hi", "session": "x"}, "session:"),
            ({"prompt": "Hi", "session_id": "no\0ne"}, "no session"),
            ({"prompt": "Hi"}, "No such key."),
        ):
            result = await client.call_tool("clerk", arguments)
            assert result.is_error and why in texts(result)[0]
        with pytest.raises(MCPError, match="no tool") as refusal:
            await client.call_tool("nobody", {"prompt": "Hi"})
    assert refusal.value.code == types.INVALID_PARAMS
    with server.http(server.key) as http:
        response = http.post(
            "/v1/retinue/mcp", content="{", headers={"content-type": "application/json"}
        )
        assert (response.status_code, response.json()["error"]["code"]) == (400, types.PARSE_ERROR)
        assert http.get("/v1/retinue/mcp").status_code == 405


async def test_no_other_key_has_the_session_or_the_connection(server, model):
    model.script(BOOK)
    other = await asyncio.to_thread(server.new_key)
    async with connect(server) as client, connect(server, key=other) as stranger:
        id = (await client.call_tool("clerk", {"prompt": "Book"})).structured_content["session_id"]
        result = await stranger.call_tool("clerk", {"prompt": "", "session_id": id})
        assert "no session" in texts(result)[0]
    with server.http(server.key) as http:
        handshake(http)
        for key, status in (other, 404), ("", 401), (server.key, 200):
            response = http.post("/v1/retinue/mcp", json=rpc("ping"), headers={"x-api-key": key})
            assert response.status_code == status


async def test_on_stdio_a_turn_outlasts_a_kill_and_then_a_closed_client(provider, tmp_path):
    """The second client is written out, to see that what `add` prints is not in its way."""
    add = Call("add", {"a": 1, "b": 2})
    provider.script(BOOK, repeat_result, Stream("Lost", end="stall"), add, BOOK)
    database, user = tmp_path / "retinue.db", User({"approved": True})
    before = set(psutil.Process().children())
    async with on_stdio(provider, database, elicitation_callback=user.fill) as client:
        assert texts(await client.call_tool("clerk", {"prompt": "Book"}))[0] == "Booked in Oslo."
        call = client.call_tool("clerk", {"prompt": "Go"}, progress_callback=user.see)
        calling = asyncio.create_task(call)
        id = await user.session
        await stalled(provider)
        [process] = set(psutil.Process().children()) - before
        process.kill()
        with pytest.raises(MCPError):
            await calling

    hello = rpc("initialize", **HELLO["params"] | {"capabilities": {"elicitation": {}}})
    ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    wait = rpc("tools/call", name="clerk", arguments={"prompt": "", "session_id": id}) | {"id": 2}
    command = stdio_command("mcp", "clerk", database)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, env=stdio_env(provider), **pipes) as process:
        print(*map(json.dumps, (rpc(7), hello, ready, wait)), sep="\n", file=process.stdin)
        refusal, _, question = (json.loads(process.stdout.readline()) for _ in range(3))
        process.stdin.close()
        assert process.wait() == 0
    assert refusal["error"]["code"] == types.INVALID_REQUEST
    assert question["method"] == "elicitation/create"
    assert await turns_in(database, id) == ["awaiting"]
