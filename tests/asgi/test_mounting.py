"""Living in someone else's app."""

import anthropic
import pytest
from fastapi import FastAPI, HTTPException
from starlette.applications import Starlette
from starlette.routing import Mount

from retinue import App, Budget
from retinue.asgi import Access, mounting, router
from retinue.server.auth import keyed_router
from tests.asgi.site import clerk, porter, serving

pytestmark = pytest.mark.sqlite


async def test_it_is_mounted_before_the_app_opens_and_outlasts_a_reopening(database):
    app = App(database, experts=[porter])
    mounted = router(app, authorize=lambda _: Access("ann"), budget=Budget(tokens=500))
    async with serving(Starlette(routes=[Mount("/", mounted)])) as client:
        web = client()
        assert "lifespan" in (await web.get("/v1/sessions")).json()["error"]["message"]
        for count in 1, 2:
            async with app:
                id = (await web.post("/v1/sessions", json={"agent": "porter"})).json()["id"]
                assert len((await web.get("/v1/sessions")).json()["data"]) == count
                shown = (await web.get(f"/v1/retinue/sessions/{id}")).json()
                assert shown["budget"]["tokens"] == 500


async def test_authorize_sees_the_apps_own_request_and_its_faults_let_nobody_in(app, caplog):
    def authorize(request):
        match request.headers["mood"]:
            case "unpaid":
                raise HTTPException(402, {"plan": "none"})
            case "elsewhere":
                raise HTTPException(303, headers={"location": "/sign-in"})
            case "mistaken":
                return Access(7)
            case "boolean":
                return True
        return Access(request.app.state.user)

    api = FastAPI()
    api.state.user = "ann"
    api.mount("/ai", router(app, authorize=authorize))
    statuses = {"fine": 200, "unpaid": 402, "elsewhere": 303, "mistaken": 500, "boolean": 500}
    async with serving(api, "/ai") as client:
        for route in "/v1/sessions", "/console":
            got = {mood: (await client(mood=mood).get(route)).status_code for mood in statuses}
            assert got == statuses
    assert "str(user.id)" in caplog.text and "an Access or None" in caplog.text


async def test_a_key_opens_nothing_there_and_no_token_is_minted(app, client, monkeypatch):
    monkeypatch.setenv("RETINUE_API_KEY", "own-key")
    keyed, session = client(**{"x-api-key": "own-key"}), await app.create_session(clerk)
    assert (await keyed.get("/v1/sessions")).status_code == 401
    assert (await keyed.post("/console/sign-in")).status_code == 405
    minted = await client(user="boss").post(f"/v1/retinue/sessions/{session.id}/tokens")
    assert minted.json()["error"]["code"] == "unsupported"


async def test_a_form_on_another_site_cannot_post_in_a_users_name(app, ann):
    session = await app.create_session(clerk, metadata={"user": "ann"})
    own = f"http://{ann.base_url.netloc.decode()}"
    for headers, status in (
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site", "content-type": "text/plain"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": own}, 200),
        ({"sec-fetch-site": "same-origin"}, 200),
        ({"sec-fetch-site": "cross-site", "content-type": "application/json"}, 200),
    ):
        response = await ann.post(f"/v1/retinue/sessions/{session.id}/branch", headers=headers)
        assert response.status_code == status, headers


async def test_which_origins_may_call_is_left_to_the_app(app, monkeypatch):
    monkeypatch.setenv("RETINUE_CORS_ORIGINS", '["*"]')
    async with serving(router(app, authorize=lambda _: Access("ann"))) as client:
        response = await client(origin="https://other.example").get("/v1/sessions")
    assert "access-control-allow-origin" not in response.headers


async def test_an_id_with_a_slash_is_found_under_a_prefix(app, ann, bob):
    await app.create_session(clerk, session_id="a/b %", metadata={"user": "ann"})
    assert (await ann.get("/v1/sessions/a%2Fb%20%25")).json()["id"] == "a/b %"
    assert (await bob.get("/v1/sessions/a%2Fb%20%25")).status_code == 404


async def test_an_admin_runs_a_stored_agent_with_the_official_sdk(client, provider, monkeypatch):
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)
    provider.script("Stored hello.")
    options = {"base_url": str(client().base_url), "default_headers": {"user": "boss"}}
    async with anthropic.AsyncAnthropic(api_key="unused", **options) as sdk:
        agent = await sdk.beta.agents.create(name="Own", model="claude-haiku-4-5")
        session = await sdk.beta.sessions.create(agent=agent.id, environment_id="default")
        async with await sdk.beta.sessions.events.stream(session.id) as events:
            hi = {"type": "user.message", "content": [{"type": "text", "text": "Hi"}]}
            await sdk.beta.sessions.events.send(session.id, events=[hi])
            reply = await anext(event async for event in events if event.type == "agent.message")
    assert reply.content[0].text == "Stored hello."


async def test_a_route_that_nobody_has_opened_to_users_is_closed(app, monkeypatch):
    """One that reads a session is open, and is kept from others' even if it checks nothing."""
    added = keyed_router("/v1/new", "new")

    @added.get("")
    @added.get("/{session_id}")
    @added.post("/{session_id}")
    async def careless() -> str:
        return "Done."

    monkeypatch.setattr(mounting, "ROUTERS", [added])
    id = (await app.create_session(clerk, metadata={"user": "ann"})).id
    tried = (
        ("GET", "/metrics"),
        ("GET", "/v1/new"),
        ("GET", f"/v1/new/{id}"),
        ("POST", f"/v1/new/{id}"),
    )

    def authorize(request):
        return Access(user := request.headers["user"], admin=user == "boss")

    async with serving(router(app, authorize=authorize)) as client:
        for user, statuses in (
            ("boss", [200] * 4),
            ("ann", [403, 403, 200, 403]),
            ("bob", [403, 403, 404, 403]),
        ):
            web = client(user=user)
            assert [(await web.request(*each)).status_code for each in tried] == statuses
