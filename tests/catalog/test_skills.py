import asyncio
import io
import stat
import zipfile

import pytest

from retinue import App, InvalidInput, LimitExceeded, Limits, NotFound, Refused
from retinue.catalog.bundles import pack
from tests.workspace.bench import make_skill

CLEAN = "---\nname: review\ndescription: Finds bugs, café included\n---\nLook closely.\n"


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def link(name):
    info = zipfile.ZipInfo(name)
    info.external_attr = (stat.S_IFLNK | 0o777) << 16
    return info


async def test_adding_again_makes_a_new_version(app, tmp_path):
    folder = make_skill(tmp_path)
    first = await app.skills.add(folder)
    assert await app.skills.add(folder / "SKILL.md", if_changed=True) == first
    again = await asyncio.gather(*(app.skills.add(folder) for _ in range(3)))
    assert {(skill.id, skill.version) for skill in again} == {(first.id, n) for n in (2, 3, 4)}
    assert [v.number for v in await app.skills.list_versions(first.id)] == [4, 3, 2, 1]
    await app.skills.delete(first.id)
    assert (await app.skills.add(folder)).id != first.id


async def test_a_deleted_versions_number_is_never_used_again(app, catalog, tmp_path):
    skill = await app.skills.add(make_skill(tmp_path))
    with pytest.raises(Refused, match="only version"):
        await catalog.skills.delete_version(skill.id, 1)
    await app.skills.add(make_skill(tmp_path))
    await catalog.skills.delete_version(skill.id, 2)
    assert (await app.skills.get(skill.id)).version == 1
    assert (await app.skills.add(make_skill(tmp_path))).version > 2
    with pytest.raises(NotFound):
        await catalog.skills.version(skill.id, 2)


@pytest.mark.sqlite
async def test_a_skill_loads_however_it_was_saved(app):
    forms = [
        "\ufeff" + CLEAN,
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("---\n", "--- \n"),
        CLEAN.replace("name:", "Name:").replace("description:", "Description:"),
        CLEAN.replace("Finds bugs, ", ">\n  Finds bugs,\n  "),
        CLEAN.replace("name: review", 'name: "review"\nmetadata:\n  v: 1.0\nallowed-tools: [a]'),
        CLEAN.replace("name: review\n", ""),
        CLEAN + "---\nA rule in the body.\n",
    ]
    for text in forms:
        skill = await app.skills.add(zipped({"review/SKILL.md": text}))
        assert (skill.name, skill.description) == ("review", "Finds bugs, café included"), text
    colon = CLEAN.replace("Finds bugs,", "Use when: bugs,")
    skill = await app.skills.add(zipped({"SKILL.md": colon}))
    assert skill.description == "Use when: bugs, café included"


@pytest.mark.sqlite
async def test_the_same_files_make_the_same_bundle_whatever_they_came_in(app, tmp_path):
    (tmp_path / "review/docs").mkdir(parents=True)
    (tmp_path / "review/SKILL.md").write_text(CLEAN)
    (tmp_path / "review/docs/a.md").write_text("a")
    first = await app.skills.add(tmp_path / "review")
    for members in (
        {"SKILL.md": CLEAN, "docs/a.md": "a"},
        {"repo-main/review/docs/a.md": "a", "repo-main/review/skill.md": CLEAN},
        {"review\\SKILL.md": CLEAN, "review\\docs\\a.md": "a"},
        {"r/": "", "r/SKILL.md": CLEAN, "r/docs/a.md": "a", "__MACOSX/r/._a": "", ".DS_Store": ""},
    ):
        assert await app.skills.add(zipped(members), if_changed=True) == first


@pytest.mark.sqlite
async def test_what_is_not_a_safe_skill_is_refused_with_the_cause(app):
    cases = [
        ({"README.md": "x"}, "no SKILL.md"),
        ({"SKILL.md": "Just text"}, "must begin with"),
        ({"SKILL.md": "---\nname: a\n---\n"}, "needs a description"),
        ({"SKILL.md": CLEAN.replace("review", "../up")}, "needs a name"),
        ({"SKILL.md": CLEAN.encode("utf-16")}, "not UTF-8"),
        ({"SKILL.md": "---\na: [\n---\n"}, "not YAML"),
        ({"SKILL.md": '---\na: "\\U00110000"\n---\n'}, "not YAML"),
        ({"SKILL.md": '---\na: "\\U99999999"\n---\n'}, "not YAML"),
        ({"SKILL.md": "---\n%YAML 1.3\n--- a\n---\n"}, "not YAML"),
        ({"SKILL.md": "---\na: " + "[" * 3000 + "\n---\n"}, "nests deeper"),
        ({"SKILL.md": CLEAN, "../out": "x"}, "leaves the skill's folder"),
        ({"SKILL.md": CLEAN, "/out": "x"}, "leaves the skill's folder"),
        ({"SKILL.md": CLEAN, "a\\..\\..\\out": "x"}, "leaves the skill's folder"),
        ({"SKILL.md": CLEAN, link("out"): "../elsewhere"}, "is a link"),
        ({"SKILL.md": CLEAN, "a": "x", "a.md": "x", "a/b/c": "x"}, "both a file and a folder"),
        ({"a/SKILL.md": CLEAN, "b/SKILL.md": CLEAN}, "one skill at a time"),
    ]
    for members, cause in cases:
        with pytest.raises(InvalidInput, match=cause):
            await app.skills.add(zipped(members))
    with pytest.raises(InvalidInput, match="readable zip"):
        await app.skills.add(b"not a zip")
    with pytest.raises(InvalidInput, match="Use deflate"):
        await app.skills.add(zipped({"SKILL.md": CLEAN}, zipfile.ZIP_BZIP2))
    assert await app.skills.list() == []


def test_a_zip_that_is_damaged_anywhere_loads_or_is_refused():
    whole, refused = zipped({"SKILL.md": CLEAN, "café.md": "x"}), 0
    for at in range(len(whole)):
        try:
            pack(whole[:at] + b"\xff" + whole[at + 1 :], io.BytesIO(), Limits())
        except InvalidInput:
            refused += 1
    assert len(whole) / 2 < refused < len(whole)  # Damage to a date, say, is harmless.


def test_a_zip_with_a_vast_list_of_entries_is_refused_before_that_is_read():
    vast = zipped({"SKILL.md": CLEAN, **{f"{n:060000}/": "" for n in range(40)}})
    with pytest.raises(LimitExceeded, match="skill_entries"):
        pack(vast, io.BytesIO(), Limits(skill_entries=2))


@pytest.mark.sqlite
async def test_a_folders_links_may_not_lead_out(app, tmp_path):
    folder = make_skill(tmp_path)
    (folder / "README.md").symlink_to("SKILL.md")
    await app.skills.add(folder)
    (tmp_path / "private").write_text("x")
    (folder / "out").symlink_to(tmp_path / "private")
    with pytest.raises(InvalidInput, match="'out'"):
        await app.skills.add(folder)


@pytest.mark.sqlite
async def test_an_archive_that_expands_past_the_limit_is_refused_unread(app):
    class Counted(io.BytesIO):
        taken = 0

        def read(self, size=-1):
            data = super().read(size)
            self.taken += len(data)
            return data

    bomb = Counted(zipped({"SKILL.md": CLEAN, "zeros": bytes(Limits().skill_bytes)}))
    with pytest.raises(LimitExceeded, match="skill_bytes"):
        await app.skills.add(bomb)
    assert bomb.taken < 1000 < len(bomb.getvalue())


@pytest.mark.sqlite
async def test_limits_hold_where_sizes_are_false_or_unknown(database):
    honest = zipped({"SKILL.md": CLEAN, "zeros": bytes(99_999)})
    lying = honest.replace((99_999).to_bytes(4, "little"), (9).to_bytes(4, "little"))
    async with App(database, limits=Limits(skill_bytes=1000, skill_entries=2)) as app:
        with pytest.raises(InvalidInput, match="readable zip"):
            await app.skills.add(lying)
        with pytest.raises(LimitExceeded, match="skill_bytes"):
            await app.skills.add({"SKILL.md": CLEAN.encode(), "zeros": bytes(1000)})
        with pytest.raises(LimitExceeded, match="skill_entries"):
            await app.skills.add(zipped({"SKILL.md": CLEAN, "a": "", "b": ""}))
