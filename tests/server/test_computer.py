"""What a session's sandbox has over HTTP: its shell, mounts, packages, network and secrets."""

import json

import anthropic
import pytest

from tests.server.flows import TOOLSET, calling, eventually, exchange, new_agent, new_session, said
from tests.support.programs import require, require_in_sandbox
from tests.support.provider import Call, Provider
from tests.support.server import MODEL, ServerProcess
from tests.workspace.internet import registry
from tests.workspace.servers import serve

PAGES = [{"url": "https://docs.example.org/a"}, {"url": "https://example.com/b"}]


@pytest.fixture(scope="module")
def site():
    """A package index, a SearXNG, and an API that says whether it got the real token."""

    def answer(request):
        if request.path.startswith("/search"):
            return 200, {}, json.dumps({"results": PAGES}).encode()
        if request.path == "/token":
            return 200, {}, b"real" if request.headers["X-Token"] == "swordfish" else b"other"
        return registry(request)

    with serve(answer, "127.0.0.2") as site:  # A sandbox keeps 127.0.0.1 for itself.
        yield f"http://127.0.0.2:{site.server_port}"


@pytest.fixture(scope="module")
def server(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("computer")
    settings = {"model": MODEL, "search": site, "allow_addresses": '["127.0.0.2"]'}
    settings["package_hosts"] = '["Crates.test"]'
    with Provider() as provider:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PIP_CONFIG_FILE", "/dev/null")
            patch.setenv("NPM_CONFIG_REGISTRY", site)
            for name in "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL":
                patch.setenv(name, f"{site}/simple")
            own = ServerProcess(str(folder / "r.db"), provider, folder, **settings)
        with own:
            yield own


@pytest.fixture
def sh(server, client):
    require("bwrap")

    def sh(session, command):
        server.provider.script(Call("bash", {"command": command}), lambda r: r.results[-1])
        return said(exchange(client, session, "Go"))[-1].strip()

    return sh


def start(client, config=None, **fields):
    place = client.beta.environments.create(name="E", config=config)
    return new_session(
        client, new_agent(client, tools=[TOOLSET]), environment_id=place.id, **fields
    )


def limited(**fields):
    return {"type": "cloud", "networking": {"type": "limited", **fields}}


def test_the_shell_lasts_and_a_memory_store_is_a_folder(client, sh):
    store = client.beta.memory_stores.create(name="Notes").id
    session = start(client, resources=[{"type": "memory_store", "memory_store_id": store}])
    sh(
        session,
        f"A=kept; cd /mnt/user; echo t >/tmp/t; echo Tea >{session.resources[0].mount_path}/a",
    )
    assert sh(session, "echo $A $PWD $(cat /tmp/t)") == "kept /mnt/user t"
    assert [each.path for each in client.beta.memory_stores.memories.list(store)] == ["/a"]


def test_a_file_is_where_programs_look_and_outlives_its_deletion(server, client, sh):
    files, resources = client.beta.files, client.beta.sessions.resources
    file = {"type": "file", "file_id": files.upload(file=("a.csv", b"A")).id}
    paths = "in/a.csv", "/data/a.csv"
    session = start(client, resources=[file | {"mount_path": path} for path in paths])
    other = start(client)
    resources.add(other.id, **file)
    shown = [each.mount_path for each in session.resources]
    assert shown == ["/mnt/session/uploads/in/a.csv", "/data/a.csv"]
    files.delete(file["file_id"])
    for attempt in files.delete, files.download, lambda id: start(client, resources=[file]):
        with pytest.raises(anthropic.NotFoundError):
            attempt(file["file_id"])
    assert list(files.list()) == list(files.list(ids=[file["file_id"]])) == []
    assert sh(session, f"cat in/a.csv {' '.join(shown)}") == "AAA"
    resources.delete(session.resources[0].id, session_id=session.id)
    assert sh(session, "find /workspace -type f | wc -l").endswith("\n0")
    client.beta.sessions.delete(session.id)
    assert sh(other, "cat uploads/*") == "A"
    [content] = server.log.parent.rglob(f"files/{file['file_id']}")
    client.beta.sessions.delete(other.id)
    eventually(lambda: not content.exists())


def test_packages_are_installed_and_their_index_is_in_reach(server, client, sh):
    require_in_sandbox("pip")
    config = limited(allow_package_managers=True) | {"packages": {"pip": ["greeting==1"]}}
    session = start(client, config)
    assert sh(session, "greet") == "pip 1"
    command = (
        "pip install -q greeting==2 >/dev/null 2>&1; python3 -c 'import greeting as g; g.main()'"
    )
    assert sh(session, command) == "pip 2"
    assert "only crates.test, 127.0.0.2" in server.provider.requests[-1].instructions
    kept = client.beta.environments.update(session.environment_id, config=limited()).config
    assert (kept.packages.pip, kept.networking.allow_package_managers) == (["greeting==1"], True)


def test_a_variables_secret_goes_only_to_its_hosts_and_never_into_the_sandbox(client, sh, site):
    require_in_sandbox("curl")
    vault, credentials = (
        client.beta.vaults.create(display_name="V").id,
        client.beta.vaults.credentials,
    )
    auth = {"type": "environment_variable", "secret_name": "TOKEN", "secret_value": "swordfish"}
    auth["networking"] = {"type": "limited", "allowed_hosts": ["127.0.0.2"]}
    made = credentials.create(vault, auth=auth | {"injection_location": {"header": True}})
    assert "swordfish" not in made.to_json() and made.auth.injection_location.body is False
    with pytest.raises(anthropic.ConflictError, match="for that name"):
        credentials.create(vault, auth=auth)
    ask = f'curl -s -H "X-Token: $TOKEN" {site}/token'
    for networking in {"type": "unrestricted"}, auth["networking"]:
        session = start(client, {"type": "cloud", "networking": networking}, vault_ids=[vault])
        assert sh(session, ask) == "real" and "swordfish" not in sh(session, "env")
    closed = start(client, limited(allowed_hosts=["api.example.test"]), vault_ids=[vault])
    assert "may not reach 127.0.0.2" in sh(closed, ask)
    credentials.update(made.id, vault_id=vault, auth={"type": auth["type"], "secret_value": "new"})
    assert sh(session, ask) == "other"
    elsewhere = {"type": "limited", "allowed_hosts": ["api.example.test"]}
    change = {"type": auth["type"], "secret_value": "swordfish", "networking": elsewhere}
    credentials.update(made.id, vault_id=vault, auth=change)
    assert (
        sh(start(client, limited(allowed_hosts=["127.0.0.2"]), vault_ids=[vault]), ask) == "other"
    )


def test_web_search_uses_the_operators_search_within_its_domains(server, client):
    config = {"name": "web_search", "enabled": True, "allowed_domains": ["example.org"]}
    toolset = TOOLSET | {"default_config": {"enabled": False}, "configs": [config]}
    server.provider.script(calling(Call("web_search", {"query": "tea"})))
    [found] = said(exchange(client, new_session(client, new_agent(client, tools=[toolset])), "Go"))
    assert [page["url"] for page in json.loads(found)] == ["https://docs.example.org/a"]
