"""Sessions at work on files, repositories, memory and skills."""

import anthropic
import pytest

from retinue.core.step import NO_SEARCH
from tests.server.flows import TOOLSET, calling, exchange, new_agent, new_session, of, said
from tests.server.tour import SKILL
from tests.support.programs import require
from tests.support.provider import Call
from tests.workspace.servers import commit, git_backend, serve


def result_of(server, client, session, tool, **arguments):
    server.provider.script(calling(Call(tool, arguments)))
    return "".join(said(exchange(client, session, "Go")))


def test_a_file_is_uploaded_worked_on_and_the_result_downloaded(server, client):
    require("bwrap")
    files = client.beta.files
    upload = files.upload(file=("names.txt", b"b\nc\na\n"))
    agent = new_agent(client, tools=[TOOLSET])
    session = new_session(client, agent, resources=[{"type": "file", "file_id": upload.id}])
    command = f"sort {session.resources[0].mount_path} > /mnt/session/outputs/sorted.txt"
    result_of(server, client, session, "bash", command=command)

    [output] = files.list(scope_id=session.id)
    assert (output.filename, files.download(output.id).read()) == ("sorted.txt", b"a\nb\nc\n")
    client.beta.sessions.delete(session.id)
    assert list(files.list()) == [upload]


@pytest.mark.needs("bwrap")
def test_a_resource_that_is_added_or_removed_counts_from_the_next_turn(server, client):
    def read():
        return result_of(server, client, session, "read", file_path="/workspace/data/a.txt")

    resources, file = client.beta.sessions.resources, client.beta.files.upload(file=("a", b"Here"))
    session = new_session(client, new_agent(client, tools=[TOOLSET]))
    mount = {"type": "file", "file_id": file.id, "mount_path": "/workspace/data/a.txt"}
    added = resources.add(session.id, **mount)
    other = resources.add(session.id, type="file", file_id=file.id)
    assert added.mount_path == mount["mount_path"] and "Here" in read()
    assert resources.retrieve(added.id, session_id=session.id) == added
    assert list(resources.list(session.id, limit=1)) == [added, other]
    for path in (added.mount_path, "../outside", "/mnt/session/outputs/a"):
        with pytest.raises(anthropic.BadRequestError):
            resources.add(session.id, **{**mount, "mount_path": path})
    with pytest.raises(anthropic.NotFoundError):
        resources.retrieve(added.id, session_id=new_session(client).id)

    resources.delete(added.id, session_id=session.id)
    assert "Here" not in read()
    assert client.beta.sessions.retrieve(session.id).resources == [other]


def test_what_one_session_remembers_the_next_one_reads(server, client):
    def attached(**fields):
        memory = {"type": "memory_store", "memory_store_id": store.id, **fields}
        return new_session(client, resources=[memory])

    stores = client.beta.memory_stores
    store = stores.create(name="notes")
    writer, reader = attached(), attached(access="read_only", instructions="Look here first.")
    path = f"{writer.resources[0].mount_path}/tea.md"
    result_of(server, client, writer, "write_memory", path=path, content="Green.")

    assert "Green." in result_of(server, client, reader, "read_memory", path=path)
    request = server.provider.requests[-1]
    assert "write_memory" not in request.tools and "Look here first." in request.instructions
    [version] = stores.memory_versions.list(store.id)
    assert (version.path, version.created_by.session_id) == ("/tea.md", writer.id)
    new_session(client)
    listed = client.beta.sessions.list(memory_store_id=store.id)
    assert [each.id for each in listed] == [reader.id, writer.id]


def test_an_agent_is_told_of_its_skill_and_reads_it(server, client):
    skill = {"type": "custom", "skill_id": client.beta.skills.create(files=SKILL).id}
    session = new_session(client, new_agent(client, skills=[skill]))
    assert "Look closely." in result_of(server, client, session, "read_skill", name="review")
    assert "Reviews." in server.provider.requests[0].instructions


@pytest.mark.sqlite
@pytest.mark.needs("bwrap", "git")
def test_a_repository_is_cloned_with_its_latest_token(server, client, tmp_path):
    commit(tmp_path / "site", README="Cloned.")
    with serve(git_backend(tmp_path, "hush-new")) as host:
        repository = {
            "type": "github_repository",
            "url": f"{host.url}/site",
            "authorization_token": "hush-old",
            "checkout": {"type": "branch", "name": "main"},
        }
        session = new_session(client, new_agent(client, tools=[TOOLSET]), resources=[repository])
        [shown] = session.resources
        server.provider.script(calling(Call("read", {"file_path": f"{shown.mount_path}/README"})))
        [failure] = of(exchange(client, session, "Go"), "session.error")
        assert failure.error.code == "repository_unavailable"
        assert "hush" not in session.to_json() + failure.to_json()

        update = client.beta.sessions.resources.update
        assert update(shown.id, session_id=session.id, authorization_token="hush-new") == shown
        assert "Cloned." in said(exchange(client, session, "Again"))[0]


@pytest.mark.sqlite
def test_a_client_cannot_have_a_folder_of_the_host_cloned(client, tmp_path):
    commit(tmp_path / "private", README="The operator's.")
    for url in (str(tmp_path / "private"), (tmp_path / "private").as_uri()):
        with pytest.raises(anthropic.BadRequestError, match=r"(?i)http"):
            new_session(client, resources=[{"type": "github_repository", "url": url}])
    assert not list(client.beta.sessions.list())


@pytest.mark.sqlite
@pytest.mark.needs("bwrap")
def test_the_default_toolset_says_that_there_is_no_search(server, client):
    server.provider.script(lambda request: request.instructions)
    session = new_session(client, new_agent(client, tools=[TOOLSET]))
    assert NO_SEARCH in said(exchange(client, session, "Go"))[0]
