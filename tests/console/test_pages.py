"""The pages as plain HTTP, from a server in this process, on both databases."""

import re
from html import unescape
from urllib.parse import quote

import httpx2
import pytest

from retinue import Budget, Expert
from retinue.app.edge import host_of, wiring_of
from retinue.cli.setup.hosting import open_app
from retinue.core import facts as f
from retinue.core.content import Citation, Message, ProviderToolUse, Text
from retinue.core.manifest import Manifest, PinnedSecret, Sandboxed
from retinue.core.usage import Usage
from retinue.protocols.console import lists, session_pages, windows
from retinue.protocols.console.conversation import Conversation
from retinue.protocols.routes import ROUTERS
from retinue.server import sign_ins
from retinue.server.context import Server
from retinue.server.declared import Declared
from retinue.server.factory import create_api
from retinue.server.settings import Settings
from retinue.service import indexing
from retinue.testing import ScriptedModel
from retinue.views.fold import Fold
from tests.server.flows import TOOLSET, message
from tests.support.provider import Call
from tests.support.server import MODEL
from tests.support.tenants import as_tenant

parrot = Expert("parrot", model=ScriptedModel(lambda request: f"On {request.prompt}"))

SETTINGS, DECLARED = Settings(api_key="own-key"), Declared([parrot])
TABS = "", "/timeline", "/threads", "/usage", "/files", "/manifest", "/events"


@pytest.fixture
async def app(database):
    async with open_app(database, SETTINGS, DECLARED) as app:
        yield app


@pytest.fixture
def served(app):
    return Server(host_of(app), SETTINGS, DECLARED)


@pytest.fixture
async def web(served):
    """Signed in. Only a request that passes `web.token` may act."""
    transport = httpx2.ASGITransport(create_api(served, ROUTERS))
    async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as web:
        signed = await web.post("/console/sign-in", headers={"x-api-key": "own-key"})
        web.token = {"authorization": f"Bearer {signed.json()['token']}"}
        yield web


async def talk(app, *prompts, **options):
    session = await app.create_session(parrot, **options)
    for turn in [await session.prompt(prompt) for prompt in prompts]:
        await turn.result()
    return session


async def read_on(web, address, pattern, label):
    """What matches on each page, following the link with that label for as long as there is one."""
    html = (await web.get(address)).raise_for_status().text
    link = re.search(rf'href="([^"]*)">{label}<', html)
    onwards = link and str(httpx2.URL(address).join(unescape(link[1])))
    rest = await read_on(web, onwards, pattern, label) if onwards else []
    return [re.findall(pattern, html), *rest]


async def test_every_turn_is_on_exactly_one_page(app, web, monkeypatch):
    monkeypatch.setattr(windows, "RUNS", 3)
    monkeypatch.setattr(windows, "INHERITED_MESSAGES", 5)
    said = [f"n{n}" for n in range(12)]
    session = await talk(app, *said)
    branch = await session.branch()
    for extra in "n12", "n13", "n14":
        await (await branch.prompt(extra)).result()

    for id, turns in (session.id, 12), (branch.id, 15):
        address = f"/console/sessions/{id}"
        pages = await read_on(web, address, r"<p[^>]*>((?:On )?n\d+)</p>", "Earlier messages")
        assert len(pages) >= 4
        shown = [text for page in reversed(pages) for text in page]
        assert shown == [text for n in range(turns) for text in (f"n{n}", f"On n{n}")]
    address = f"/console/sessions/{session.id}/timeline"
    pages = await read_on(web, address, r"<h2>(n\d+)</h2>", "Earlier turns")
    assert pages == [said[:1:-1], said[1::-1]]


@pytest.mark.sqlite
async def test_opening_a_session_reads_the_same_however_long_it_is(app, web, monkeypatch):
    monkeypatch.setattr(windows, "RUNS", 3)
    db = wiring_of(app).store.db
    rows, read = [], db.read

    async def counted(sql, *parameters):
        found = await read(sql, *parameters)
        rows[-1] += len(found) * ("facts" in sql or "runs" in sql)
        return found

    for turns in 5, 25:
        session = await talk(app)
        for _ in range(turns):
            await (await session.prompt("Again")).result()
        rows.append(0)
        with monkeypatch.context() as patch:
            patch.setattr(db, "read", counted)
            (await web.get(f"/console/sessions/{session.id}")).raise_for_status()
    assert 0 < rows[0] == rows[1]


async def test_the_list_is_filtered_searched_and_paged(app, web, monkeypatch):
    monkeypatch.setattr(indexing, "LONGEST_WAIT", 60)
    monkeypatch.setattr(lists, "SESSIONS", 2)
    await talk(app, "Trip to Rome", budget=Budget(tokens=1000))
    await (await talk(app, "Trip to Oslo")).close()
    await talk(app, "Taxes", metadata={"user": "u-17"})
    await talk(app, session_id="blank")

    async def listed(query=""):
        return await read_on(web, f"/console?{query}", r"data-stop>(.*?)<", "Older sessions")

    assert await listed() == [["blank", "Taxes"], ["Trip to Oslo", "Trip to Rome"]]
    assert await listed("status=closed") == [["Trip to Oslo"]]
    assert await listed("search=TRIP+parrot&status=idle") == [["Trip to Rome"]]
    assert await listed("search=user%3Du-17") == [["Taxes"]]
    assert await listed("search=parrot") == [["blank", "Taxes"], ["Trip to Oslo", "Trip to Rome"]]


@pytest.mark.sqlite
async def test_any_id_opens_and_another_tenants_does_not(app, web):
    id = "user/42 100%2F?#é"
    await talk(app, "Mine", session_id=id, budget=Budget(tokens=1000))
    theirs = await talk(as_tenant(app, "other"))
    for tab in (*TABS, "/events/1"):
        assert (await web.get(f"/console/sessions/{quote(id, safe='')}{tab}")).status_code == 200
        assert (await web.get(f"/console/sessions/{theirs.id}{tab}")).status_code == 404
    assert (await web.get(f"/console/sessions/{theirs.id}/changes?after=0")).status_code == 404
    assert theirs.id not in (await web.get("/console")).text
    summary = await web.get(f"/v1/retinue/sessions/{quote(id, safe='')}", headers=web.token)
    assert summary.json()["id"] == id


@pytest.mark.sqlite
async def test_a_long_text_is_cut_and_a_bad_address_gets_a_page(app, web):
    long = "<b>" * 40_000
    address = f"/console/sessions/{(await talk(app, long)).id}"
    links = re.findall(r'href="([^"]*)"[^>]*>Open all', (await web.get(address)).text)
    wholes = [await web.get(link) for link in links]
    assert [whole.text for whole in wholes] == [long, f"On {long}"]
    assert all(whole.headers["content-type"].startswith("text/plain") for whole in wholes)

    refused = {"?before=x": 400, "?thread=%00": 400, "?thread=no": 404, "/no": 404}
    for rest, status in (refused | {"/events/99": 404, "/events/1/0": 404}).items():
        response = await web.get(address + rest)
        assert (response.status_code, "Back to the sessions" in response.text) == (status, True)


@pytest.mark.sqlite
async def test_a_request_shows_its_last_messages_and_links_to_the_rest(app, web, monkeypatch):
    monkeypatch.setattr(session_pages, "MESSAGES", 1)
    session = await talk(app, "n1", "n2")
    address = f"/console/sessions/{session.id}/turns/{(await session.list_turns())[-1].id}/requests"
    pages = await read_on(web, address, r"<pre[^>]*>(n\d)<", "Show its 2 earlier messages too")
    assert pages == [["n2"], ["n1", "n2"]]


@pytest.mark.sqlite
async def test_in_a_long_session_requests_show_their_turn_and_link_to_the_past(app, web):
    session = await talk(app, "n1", *["Go on"] * 60)
    await (turn := await session.prompt("n2")).result()
    address = f"/console/sessions/{session.id}/turns/{turn.id}/requests"
    rest = "Show its instructions, tools and earlier messages too"
    assert await read_on(web, address, r"<pre[^>]*>(n\d)<", rest) == [["n2"], ["n1", "n2"]]
    assert "Go on" not in (await web.get(address)).text


@pytest.mark.sqlite
async def test_a_tab_is_sent_again_only_once_the_session_has_moved(app, web):
    session = await talk(app, "One")
    address = f"/console/sessions/{session.id}/usage"
    seen = {"if-none-match": (await web.get(address)).headers["etag"]}
    assert (await web.get(address, headers=seen)).status_code == 304
    await session.prompt("Two")
    assert (await web.get(address, headers=seen)).status_code == 200


@pytest.mark.sqlite
async def test_a_sign_in_stores_no_secret_and_ends_when_asked_or_old(app, served, web, monkeypatch):
    async def standing():
        acting = await web.get("/v1/agents", headers=web.token)
        return acting.status_code, (await web.get("/console", headers=cookie)).status_code

    [(name, value)] = web.cookies.items()
    cookie = {"cookie": f"{name}={value}"}
    stored = repr(await wiring_of(app).store.db.read("SELECT * FROM sign_ins"))
    assert "own-key" not in stored
    assert value not in stored
    assert await standing() == (200, 200)
    await web.delete("/console/sign-in")
    assert await standing() == (401, 303)

    monkeypatch.setattr(sign_ins, "SIGN_IN_SECONDS", -1)
    old = await served.sign_ins.begin("own-key")
    assert (await web.get("/v1/agents", headers={"x-api-key": old})).status_code == 401


@pytest.mark.sqlite
async def test_the_manifest_tells_all_that_a_sandbox_has_and_reaches(app, web, monkeypatch):
    secret = PinnedSecret("TOKEN", "cred_1", ("api.example.org",), headers=True, body=False)
    packages = (("pip", ("numpy<3", "rich")),)
    box = Sandboxed(False, "python:3.13", ("*.example.org",), (secret,), packages, 2**31, 64)

    async def pinned(*_):
        return Manifest(environment=box)

    monkeypatch.setattr("retinue.server.context.Call.manifest", pinned)
    html = (await web.get(f"/console/sessions/{(await talk(app)).id}/manifest")).text
    facts = " ".join(re.sub("<.*?>", " ", html.partition("The manifest as JSON")[0]).split())
    for shown in (
        "A container of python:3.13 Network Only *.example.org",
        "TOKEN is the credential cred_1, for api.example.org",
        "pip numpy&lt;3, rich",
        "Memory 2.0 GiB Processes 64 Revision",
    ):
        assert shown in facts


@pytest.mark.sqlite
async def test_a_providers_search_links_to_its_whole_result_and_to_what_is_cited(app, web):
    cited = Citation("https://example.org/a", "<b>A</b>"), Citation("javascript:go()")
    found = (
        ProviderToolUse("call", "s1", "web_search", '{"query": "a"}'),
        ProviderToolUse("result", "s1", "web_search", "x" * 9000),
        Text("It is first.", citations=cited),
    )
    history = [Message("user", (Text("Which?"),)), Message("assistant", found)]
    html = (await web.get(f"/console/sessions/{(await talk(app, history=history)).id}")).text
    assert re.findall(r'href="([^"]*)" target="_blank" rel', html) == ["https://example.org/a"]
    assert "&lt;b&gt;A&lt;/b&gt;" in html
    assert html.count("<code>web_search</code>") == 1
    [whole] = re.findall(r'href="([^"]*)"[^>]*>Open all', html)
    assert (await web.get(whole)).text == "x" * 9000


def test_a_providers_search_in_a_reply_is_one_call_with_its_result():
    found = ProviderToolUse("call", "s", "find", "{}"), ProviderToolUse("error", "s", "find", "No")
    place, conversation = {"turn_id": "t", "run_id": "t"}, Conversation()
    facts = f.RunQueued("e", (), **place), f.ModelReplied(found, Usage(), "m", **place)
    for event in Fold().commit(facts):
        conversation.add(event)
    [run] = conversation.take()
    _, call = run.entries.values()
    assert (call.result.text, call.result.outcome, call.result_index) == ("No", "error", 1)


async def test_the_inbox_neither_lists_nor_counts_a_workers_call(provider, app, web):
    async def made(path, **fields):
        response = await web.post(f"/v1/{path}", json=fields, headers=web.token)
        return response.raise_for_status().json()["id"]

    ask = {
        "type": "custom",
        "name": "ask",
        "description": "Ask.",
        "input_schema": {"type": "object"},
    }
    agent = await made("agents", name="Ops", model=MODEL, tools=[TOOLSET, ask])
    place = await made("environments", name="Ours", config={"type": "self_hosted"})
    provider.script([Call("bash", {"command": "ls"}), Call("ask", {})])
    id = await made("sessions", agent=agent, environment_id=place, initial_events=[message("Go")])
    [turn] = await (await app.get_session(id)).list_turns()
    assert await turn.settled() == "awaiting" and len(await app.list_tickets()) == 2
    html = (await web.get("/console/inbox")).text
    assert re.findall(r'aria-label="Ops calls (\w+)"', html) == ["ask"]
    assert re.findall(r'id="inbox-count"[^>]*>(\d*)<', html) == ["1"]
