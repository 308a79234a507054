"""A2A and MCP in an app with users of its own, each of whom has only their sessions."""

import asyncio
from types import SimpleNamespace

import pytest
from a2a import types as a2a
from fastapi import FastAPI

from retinue import App
from retinue.app.edge import wiring_of
from retinue.asgi import Access, router
from tests.agent_protocols import a2a_client, test_mcp
from tests.agent_protocols.a2a_client import answer, get, send, state
from tests.asgi.site import clerk, porter, serving


@pytest.fixture
async def site(database):
    """A user's name is their key."""
    users = {"ann": Access("ann"), "bob": Access("bob", experts=["clerk"], may_approve=False)}

    def authorize(request):
        return users.get(request.headers["authorization"].split()[1])

    async with App(database, experts=[clerk, porter], allow_addresses=["127.0.0.1"]) as app:
        api = FastAPI()
        api.mount("/ai", router(app, authorize=authorize))
        async with serving(api, "/ai") as client:
            url = str(client().base_url).rstrip("/")
            yield SimpleNamespace(url=url, client=client, users=users, app=app)


async def test_over_a2a(site):
    async with (
        a2a_client.connect(site, key="ann") as ann,
        a2a_client.connect(site, key="bob") as bob,
    ):
        hers, his = [await send(user, "Book", id="same", context="same") for user in (ann, bob)]
        assert hers.id != his.id
        for attempt in (
            get(bob, hers),
            send(bob, "deny", task=hers),
            bob.cancel_task(a2a.CancelTaskRequest(id=hers.id)),
        ):
            with pytest.raises(a2a.TaskNotFoundError):
                await attempt
        listing = a2a.ListTasksRequest(context_id=hers.id.partition(":")[0])
        assert not (await bob.list_tasks(listing)).tasks
        with pytest.raises(a2a.InvalidParamsError, match="may not approve"):
            await send(bob, "approve", task=his)
        config = a2a.TaskPushNotificationConfig(task_id=his.id, url=site.url)
        with pytest.raises(a2a.PushNotificationNotSupportedError):
            await bob.create_task_push_notification_config(config)
        assert state(await get(bob, his)) == "INPUT_REQUIRED"
        assert answer(await send(ann, "approve", task=hers)) == "Booked for ann."


@test_mcp.both_eras
async def test_over_mcp(site, mode):
    book, willing = {"prompt": "Book"}, test_mcp.User({"approved": True})
    async with (
        test_mcp.connect(site, mode, "ann") as ann,
        test_mcp.connect(site, mode, "bob", elicitation_callback=willing.fill) as bob,
    ):
        assert [tool.name for tool in (await bob.list_tools()).tools] == ["clerk"]
        hers = (await ann.call_tool("clerk", book)).structured_content["session_id"]
        for name, arguments, why in (
            ("clerk", {"prompt": "", "session_id": hers}, "no session"),
            ("clerk", book, "may not approve"),
            ("porter", book, "may not begin"),
        ):
            assert why in test_mcp.texts(await bob.call_tool(name, arguments))[0]
    assert len(await site.app.list_tickets()) == 2


@pytest.mark.sqlite
async def test_a_user_who_is_signed_out_meanwhile_gets_no_answer_over_mcp(site):
    async def sign_out(context, form):
        del site.users["ann"]
        [ticket] = await site.app.list_tickets()
        await (await site.app.get_session(ticket.session_id)).approve(ticket.id)
        await asyncio.Future()

    async with test_mcp.connect(site, "legacy", "ann", elicitation_callback=sign_out) as ann:
        result = await ann.call_tool("clerk", {"prompt": "Book"})
        site.users["ann"] = Access("ann")
    assert test_mcp.texts(result) == ["You are not signed in."]


@pytest.mark.sqlite
@pytest.mark.parametrize("why", ["no session", "may not approve"])
async def test_a_form_counts_only_if_its_user_may_still_answer(site, why):
    async def approve_late(context, form):
        [ticket] = await site.app.list_tickets()
        if why == "no session":
            await (await site.app.get_session(ticket.session_id)).update(metadata={"user": "bob"})
        else:
            site.users["ann"] = Access("ann", may_approve=False)
        return await test_mcp.User({"approved": True}).fill(context, form)

    async with test_mcp.connect(site, "legacy", "ann", elicitation_callback=approve_late) as ann:
        result = await ann.call_tool("clerk", {"prompt": "Book"})
    assert len(await site.app.list_tickets()) == 1 and why in test_mcp.texts(result)[0]


@pytest.mark.sqlite
async def test_a_cancel_stops_no_turn_of_a_session_that_is_now_anothers(site):
    site.users["boss"], asked = Access("boss", admin=True), asyncio.Event()

    async def linger(context, form):
        asked.set()
        await asyncio.Future()

    async with test_mcp.connect(site, "legacy", "ann", elicitation_callback=linger) as ann:
        calling = asyncio.create_task(ann.call_tool("clerk", {"prompt": "Book"}))
        await asked.wait()
        [ticket] = await site.app.list_tickets()
        await (await site.app.get_session(ticket.session_id)).update(metadata={"user": "bob"})
        calling.cancel()
        boss = site.client(authorization="Bearer boss")
        while "retinue_open_streams 0" not in (await boss.get("/metrics")).text:
            await asyncio.sleep(0.02)
    assert len(await site.app.list_tickets()) == 1


@pytest.mark.sqlite
async def test_a_message_whose_push_config_is_refused_begins_no_session(site):
    site.users["boss"] = Access("boss", admin=True)
    for user, url, refusal in (
        ("ann", site.url, a2a.PushNotificationNotSupportedError),
        ("boss", "no address", a2a.InvalidParamsError),
    ):
        async with a2a_client.connect(site, key=user) as client:
            with pytest.raises(refusal):
                await send(client, "Hi", task_push_notification_config={"url": url})
    assert not await site.app.list_sessions()


async def test_an_admins_push_config_is_deleted_with_its_session(site):
    site.users["boss"] = Access("boss", admin=True)
    async with a2a_client.connect(site, key="boss") as boss:
        task = await send(boss, "Hi")
        config = a2a.TaskPushNotificationConfig(task_id=task.id, url=site.url, token="secret")
        for _ in range(2):
            await boss.create_task_push_notification_config(config)
    read, sql = wiring_of(site.app).store.db.read, "SELECT sealed FROM secrets"
    [(sealed,)] = await read(sql)
    assert b"secret" not in sealed
    await site.app.delete_session(task.context_id)
    assert not await read(sql)
