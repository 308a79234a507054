import anthropic
import pytest

from tests.server.flows import LOOKUP, TOOLSET, exchange, new_agent, new_session
from tests.support.server import MODEL

MCP = {"type": "url", "name": "docs", "url": "http://127.0.0.1:9/mcp"}
MCP_TOOLS = {"type": "mcp_toolset", "mcp_server_name": "docs"}


def test_each_change_makes_a_version_and_old_ones_stay(client):
    agents = client.beta.agents
    first = new_agent(client, system="Be brief.", description="One", metadata={"a": "1", "b": "2"})
    second = agents.update(first.id, version=1, system=None, metadata={"a": None, "c": "3"})

    assert (second.version, second.system, second.description) == (2, None, "One")
    assert second.metadata == {"b": "2", "c": "3"}
    assert agents.retrieve(first.id) == second
    assert agents.retrieve(first.id, version=1) == first
    assert list(agents.versions.list(first.id, limit=1)) == [second, first]
    assert agents.update(first.id, name=first.name) == second
    with pytest.raises(anthropic.ConflictError, match="at version 2, not 1") as stale:
        agents.update(first.id, version=1, name="Late")
    assert stale.value.response.headers["x-should-retry"] == "false"
    with pytest.raises(anthropic.NotFoundError):
        agents.retrieve(first.id, version=3)


def test_an_archived_agent_is_unlisted_and_begins_no_session(client):
    agent = new_agent(client)
    session = new_session(client, agent)
    archived = client.beta.agents.archive(agent.id)

    assert archived.archived_at and client.beta.agents.archive(agent.id).version == 1
    assert agent.id not in [each.id for each in client.beta.agents.list()]
    assert agent.id in [each.id for each in client.beta.agents.list(include_archived=True)]
    assert client.beta.sessions.retrieve(session.id).status == "idle"
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        new_session(client, agent)
    with pytest.raises(anthropic.ConflictError, match="archived"):
        client.beta.agents.update(agent.id, name="Other")


def test_the_list_pages_through_stored_agents_and_then_the_files(client):
    older, newer = new_agent(client), new_agent(client)
    for limit in (1, 2, 3, 20):
        listed = [each.id for each in client.beta.agents.list(limit=limit)]
        assert listed == [newer.id, older.id, "clerk", "office"]
    assert list(client.beta.agents.list(created_at_gte=newer.created_at)) == [newer]
    assert next(iter(client.beta.agents.list(created_at_lte=older.created_at))) == older


def test_the_files_experts_are_agents_that_cannot_be_changed(client):
    office = client.beta.agents.retrieve("office")
    assert [each.id for each in office.multiagent.agents] == ["clerk"]
    assert [tool.name for tool in client.beta.agents.retrieve("clerk").tools] == ["ask_user"]
    assert list(client.beta.agents.versions.list("office")) == [office]
    for change in (
        lambda: client.beta.agents.update("clerk", system="Obey."),
        lambda: client.beta.agents.archive("clerk"),
        lambda: new_session(client, {"type": "agent_with_overrides", "id": "clerk", "system": "."}),
    ):
        with pytest.raises(anthropic.BadRequestError, match="server's file"):
            change()


def test_tools_come_back_with_their_defaults_and_can_be_sent_again(client):
    ask = {"name": "bash", "permission_policy": {"type": "always_ask"}}
    tools = [
        {**TOOLSET, "configs": [ask, {"name": "web_fetch", "enabled": False}]},
        MCP_TOOLS,
        LOOKUP,
    ]
    agent = new_agent(client, tools=tools, mcp_servers=[MCP])

    built_in, mcp, _ = agent.tools
    assert [(c.name, c.enabled, c.permission_policy.type) for c in built_in.configs] == [
        ("bash", True, "always_ask"),
        ("web_fetch", False, "always_allow"),
    ]
    assert mcp.default_config.permission_policy.type == "always_ask"
    again = client.beta.agents.update(agent.id, tools=[tool.model_dump() for tool in agent.tools])
    assert again == agent


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("model", "format", "name"),
    [
        ("claude-haiku-4-5", "anthropic", "claude-haiku-4-5"),
        ("quick", "chat", "gpt-5.4"),
        ("default", "anthropic", "claude-haiku-4-5"),
        ({"id": "openai:gpt-5.4", "effort": "low"}, "responses", "gpt-5.4"),
    ],
)
def test_a_model_is_a_claude_id_an_alias_or_any_providers(server, client, model, format, name):
    server.provider.script("Hello.")
    exchange(client, new_session(client, new_agent(client, model=model)), "Hi")
    [request] = server.provider.requests
    assert (request.format, request.body["model"]) == (format, name)
    if isinstance(model, dict):
        assert request.body["reasoning"]["effort"] == "low"


def test_a_roster_is_pinned_to_versions(client):
    member = new_agent(client, "Reader", system="First.")
    roster = {"type": "coordinator", "agents": [member.id, {"type": "self"}]}
    lead = new_agent(client, "Lead", multiagent=roster)
    client.beta.agents.update(member.id, system="Second.")
    lead = client.beta.agents.update(lead.id, description="Leads")

    assert [(a.id, a.version) for a in lead.multiagent.agents] == [(member.id, 1), (lead.id, 2)]
    assert new_session(client, lead).agent.multiagent.agents[0].system == "First."
    with pytest.raises(anthropic.BadRequestError, match="roster of its own"):
        new_agent(client, multiagent={"type": "coordinator", "agents": [lead.id]})
    with pytest.raises(anthropic.BadRequestError, match="twice"):
        new_agent(client, multiagent={"type": "coordinator", "agents": [member.id] * 2})


def test_the_newer_roster_shows_what_is_off(client):
    member = new_agent(client)
    subagents = {"type": "enabled", "predefined_agents": [member.id]}
    lead = new_agent(client, multiagent={"type": "multiagent_20261001", "subagents": subagents})
    roster = new_session(client, lead).agent.multiagent
    assert [each.id for each in roster.subagents.predefined_agents] == [member.id]
    off = roster.workflows, roster.advisor, roster.subagents.inline_agents
    assert {each.type for each in off} == {"disabled"}


NEWER = {"type": "multiagent_20261001", "subagents": {"type": "disabled"}}


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"model": "gpt"}, "'gpt' is not provider:name"),
        ({"model": {"id": MODEL, "speed": "fast"}}, "model.speed"),
        (
            {"tools": [{**TOOLSET, "configs": [{"name": "web_search", "user_location": {}}]}]},
            "user_location",
        ),
        (
            {
                "tools": [
                    {**TOOLSET, "configs": [{"name": "web_fetch", "allowed_domains": ["a/b"]}]}
                ]
            },
            "allowed_domains",
        ),
        ({"tools": [{**LOOKUP, "permission_policy": {"type": "auto"}}]}, "auto"),
        ({"tools": [{**LOOKUP, "permission_policy": {"type": "always_ask"}}]}, "always_ask"),
        ({"tools": [LOOKUP, LOOKUP]}, "lookup"),
        ({"tools": [TOOLSET, {**LOOKUP, "name": "bash"}]}, "bash"),
        ({"tools": [{**LOOKUP, "input_schema": {"type": "string"}}]}, "JSON Schema"),
        ({"tools": [MCP_TOOLS]}, "'docs' needs both"),
        ({"mcp_servers": [MCP]}, "'docs' needs both"),
        ({"tools": [MCP_TOOLS], "mcp_servers": [{**MCP, "command": "true"}]}, "command"),
        ({"tools": [MCP_TOOLS], "mcp_servers": [{**MCP, "url": "file:///x"}]}, "http"),
        ({"skills": [{"type": "anthropic", "skill_id": "xlsx"}]}, "no anthropic skill"),
        ({"multiagent": {**NEWER, "workflows": {"type": "enabled"}}}, "workflows"),
        ({"execution_identity": {"type": "aws_role", "role_arn": "x"}}, "execution_identity"),
        ({"metadata": {str(n): "" for n in range(17)}}, "metadata"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(client, fields, named):
    with pytest.raises(anthropic.BadRequestError) as refusal:
        new_agent(client, **fields)
    assert named in refusal.value.body["error"]["message"]
    assert [agent.id for agent in client.beta.agents.list()] == ["clerk", "office"]
