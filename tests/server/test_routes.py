"""What holds for every route."""

import re
import uuid
from collections import defaultdict

import anthropic
import httpx2
import pytest

from retinue.protocols.routes import ROUTERS
from retinue.server.factory import OWN_ROUTERS
from tests.server import tour
from tests.server.flows import history, message, new_agent, new_session, send
from tests.server.sdk_requests import unserved
from tests.server.sdk_routes import PAGE, page, sdk_routes

PROBES = {("GET", "/healthz"), ("GET", "/readyz")}
TABLE = {
    (method, route.path): route.path_regex
    for router in (*OWN_ROUTERS, *ROUTERS)
    if router.include_in_schema
    for route in router.routes
    for method in route.methods
}


class Shadowing(httpx2.HTTPTransport):
    """Sends each request first with no key, then with a stranger's and, if it is a POST, twice.

    Since the owner's request is the same and succeeds, only the key can explain a refusal.
    """

    def __init__(self, stranger):
        super().__init__()
        self.stranger, self.outcomes = stranger, defaultdict(set)

    def handle_request(self, request):
        route = route_of(request.method, request.url.path)
        request.read()
        outcome = {"nobody": self._copy(request, {})}
        if "{" in route[1]:
            outcome["stranger"] = self._copy(request, {"x-api-key": self.stranger})
        if is_repeatable(*route):
            request.headers["Idempotency-Key"] = uuid.uuid4().hex
            original = super().handle_request(request).read()
        response = super().handle_request(request)
        if is_repeatable(*route):
            replayed = "idempotent-replayed" in response.headers
            outcome["repeat"] = replayed and response.read() == original
        self.outcomes[route].add(frozenset({**outcome, "owner": response.status_code}.items()))
        return response

    def _copy(self, request, key):
        keyless = request.headers.keys() - {"x-api-key", "authorization"}
        headers = {name: request.headers[name] for name in keyless}
        copy = httpx2.Request(
            request.method, request.url, headers=headers | key, content=request.content
        )
        response = super().handle_request(copy)
        if response.is_success:
            response.close()
            return response.status_code
        response.read()
        return response.status_code, response.json()["error"]["type"]


def route_of(method, path):
    return next(route for route, regex in TABLE.items() if route[0] == method and regex.match(path))


def is_repeatable(method, path):
    """A front end's stream tells a repeat by the ids in it. A token is never stored."""
    return method == "POST" and not path.endswith(("/ag-ui", "/ai-sdk", "/tokens"))


def expected(method, path):
    outcome = {"nobody": (401, "authentication_error"), "owner": 200}
    outcome |= {"stranger": (404, "not_found_error")} if "{" in path else {}
    outcome |= {"repeat": True} if is_repeatable(method, path) else {}
    return {frozenset(outcome.items())}


def test_every_route_serves_its_owner_once_and_nobody_else(server, key, closed):
    shadow = Shadowing(server.new_key())
    with server.http(key, transport=shadow) as http:
        client = server.client(key, http_client=httpx2.Client(transport=shadow))
        tour.with_the_sdk(client, server.provider, closed)
        served = {(route.method, route.path) for route in sdk_routes()} & TABLE.keys()
        assert shadow.outcomes.keys() == served and len(served) == 95
        tour.with_plain_http(http, client, server.provider)
    assert shadow.outcomes == {route: expected(*route) for route in TABLE.keys() - PROBES}


@pytest.mark.sqlite
def test_the_compatibility_page_is_current(http):
    openapi = http.get("/openapi.json").json()
    assert PAGE.read_text() == page(openapi), "Run `python -m tests.server.sdk_routes`."
    paths = openapi["paths"].items()
    assert {(method.upper(), path) for path, each in paths for method in each} == TABLE.keys()


@pytest.mark.sqlite
def test_whatever_the_sdks_request_types_allow_is_served_or_listed(http):
    section = PAGE.read_text().partition("## Refused options")[2].partition("\n## ")[0]
    listed = {
        name for row in re.findall(r"^\|(.*?)\|", section, re.M) for name in row.split("`")[1::2]
    }
    found = unserved(http.get("/openapi.json").json())
    assert {name: place for name, place in found.items() if name not in listed} == {}
    assert listed == found.keys()


@pytest.mark.sqlite
def test_every_route_of_the_sdk_is_served_and_any_other_is_refused_by_name(http):
    assert [route for route in sdk_routes() if (route.method, route.path) not in TABLE] == []
    error = http.post("/v1/messages").json()["error"]
    assert error["code"] == "unsupported" and "POST '/v1/messages'" in error["message"]


def test_another_tenants_id_cannot_be_attached_and_is_in_no_list(server, client):
    beta = client.beta
    agent, file = new_agent(client).id, beta.files.upload(file=("a.pdf", b"%PDF")).id
    skill = {"type": "custom", "skill_id": beta.skills.create(files=tour.SKILL).id}
    store = {"type": "memory_store", "memory_store_id": beta.memory_stores.create(name="n").id}
    vault, environment = beta.vaults.create(display_name="V"), beta.environments.create(name="E")
    document = {"type": "document", "source": {"type": "file", "file_id": file}}
    quoting = {"type": "user.message", "content": [document]}

    def deploy(client, agent, **fields):
        fields |= {"name": "D", "environment_id": "default", "initial_events": [message("Go")]}
        return client.beta.deployments.create(agent=agent, **fields)

    def attempts(client):
        own = new_session(client)
        overriding = {"type": "agent_with_overrides", "id": own.agent.id, "skills": [skill]}
        return [
            lambda: new_session(client, agent),
            lambda: new_session(client, overriding),
            lambda: new_session(client, own.agent.id, environment_id=environment.id),
            lambda: new_session(client, own.agent.id, vault_ids=[vault.id]),
            lambda: new_session(client, own.agent.id, resources=[store]),
            lambda: new_session(client, "clerk", resources=[{"type": "file", "file_id": file}]),
            lambda: new_session(client, own.agent.id, initial_events=[quoting]),
            lambda: client.beta.sessions.resources.add(own.id, type="file", file_id=file),
            lambda: send(client, own, quoting),
            lambda: new_agent(client, skills=[skill]),
            lambda: deploy(client, agent),
            lambda: deploy(client, own.agent.id, vault_ids=[vault.id]),
            lambda: new_agent(client, multiagent={"type": "coordinator", "agents": [agent]}),
        ]

    server.provider.script(lambda request: "Read.")
    for attempt in attempts(client):
        attempt()
    with server.client(server.new_key()) as stranger:
        for attempt in attempts(stranger):
            with pytest.raises(anthropic.NotFoundError):
                attempt()
        [own] = stranger.beta.sessions.list()
        assert (history(stranger, own), own.resources) == ([], [])
        assert [each.id for each in stranger.beta.agents.list()] == [
            own.agent.id,
            "clerk",
            "office",
        ]
        assert list(stranger.beta.files.list(ids=[file])) == []
        for family in ("environments", "files", "skills", "memory_stores", "vaults", "deployments"):
            assert list(getattr(stranger.beta, family).list()) == []
    for session in beta.sessions.list():
        beta.sessions.archive(session.id)
