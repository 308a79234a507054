"""No route lets one user at another's session. A new route is tried without being named here."""

import re
from collections import defaultdict

import pytest

from retinue.app.edge import host_of, reader_of
from retinue.protocols.routes import ROUTERS
from retinue.server import permissions
from retinue.server.context import Server
from retinue.server.declared import Declared
from retinue.server.factory import OWN_ROUTERS, create_api
from retinue.server.settings import Settings
from tests.ai_sdk.chat import said
from tests.asgi.site import SECRET, awaiting, clerk, serving

ROUTES = sorted(
    (method, route.path_format)
    for router in (*OWN_ROUTERS, *ROUTERS)
    for route in router.routes
    for method in route.methods
)
FOR_ANYONE = "/", "/console/", "/console/sign-in", "/console/static/{version}/{name}"
ROUTES = [route for route in ROUTES if route[1] not in (*FOR_ANYONE, "/healthz", "/readyz")]


async def target(app):
    """Ann's session, and the value of each parameter that can name it or a part of it."""
    session, turn, ticket = await awaiting(app, metadata={"user": "ann"})
    output = (
        await host_of(app)
        .tenancy("default")
        .inputs.catalog.files.add(SECRET.encode(), name=SECRET, session_id=session.id)
    )
    return {
        **dict.fromkeys(["session_id", "chat_id"], session.id),
        "turn_id": turn.id,
        "ticket_id": ticket.id,
        "thread_id": ticket.thread_id,
        "agent_id": "clerk",
        "file_id": output.id,
        "cursor": 2,
        "index": 0,
    }


def request_for(method, path, ids):
    """With a body that would act on the session, where the route needs one."""
    answer = {"approval": {"id": ids["ticket_id"], "approved": True}, "state": "approval-responded"}
    call = {"type": "tool-book", "toolCallId": ids["ticket_id"], **answer}
    thread = {"threadId": ids["session_id"]}
    bodies = {
        "events": {"events": [{"type": "user.interrupt"}]},
        "turns": {"content": "Hi"},
        "steer": {"instruction": "Hi", "delivery": "after_current"},
        "result": {"content": "Hi"},
        "ag-ui": {**thread, "runId": "run", "messages": []},
        "ag-ui/stop": thread,
        "a2a": {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tasks/cancel",
            "params": {"id": f"{ids['session_id']}:{ids['turn_id']}"},
        },
        "ai-sdk": {
            "id": ids["chat_id"],
            "messages": [{"id": ids["turn_id"], "role": "assistant", "parts": [call]}],
        },
    }
    body = next((body for end, body in bodies.items() if path.endswith(f"/{end}")), {})
    url = path.format_map(defaultdict(lambda: "x", ids)) + "?after=0" * path.endswith("/changes")
    return {"method": method, "url": url, "json": body if method == "POST" else None}


async def attempt(client, request):
    """The status, and the body unless it is a stream that may never end."""
    async with client.stream(**request) as response:
        is_endless = re.search(r"(events/stream|/threads/.*/stream|/changes\?.*)$", request["url"])
        body = SECRET.encode() if is_endless and response.is_success else await response.aread()
    return response.status_code, body.decode(errors="replace")


async def check_kept_out(app, stranger, nobody, routes):
    ids = await target(app)
    session = await reader_of(app, ids["session_id"])
    before, faults = session.state, []
    for method, path in routes:
        request = request_for(method, path, ids)
        status, body = await attempt(stranger, request)
        allowed = {200, 204, 400, 403, 404} if permissions.is_open(method, path) else {403}
        if re.search("{session_id}|{file_id}", path):
            allowed &= {403, 404}
        if status not in allowed or SECRET in body or ids["turn_id"] in body:
            faults.append((method, path, status, body[:200]))
        if (status := (await attempt(nobody, request))[0]) != 401:
            faults.append((method, path, "nobody", status))
    assert faults == []
    assert (await reader_of(app, session.id)).state == before
    assert [ticket.id for ticket in await app.list_tickets()] == [ids["ticket_id"]]
    assert (await app.files.get(ids["file_id"])).name == SECRET


async def test_another_user_cannot_read_answer_or_stop_a_session(app, client, bob):
    await check_kept_out(app, bob, client(), ROUTES)


async def test_nor_can_the_bearer_of_another_sessions_token(app):
    server = Server(host_of(app), Settings(api_key="own-key"), Declared([clerk]))
    own = await app.create_session(clerk, metadata={"user": "ann"})
    async with serving(create_api(server, ROUTERS)) as client:
        backend = client(authorization="Bearer own-key")
        token = (await backend.post(f"/v1/retinue/sessions/{own.id}/tokens")).json()["token"]
        routes = [route for route in ROUTES if not route[1].startswith("/console")]
        await check_kept_out(app, client(authorization=f"Bearer {token}"), client(), routes)


@pytest.mark.sqlite
async def test_the_same_requests_get_through_for_the_sessions_user(app, ann):
    """So it is not by being malformed that they fail for another."""
    ids, faults = await target(app), []
    for method, path in ROUTES:
        names = set(re.findall(r"{(\w+)}", path))
        if permissions.is_open(method, path) and names <= ids.keys():
            request = request_for(method, path, ids if method == "GET" else await target(app))
            status, body = await attempt(ann, request)
            if status in (401, 403, 404) or status >= 500:
                faults.append((method, path, status))
            elif path.endswith(("/tickets", "/inbox", "/messages", "/content", "/ag-ui")):
                assert SECRET in body, path
    assert faults == [("DELETE", "/v1/files/{file_id}", 404)]  # An output is only theirs to read.


async def test_a_chat_id_names_another_chat_for_each_user(app, ann, bob):
    chat = "/v1/retinue/agents/clerk/ai-sdk"
    for client, text in (ann, SECRET), (bob, "Mine"):
        await client.post(chat, json={"id": "same", "messages": [said(text)]})
    assert SECRET in (await ann.get(f"{chat}/same/messages")).text
    assert SECRET not in (await bob.get(f"{chat}/same/messages")).text
    assert [each.metadata["user"] for each in await app.list_sessions()] == ["bob", "ann"]
