import json
from urllib.parse import parse_qs, urlsplit

import pytest
from pydantic_ai import Agent, WebSearchTool
from pydantic_ai.capabilities import NativeTool

from retinue import (
    App,
    Citation,
    DefinitionError,
    Expert,
    InvalidInput,
    TurnFailed,
    workspace_tools,
)
from retinue.definitions.workspace_tools import WorkspaceTool
from retinue.transcripts import from_pydantic_ai
from tests.support.provider import MODELS, Call, Events
from tests.workspace.bench import briefing, ok, refused, worker
from tests.workspace.servers import serve

pytestmark = pytest.mark.sqlite

SEARCH = workspace_tools("web_search")
PAGES = [
    {"url": "https://docs.example.org/a", "title": "A", "content": "First."},
    {"url": "https://example.com/b", "title": "B", "content": "Second."},
]
FOUND = {
    "type": "web_search_result",
    "url": PAGES[0]["url"],
    "title": "A",
    "encrypted_content": "sealed",
    "page_age": None,
}
CITED = {
    "type": "web_search_result_location",
    "url": PAGES[0]["url"],
    "title": "A",
    "encrypted_index": "index",
    "cited_text": "First.",
}
SEARCHING = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
RESULT = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [FOUND]}


@pytest.fixture
def vendor(provider, monkeypatch):
    monkeypatch.setattr("retinue.runtimes.model.servers._VENDORS", (".127.0.0.1",))
    return provider


def message(stop, *blocks):
    """Anthropic's events. Each block is followed by its deltas."""
    usage = {"input_tokens": 100, "output_tokens": 1}
    start = {"id": f"msg_{stop}", "type": "message", "role": "assistant", "content": []}
    events = [{"type": "message_start", "message": {**start, "model": "claude", "usage": usage}}]
    for index, (block, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}}
    return Events([*events, end, {"type": "message_stop"}])


def text(words, *citations):
    cited = ({"type": "citations_delta", "citation": each} for each in citations)
    return {"type": "text", "text": ""}, *cited, {"type": "text_delta", "text": words}


async def test_a_providers_own_search_is_kept_shown_and_sent_back(database, vendor):
    query = SEARCHING, {"type": "input_json_delta", "partial_json": '{"query": "a"}'}
    vendor.script(
        message("pause_turn", query),
        message("end_turn", [RESULT], text("It is "), text("first", CITED), text(".")),
        "Yes.",
    )
    tools = workspace_tools("web_search", allowed_domains=["example.org"])
    expert = Expert("e", model=MODELS["anthropic"], tools=tools)
    async with App(database, search=lambda query: "unused") as app:
        session = await app.create_session(expert)
        turn = await session.prompt("Which?")
        assert await turn.result() == "It is first."
        assert (await turn.usage()).input_tokens == 200
        shown = [item.value async for item in turn.subscribe_output() if item.channel == "tool"]
        assert (shown[0].name, shown[0].arguments) == ("web_search", {"query": "a"})
        assert shown[1].text == "A https://docs.example.org/a"
        [history] = await session.get_message_history()
        assert history.messages[-1].parts[-1].citations == (Citation(PAGES[0]["url"], "A"),)
    [offered] = [t for t in vendor.requests[0].body["tools"] if t["name"] == "web_search"]
    assert offered["type"].startswith("web_search_") and offered["allowed_domains"] == [
        "example.org"
    ]

    async with App(database) as app:
        await (await (await app.resume_session(expert, session.id)).prompt("Sure?")).result()
        assert (await app.create_session(expert, history=history.messages)).id
    call, result, *texts = vendor.requests[-1].body["messages"][1]["content"]
    assert call == {**SEARCHING, "input": {"query": "a"}}
    assert result["content"][0]["encrypted_content"] == "sealed"
    assert [(t["text"], t.get("citations")) for t in texts] == [
        ("It is ", None),
        ("first", [CITED]),
        (".", None),
    ]

    vendor.script("From another.")
    other = Expert("e", model=MODELS["chat"], tools=tools)
    async with App(database, search=lambda query: []) as app:
        await (await (await app.resume_session(other, session.id)).prompt("And?")).result()
    assert "sealed" not in json.dumps(vendor.requests[-1].body)


async def test_openais_search_is_offered_as_its_own(database, vendor):
    vendor.script("Nothing to look up.")
    async with App(database) as app:
        await app.run(Expert("e", model=MODELS["responses"], tools=SEARCH), "Hello")
    assert "web_search" in [tool["type"] for tool in vendor.requests[0].body["tools"]]


async def test_a_server_that_only_speaks_the_format_gets_the_operators(
    database, provider, provider_model
):
    async def search(query):
        return [{**page, "query": query} for page in PAGES]

    provider.script(Call("web_search", {"query": "a"}), lambda request: request.results[0])
    tools = workspace_tools("web_search", blocked_domains=["Example.COM"])
    async with App(database, search=search) as app:
        answer = await app.run(Expert("e", model=provider_model, tools=tools), "Look")
    assert json.loads(answer) == [{**PAGES[0], "query": "a"}]


async def test_a_search_that_needs_approval_is_never_the_providers(database, vendor):
    vendor.script(Call("web_search", {"query": "a"}))
    tools = workspace_tools("web_search", approval=["web_search"])
    expert = Expert("e", model=MODELS["anthropic"], tools=tools)
    async with App(database, search=lambda query: PAGES) as app:
        assert (
            await (await (await app.create_session(expert)).prompt("Look")).settled() == "awaiting"
        )
    assert all("input_schema" in tool for tool in vendor.requests[0].body["tools"])
    async with App(database) as app:
        with pytest.raises(DefinitionError, match="RETINUE_SEARCH"):
            await app.create_session(expert)


async def test_searxng(database, monkeypatch):
    def answer(request):
        query = parse_qs(urlsplit(request.path).query)
        assert (urlsplit(request.path).path, query["format"]) == ("/sx/search", ["json"])
        bodies = {
            "a & b": {"results": [{**page, "score": 1} for page in PAGES * 6]},
            "down": {"results": [], "unresponsive_engines": [["brave", "timeout"]]},
        }
        [asked] = query["q"]
        return (200, {}, json.dumps(bodies[asked]).encode()) if asked in bodies else (403, {}, b"")

    with serve(answer) as server:
        monkeypatch.setenv("RETINUE_SEARCH", f"{server.url}/sx/")
        async with App(database) as app:
            session = await app.create_session(worker(SEARCH))
            assert json.loads(await ok(session, "web_search", query="a & b")) == PAGES * 5
            assert "brave: timeout" in await refused(session, "web_search", query="down")
            assert "search.formats" in await refused(session, "web_search", query="off")


async def test_with_no_search_it_is_an_error_or_is_said_to_be_missing(app):
    with pytest.raises(TurnFailed, match="App\\(search=") as failed:
        await briefing(await app.create_session(worker(SEARCH)))
    assert failed.value.code == "search_unavailable"
    for approval in None, True:
        optional = WorkspaceTool("web_search", approval, optional=True)
        tools, _, told = (await briefing(await app.create_session(worker([optional])))).partition(
            "\n"
        )
        assert "web_search" not in tools and "There is no web_search" in told
    with pytest.raises(InvalidInput, match="SearXNG"):
        App("unused.db", search="searx.internal")


async def test_web_fetch_keeps_to_its_domains_after_a_redirect_too(database, internet):
    tools = workspace_tools(
        "web_fetch", allowed_domains=["ok.test"], blocked_domains=["no.ok.test"]
    )

    def answer(request):
        return (
            (302, {"Location": request.path[4:]}, b"")
            if "to/" in request.path
            else (200, {}, b"hi")
        )

    async with App(database, allow_addresses=["127.0.0.1"]) as app:
        session = await app.create_session(worker(tools))
        with internet.serve(answer, "a.ok.test", "http") as server:
            assert await ok(session, "web_fetch", url=server.url) == "hi"
            for host in "other.test", "x.no.ok.test", "NO.ok.test.":
                url = f"http://{host}:{server.server_port}/"
                for each in url, f"{server.url}/to/{url}":
                    assert "not among the domains" in await refused(session, "web_fetch", url=each)
        assert server.paths.count("/") == 1


async def test_no_blocked_domains_may_be_given_as_none(database):
    tools = workspace_tools("web_search", allowed_domains=None, blocked_domains=None)
    async with App(database, search=lambda query: PAGES) as app:
        session = await app.create_session(worker(tools))
        assert json.loads(await ok(session, "web_search", query="a")) == PAGES


@pytest.mark.parametrize("as_json", [False, True])
async def test_a_search_in_pydantic_ais_history_is_imported_and_sent_back(
    database, vendor, as_json
):
    query = SEARCHING, {"type": "input_json_delta", "partial_json": '{"query": "a"}'}
    vendor.script(message("end_turn", query, [RESULT], text("first", CITED)), "Yes.", "No.")
    async with Agent(MODELS["anthropic"], capabilities=[NativeTool(WebSearchTool())]).iter(
        "Which?"
    ) as run:
        async for node in run:
            if Agent.is_model_request_node(node):
                async with node.stream(run.ctx) as events:
                    await events.get_output()
    given = run.result.all_messages_json() if as_json else run.result.all_messages()
    history = from_pydantic_ai(given)
    assert history[-1].parts[-1].citations == (Citation(PAGES[0]["url"], "A"),)
    async with App(database) as app:
        for format in "anthropic", "chat":
            session = await app.create_session(
                Expert(format, model=MODELS[format]), history=history
            )
            await (await session.prompt("Sure?")).result()
    call, result, answer = vendor.requests[1].body["messages"][1]["content"]
    assert call == {**SEARCHING, "input": {"query": "a"}}
    assert (result["content"][0]["encrypted_content"], answer["citations"]) == ("sealed", [CITED])
    assert "sealed" not in json.dumps(vendor.requests[2].body)
