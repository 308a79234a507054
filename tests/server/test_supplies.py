"""What the operator supplies to every tenant: skills by name, and what the file names."""

import sys
import zipfile
from io import BytesIO

import anthropic
import pytest

from tests.server.flows import calling, exchange, new_agent, new_session, said
from tests.support.provider import Call, Provider
from tests.support.server import MODEL, ServerProcess

XLSX = {"type": "anthropic", "skill_id": "xlsx"}
DOCS = """
import os
from mcp.server import MCPServer
server = MCPServer("docs")
@server.tool()
def length() -> int:
    return len(os.environ["DOCS_TOKEN"])
server.run()
"""
TEAM = f"""
experts:
  desk:
    instructions: Help.
    tools:
      - read
      - mcp: docs
        command: ["{sys.executable}", docs.py]
        token_env: DOCS_TOKEN
    skills: [skills/house-style]
    inputs:
      - file: prices.txt
      - memory: notes
        access: read_write
"""


def write_skill(folder, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(f"---\nname: {folder.name}\ndescription: Helps.\n---\n{text}")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operator")
    write_skill(folder / "supplied/xlsx", "Use formulas.")
    write_skill(folder / "skills/house-style", "Be plain.")
    (folder / "prices.txt").write_text("Tea: 3")
    (folder / "docs.py").write_text(DOCS)
    (folder / "team.yaml").write_text(TEAM)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    file, settings = str(folder / "team.yaml"), {"skills": folder / "supplied", "share_file": True}
    with Provider() as provider:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DOCS_TOKEN", "x" * 17)
            own = ServerProcess(
                str(folder / "r.db"), provider, folder, file, model=MODEL, **settings
            )
        with own:
            yield own


def test_an_anthropic_skill_is_the_operators_folder_as_it_is_now(server, client, folder):
    skills, agent = client.beta.skills, new_agent(client, skills=[XLSX])
    server.provider.script(calling(Call("read_skill", {"name": "xlsx"})))
    before = new_session(client, agent)
    write_skill(folder / "supplied/xlsx", "Use values.")
    assert "Use formulas." in said(exchange(client, before, "Go"))[0]
    assert "Use values." in said(exchange(client, new_session(client, agent), "Go"))[0]
    assert [(x.id, x.source.type) for x in skills.list(source="anthropic")] == [
        ("xlsx", "anthropic")
    ]
    assert list(skills.list()) == []
    version = skills.versions.retrieve("latest", skill_id="xlsx")
    bundle = BytesIO(skills.versions.download(version.id, skill_id="xlsx").read())
    assert b"Use values." in zipfile.ZipFile(bundle).read("xlsx/SKILL.md")
    with pytest.raises(anthropic.BadRequestError, match=r"'pptx' \(it has: xlsx\)"):
        new_agent(client, skills=[XLSX | {"skill_id": "pptx"}])


def test_each_tenant_gets_its_own_copy_of_what_the_file_names(server, client):
    reading = Call("read", {"file_path": "prices.txt"}), Call("read_skill", {"name": "house-style"})
    server.provider.script(calling(*reading, Call("mcp__docs__length")))
    first = new_session(client, "desk")
    file, store = first.resources
    client.beta.memory_stores.memories.create(store.memory_store_id, path="/a", content="Ours")
    client.beta.files.delete(file.file_id)
    with server.client(server.new_key()) as other:
        for each in other, client:
            [answer] = said(exchange(each, new_session(each, "desk"), "Go"))
            assert "Tea: 3" in answer and "Be plain." in answer and "17" in answer
        [theirs] = other.beta.memory_stores.list()
        assert list(other.beta.memory_stores.memories.list(theirs.id)) == []
    assert [each.id for each in client.beta.memory_stores.list()] == [store.memory_store_id]
    assert len(list(client.beta.files.list())) == len(list(client.beta.skills.list())) == 1
