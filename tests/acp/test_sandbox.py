import psutil
import pytest

from retinue import File
from tests.acp.waiting import ask, event, gone
from tests.support.programs import require

pytestmark = pytest.mark.sqlite


@pytest.fixture(autouse=True)
def _bubblewrap():
    require("bwrap")


async def test_it_sees_its_workspace_and_what_it_is_given_and_no_more(
    app, database, harness, tmp_path
):
    (given := tmp_path / "given").touch()
    (private := tmp_path / "private").touch()
    spec = await app.files.add(b"text", name="spec.txt")
    expert = harness(sandboxed=True, readable=[given])
    other = await app.create_session(expert)
    others_home = await ask(other, "!variable HOME")
    session = await app.create_session(expert, inputs=[File(spec.id, mount="spec.txt")])

    async def find(question, *paths):
        return set((await ask(session, "\n".join(f"!{question} {p}" for p in paths))).split("|"))

    assert await ask(session, "!cwd") == "/workspace"
    assert await find("exists", "spec.txt", given) == {"True"}
    assert await find("exists", database, private, others_home) == {"False"}
    assert await find("writable", "spec.txt", given, "/usr/bin") == {"False"}
    assert await find("writable", "outputs") == {"True"}
    first = (await ask(session, "!recall")).splitlines()[0]
    assert "!cwd" in first and "spec.txt: a read-only file" in first and "outputs/" in first


async def test_our_tools_reach_it_there(app, harness):
    def add(a: int, b: int) -> int:
        return a + b

    assert await app.run(harness(sandboxed=True, tools=[add]), '!use add {"a": 1, "b": 2}') == "3"


async def test_an_interrupt_leaves_no_process(app, harness):
    before = psutil.Process().children(recursive=True)
    session = await app.create_session(harness(sandboxed=True))
    turn = await session.prompt("!work")
    await event(session, "model.replied")
    started = set(psutil.Process().children(recursive=True)) - set(before)
    assert len(started) >= 3
    await turn.interrupt()
    await gone(*started)
