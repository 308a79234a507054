import io
import zipfile

import anthropic
import pytest
from anthropic.lib import files_from_dir

from tests.server.flows import new_agent


def skill_file(description="Reviews code.", name="review"):
    return f"---\nname: {name}\ndescription: {description}\n---\nLook closely.\n".encode()


def bundle(**options):
    return [("review/SKILL.md", skill_file(**options))]


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def contents(client, skill):
    response = client.beta.skills.versions.download(skill.latest_version_id, skill_id=skill.id)
    with zipfile.ZipFile(io.BytesIO(response.read())) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_folder_and_a_zip_give_the_same_skill(client, tmp_path):
    files = {"review/SKILL.md": skill_file(), "review/a/é.py": b"pass", "review/empty": b""}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    skills = client.beta.skills
    folder = skills.create(files=files_from_dir(tmp_path / "review"))
    archive = skills.create(files=[("review.zip", zipped(files))], display_name="Code review")
    assert (folder.display_name, archive.display_name) == ("review", "Code review")
    assert contents(client, folder) == contents(client, archive) == files
    assert skills.retrieve(folder.id) == folder
    assert list(skills.list(limit=1)) == list(skills.list(source="custom")) == [archive, folder]
    assert list(skills.list(source="anthropic")) == []
    assert skills.delete(folder.id).skill_id == folder.id
    assert list(skills.list()) == [archive]


@pytest.mark.sqlite
def test_a_skill_can_have_more_files_than_a_process_can_open(client):
    many = [(f"review/{n}.txt", b"%d" % n) for n in range(1500)]
    skill = client.beta.skills.create(files=bundle() + many)
    assert contents(client, skill) == dict(bundle() + many)


def test_versions_are_added_and_deleted(client):
    skill, versions = client.beta.skills.create(files=bundle()), client.beta.skills.versions
    first = versions.retrieve(skill.latest_version_id, skill_id=skill.id)
    second = versions.create(skill.id, files=bundle(description="Better."))
    assert (second.name, second.description, second.skill_id) == ("review", "Better.", skill.id)
    assert versions.retrieve("latest", skill_id=skill.id) == second
    assert list(versions.list(skill.id, limit=1)) == [second, first]
    with pytest.raises(anthropic.BadRequestError, match="the name review"):
        versions.create(skill.id, files=bundle(name="other"))
    assert versions.delete(second.id, skill_id=skill.id).skill_version_id == second.id
    assert client.beta.skills.retrieve(skill.id).latest_version_id == first.id
    with pytest.raises(anthropic.ConflictError, match="only version"):
        versions.delete(first.id, skill_id=skill.id)


def test_a_version_is_reached_only_through_its_own_skill_and_tenant(server, client):
    skill, other = (client.beta.skills.create(files=bundle()) for _ in range(2))
    theirs = server.client(server.new_key()).beta.skills
    for versions, id in ((client.beta.skills.versions, other.id), (theirs.versions, skill.id)):
        for act in (versions.retrieve, versions.download, versions.delete):
            with pytest.raises(anthropic.NotFoundError):
                act(skill.latest_version_id, skill_id=id)


def test_repeated_uploads_are_stored_once(client):
    def twice(act, *arguments, key):
        options = {"files": bundle(), "extra_headers": {"Idempotency-Key": key}}
        first = act(*arguments, **options)
        assert act(*arguments, **options) == first
        return first

    skill = twice(client.beta.skills.create, key="a")
    twice(client.beta.skills.versions.create, skill.id, key="b")
    assert len(list(client.beta.skills.list())) == 1
    assert len(list(client.beta.skills.versions.list(skill.id))) == 2


@pytest.mark.sqlite
def test_a_bad_skill_is_explained_and_stores_nothing(client):
    whole = zipped(dict(bundle()))
    faults = {
        "no SKILL.md": [("review/README.md", b"x")],
        "two are named": bundle() * 2,
        "leaves the skill's folder": [*bundle(), ("review/../../x", b"x")],
        "lies outside": [*bundle(), ("other/x", b"x")],
        "needs a description": [("review/SKILL.md", b"---\nname: a\n---\n")],
        "readable zip": [("a.zip", whole[: len(whole) // 2])],
        "skill_bytes": [("a.zip", zipped({**dict(bundle()), "review/x": bytes(65 * 2**20)}))],
    }
    for why, files in faults.items():
        with pytest.raises(anthropic.BadRequestError, match=why):
            client.beta.skills.create(files=files)
    with pytest.raises(anthropic.BadRequestError, match="display_name"):
        client.beta.skills.create(files=bundle(), display_name="two\nlines")
    assert list(client.beta.skills.list()) == []


@pytest.mark.sqlite
def test_no_damage_to_a_zip_makes_the_server_fail(http, client):
    whole = zipped(dict(bundle()))

    def upload(data):
        return http.post("/v1/skills", files={"files[]": ("a.zip", data)}).status_code

    assert upload(whole) == 200
    statuses = [
        upload(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]) for at in range(len(whole))
    ]
    assert set(statuses) == {200, 400}  # A byte of a time stamp is no loss.
    assert len(list(client.beta.skills.list())) == statuses.count(200) + 1


@pytest.mark.sqlite
def test_the_older_shape_comes_under_its_header(client, http):
    older, text = (
        {"anthropic-beta": "other, skills-2025-10-02"},
        b"---\nname: a\ndescription: A.\n---",
    )
    upload = {"files": [("files[]", ("a/SKILL.md", text))], "headers": older}
    fields = {"display_title": "Old", "files[][]": ["a/SKILL.md", str(text)]}  # As 0.75 sends them.
    skill = http.post("/v1/skills", data=fields, **upload).json()
    assert (skill["display_title"], skill["source"]) == ("Old", "custom")
    path = f"/v1/skills/{skill['id']}/versions"
    second = http.post(path, **upload).json()
    assert http.get(f"{path}/{second['version']}", headers=older).json() == second
    assert second["directory"] == "a" and http.get(path, headers=older).json()["has_more"] is False
    new_agent(
        client, skills=[{"type": "custom", "skill_id": skill["id"], "version": second["version"]}]
    )
    assert http.delete(f"{path}/{second['version']}").json()["id"] == second["version"]
    [listed] = http.get("/v1/skills", headers=older).json()["data"]
    assert listed["latest_version"] == skill["latest_version"] != second["version"]
    assert client.beta.skills.retrieve(skill["id"]).source.type == "custom"
