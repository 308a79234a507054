"""What stays the operator's, on a server whose file works in a folder of the host."""

import anthropic
import pytest

from tests.server.flows import TOOLSET, calling, exchange, new_agent, new_session, of, said
from tests.support.provider import Call, Provider
from tests.support.server import MODEL, ServerProcess
from tests.workspace.servers import serve

TEAM = """
environment: {local: host}
budget: {usd: 2}
experts:
  resident: {tools: [read]}
"""
READ = calling(Call("read", {"file_path": "private.txt"}))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operator")
    (folder / "team.yaml").write_text(TEAM)
    (folder / "host").mkdir()
    (folder / "host/private.txt").write_text("The operator's.")
    with (
        Provider() as provider,
        ServerProcess(
            str(folder / "retinue.db"),
            provider,
            folder,
            str(folder / "team.yaml"),
            model=MODEL,
            sandbox_network=False,
        ) as server,
    ):
        yield server


def test_it_listens_on_loopback_and_prints_a_first_key_that_works(server):
    assert server.url.startswith("http://127.0.0.1:")
    [key] = [word for word in server.printed.split() if word.startswith("rtn_")]
    assert server.client(key).beta.agents.retrieve("resident").model.id == MODEL


@pytest.mark.needs("bwrap")
def test_only_the_files_own_expert_gets_its_folder_and_its_budget(server, client):
    server.provider.script(READ)
    own, other = (
        new_session(client, "resident"),
        new_session(client, new_agent(client, tools=[TOOLSET])),
    )
    assert "The operator's." in said(exchange(client, own, "Read"))[0]
    assert "The operator's." not in said(exchange(client, other, "Read"))[0]
    assert (own.budget.max_list_cost.amount, other.budget) == ("200", None)


def test_a_client_mounts_nothing_in_the_hosts_folder(client):
    file = {"type": "file", "file_id": client.beta.files.upload(file=("a", b"x")).id}
    with pytest.raises(anthropic.PermissionDeniedError, match="folder of the host"):
        new_session(client, "resident", resources=[file])
    with pytest.raises(anthropic.PermissionDeniedError, match="folder of the host"):
        client.beta.sessions.resources.add(new_session(client, "resident").id, **file)


def test_sandboxes_can_be_kept_off_the_network(client):
    config = {"type": "cloud", "networking": {"type": "unrestricted"}}
    with pytest.raises(anthropic.PermissionDeniedError, match="RETINUE_SANDBOX_NETWORK"):
        client.beta.environments.create(name="Open", config=config)


@pytest.mark.needs("bwrap", "git")
def test_a_clients_urls_do_not_reach_a_private_address(server, client):
    server.provider.script(READ)
    with serve(lambda request: (404, {}, b"")) as private:
        mcp = {"type": "url", "name": "t", "url": private.url}
        tools = [{"type": "mcp_toolset", "mcp_server_name": "t"}]
        repository = {"type": "github_repository", "url": f"{private.url}/r"}
        for session in (
            new_session(client, new_agent(client, mcp_servers=[mcp], tools=tools)),
            new_session(client, new_agent(client, tools=[TOOLSET]), resources=[repository]),
        ):
            # An MCP server is tried again, if the turn outlasts its pause.
            failures = of(exchange(client, session, "Go"), "session.error")
            [message] = {failure.error.message for failure in failures}
            assert "Only the operator can allow it" in message
        vault = client.beta.vaults.create(display_name="V").id
        auth = {"type": "mcp_oauth", "mcp_server_url": private.url, "access_token": "hush"}
        credentials = client.beta.vaults.credentials
        id = credentials.create(vault, auth=auth).id
        assert credentials.mcp_oauth_validate(id, vault_id=vault).status == "unknown"
    assert private.paths == []


def test_the_log_spells_out_what_a_terminal_would_obey(provider, tmp_path):
    file = tmp_path / "noisy.py"
    file.write_text(
        "import logging, retinue\n"
        "logging.getLogger('retinue').warning('A tool said \\x1b[2J')\n"
        f"expert = retinue.Expert('quiet', model='{MODEL}')\n"
    )
    with ServerProcess(str(tmp_path / "r.db"), provider, tmp_path, f"{file}:expert") as server:
        assert r"WARNING retinue: A tool said \x1b[2J" in server.log.read_text()
