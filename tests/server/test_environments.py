import anthropic
import pytest

from tests.server.flows import new_agent, new_session
from tests.server.test_agents import MCP, MCP_TOOLS


def cloud(type, **fields):
    return {"type": "cloud", "networking": {"type": type, **fields}}


def test_an_environment_is_created_changed_archived_and_deleted(client):
    environments = client.beta.environments
    closed = environments.create(name="Closed", metadata={"a": "1", "b": "2"}, description="D")
    opened = environments.create(name="Open", config=cloud("unrestricted"))
    assert closed.config.networking.type == "limited"
    assert list(environments.list(limit=1)) == [opened, closed]

    changed = environments.update(opened.id, name="Wide", config={"type": "cloud"})
    assert (changed.name, changed.config.networking.type) == ("Wide", "unrestricted")
    changed = environments.update(closed.id, metadata={"a": ""}, description=None)
    assert (changed.metadata, changed.description) == ({"b": "2"}, None)
    assert environments.retrieve(closed.id) == changed

    assert environments.archive(closed.id).archived_at
    assert [each.id for each in environments.list()] == [opened.id]
    assert len(list(environments.list(include_archived=True))) == 2
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        new_session(client, environment_id=closed.id)
    assert environments.delete(closed.id).id == closed.id
    with pytest.raises(anthropic.NotFoundError):
        environments.retrieve(closed.id)


def test_a_sessions_sandbox_has_the_network_only_if_its_environment_does(client, http):
    opened = client.beta.environments.create(name="Open", config=cloud("unrestricted"))
    for id, network in (opened.id, True), ("default", False):
        session = new_session(client, environment_id=id)
        manifest = http.get(f"/v1/retinue/sessions/{session.id}/manifest").json()
        assert manifest["environment"] == {"type": "sandbox", "network": network}


def test_limited_networking_keeps_mcp_servers_out_unless_it_allows_them(client):
    agent = new_agent(client, tools=[MCP_TOOLS], mcp_servers=[MCP])
    environment = client.beta.environments.create(name="Tight", config=cloud("limited"))
    with pytest.raises(anthropic.BadRequestError, match="allow_mcp_servers"):
        new_session(client, agent, environment_id=environment.id)
    client.beta.environments.update(environment.id, config=cloud("limited", allow_mcp_servers=True))
    assert new_session(client, agent, environment_id=environment.id).status == "idle"


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"type": "local", "path": "."}, "config: .*'local'"),
        ({"type": "cloud", "packages": {"apt": ["jq"]}}, "packages.apt"),
        ({"type": "cloud", "packages": {"pip": ["--index-url=x"]}}, "not a package"),
        (cloud("limited", allowed_hosts=["https://example.test"]), "allowed_hosts"),
        (cloud("limited") | {"packages": {"pip": ["numpy"]}}, "allow_package_managers"),
    ],
)
def test_what_a_sandbox_cannot_do_is_refused_by_name(client, config, named):
    with pytest.raises(anthropic.BadRequestError, match=named):
        client.beta.environments.create(name="Wishful", config=config)
    assert not list(client.beta.environments.list())


@pytest.mark.sqlite
def test_anthropic_cloud_means_cloud(client):
    config = cloud("unrestricted") | {"type": "anthropic_cloud"}
    shown = client.beta.environments.create(name="Spelled out", config=config).config
    assert (shown.type, shown.networking.type) == ("cloud", "unrestricted")
