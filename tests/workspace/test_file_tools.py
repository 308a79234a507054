import os
import threading
from contextlib import suppress

import pytest

from retinue import App, DefinitionError, File, Image, Limits, Local, workspace_tools
from retinue.workspace.tree import PathRefused, Tree
from tests.workspace.bench import briefing, ok, refused, start, use, use_all, worker

pytestmark = pytest.mark.sqlite


@pytest.fixture
def root(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
async def session(app, root):
    return await app.create_session(worker(), environment=Local(root))


async def test_write_read_and_edit(session, root):
    await ok(session, "write", file_path="a/b.txt", content="one\ntwo\ntwo\n")
    assert await ok(session, "read", file_path=f"{root}/a/b.txt") == "1\tone\n2\ttwo\n3\ttwo"
    assert await ok(session, "read", file_path="/workspace/a/b.txt", view_range=[2, 2]) == "2\ttwo"
    edit = {"file_path": "a/b.txt", "old_string": "two", "new_string": "2"}
    assert "occurs 2 times" in await refused(session, "edit", **edit)
    (root / "a/b.txt").chmod(0o755)
    await ok(session, "edit", **edit, replace_all=True)
    assert "is not in" in await refused(session, "edit", **edit)
    assert (root / "a/b.txt").read_text() == "one\n2\n2\n"
    assert os.access(root / "a/b.txt", os.X_OK)


async def test_an_edit_keeps_a_files_mark_line_ends_and_odd_bytes(session, root):
    (root / "a").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n\xe9\r\n")
    assert await ok(session, "read", file_path="a") == "1\tone\n2\ttwo\n3\t\ufffd"
    await ok(session, "edit", file_path="a", old_string="one\ntwo", new_string="1\n2")
    assert (root / "a").read_bytes() == b"\xef\xbb\xbf1\r\n2\r\n\xe9\r\n"


async def test_edits_in_one_reply_all_stand(session, root):
    (root / "a").write_text("abcdefgh")
    edits = [{"file_path": "a", "old_string": c, "new_string": c.upper()} for c in "abcdefgh"]
    await use_all(session, *(("edit", edit) for edit in edits))
    assert (root / "a").read_text() == "ABCDEFGH"


async def test_a_long_file_is_read_a_page_at_a_time(session, root):
    (root / "a").write_text("x\n" * 20_000)
    page = await use(session, "read", file_path="a")
    *_, last, footer = page.text.splitlines()
    assert page.shown is None
    assert footer == f"[For more, read with view_range=[{int(last.split()[0]) + 1}, -1].]"


@pytest.mark.parametrize("encoding", ["utf-16le", "utf-16be", "utf-32le"])
async def test_a_byte_order_mark_says_how_to_read_a_file(session, root, encoding):
    (root / "a.log").write_bytes("\ufeffone\r\ncafé\r\n".encode(encoding))
    assert await ok(session, "read", file_path="a.log") == "1\tone\n2\tcafé"
    assert await ok(session, "grep", pattern="é$") == "a.log:2:café"
    why = await refused(session, "edit", file_path="a.log", old_string="o", new_string="")
    assert encoding[:6].upper() in why


async def test_what_is_not_text_is_shown_or_refused(session, root):
    (root / "picture.jpg").write_bytes(png := b"\x89PNG\r\n\x1a\n\0")
    (root / "program").write_bytes(b"\x7fELF\0")
    os.mkfifo(root / "pipe")
    assert (await use(session, "read", file_path="picture.jpg")).content == (
        Image(png, "image/png"),
    )
    for path, why in {
        "program": "neither",
        "pipe": "plain",
        ".": "folder",
        "no": "No such",
    }.items():
        assert why in await refused(session, "read", file_path=path)
    assert "`file_path`" in await refused(session, "read")


async def test_glob_and_grep(session, root):
    files = {
        "src/a.py": "x = 1\nTODO a",
        "src/b/c.pyi": "todo c",
        "d.md": "TODO d",
        ".git/e.py": "",
    }
    for path, text in {**files, "binary": "TODO\0"}.items():
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text(text)
    assert await ok(session, "glob", pattern="**/*.{py,pyi}") == "src/a.py\nsrc/b/c.pyi"
    assert await ok(session, "glob", pattern="*.py", path="src") == "src/a.py"
    assert await ok(session, "glob", pattern="*.py") == "(no matches)"
    assert await ok(session, "grep", pattern="TODO") == "d.md:1:TODO d\nsrc/a.py:2:TODO a"
    assert await ok(session, "grep", pattern="(?i)todo", glob="*.pyi") == "src/b/c.pyi:1:todo c"
    assert await ok(session, "grep", pattern=r"\d$", path="src/a.py") == "src/a.py:1:x = 1"
    assert "not a regular expression" in await refused(session, "grep", pattern="(")
    assert "too large" in await refused(session, "grep", pattern="((a{999}){999}){999}")


async def test_a_search_that_would_never_end_is_ended(database, root):
    (root / "a").write_text("a" * 100 + "!")
    async with App(database, limits=Limits(search_time=0.2)) as app:
        session = await app.create_session(worker(), environment=Local(root))
        assert "ended after 0.2 s" in await refused(session, "grep", pattern="(a|aa)+$")


async def test_no_path_and_no_link_leads_out(session, root, tmp_path):
    (outside := tmp_path / "work-outside").mkdir()
    (outside / "secret").write_text("swordfish")
    links = {"dir": outside, "file": outside / "secret", "up": "..", "dangling": outside / "new"}
    for name, target in {**links, "chain": "file", "loop": "loop"}.items():
        (root / name).symlink_to(target)
    paths = ["../work-outside/secret", f"{outside}/secret", f"{root}/../work-outside/secret"]
    paths += ["dir/secret", "file", "up/work-outside/secret", "dangling", "chain", "loop", "a\0"]
    calls = [
        call
        for path in paths
        for call in (
            ("read", {"file_path": path}),
            ("write", {"file_path": path, "content": "x"}),
            ("edit", {"file_path": path, "old_string": "sword", "new_string": "x"}),
            ("grep", {"pattern": ".", "path": path}),
            ("glob", {"pattern": "*", "path": path}),
        )
    ]
    for result in await use_all(session, *calls, ("glob", {"pattern": "../*"})):
        assert result.is_error
        assert "leads out" in result.text or "cannot be followed" in result.text
    assert await ok(session, "grep", pattern="swordfish") == "(no matches)"
    assert [(p.name, p.read_text()) for p in outside.iterdir()] == [("secret", "swordfish")]


async def test_a_local_workspace_does_not_include_the_database(root):
    async with App(root / "retinue.db") as app:
        await app.credentials.add("git", "swordfish")
        session = await app.create_session(worker(), environment=Local(root))
        assert await ok(session, "glob", pattern="**") == "(no matches)"
        assert "own data" in await refused(session, "read", file_path="retinue.db-files/secret.key")
        assert "own data" in await refused(session, "write", file_path="retinue.db-wal", content="")


async def test_links_that_stay_inside_are_followed(session, root):
    (root / "a").mkdir()
    (root / "real").write_text("text")
    (root / "a/relative").symlink_to("../real")
    (root / "a/absolute").symlink_to("/workspace/real")
    await ok(session, "write", file_path="a/relative", content="new")
    assert await ok(session, "read", file_path="a/absolute") == "1\tnew"


def test_a_folder_that_keeps_turning_into_a_link_never_leads_out(root, tmp_path):
    for folder, text in (tmp_path / "outside", "outside"), (root / "real", "inside"):
        folder.mkdir()
        (folder / "a").write_text(text)
    (root / "link").symlink_to(tmp_path / "outside")
    done = threading.Event()

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                (root / name).rename(root / "x")
                (root / "x").rename(root / name)

    swapper = threading.Thread(target=swap)
    swapper.start()
    tree, seen = Tree(root, "/workspace"), []
    try:
        while len(seen) < 200:
            with suppress(OSError, PathRefused), tree.locate("x/a") as spot, spot.open() as file:
                seen.append(file.read())
    finally:
        done.set()
        swapper.join()
    assert set(seen) == {b"inside"}


async def test_a_mounted_file_is_read_only_by_any_name(app, root):
    inputs = [File((await app.files.add(b"pinned", name="spec.txt")).id)]
    session = await app.create_session(worker(), environment=Local(root), inputs=inputs)
    (root / "alias").symlink_to("spec.txt")
    for path in ("spec.txt", "SPEC.txt", "alias", "/mnt/session/spec.txt", ".skills/new/SKILL.md"):
        assert "read-only" in await refused(session, "write", file_path=path, content="x")
    assert sorted(path.name for path in root.iterdir()) == ["alias", "spec.txt"]


async def test_tools_can_be_left_out_or_need_approval(app):
    rule = {"write": lambda context, arguments: arguments["file_path"] != "free"}
    session = await app.create_session(worker(workspace_tools(without=["bash"], approval=rule)))
    assert (await briefing(session)).startswith("read write edit glob grep web_fetch read_output\n")
    await ok(session, "write", file_path="free", content="")
    turn = await start(session, ("write", {"file_path": "other", "content": ""}))
    assert await turn.settled() == "awaiting"


async def test_mistakes_in_declaring_them_are_named(app):
    def read() -> None: ...

    with pytest.raises(DefinitionError, match="'cat' is not a workspace tool"):
        workspace_tools(without=["cat"])
    with pytest.raises(DefinitionError, match="two tools named read"):
        await app.create_session(worker([read, *workspace_tools()]))
