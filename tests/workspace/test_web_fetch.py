import gzip

import pytest

from retinue import App, Document, Limits, workspace_tools
from tests.workspace.bench import ok, refused, root_of, use, worker
from tests.workspace.servers import serve

pytestmark = pytest.mark.sqlite

READER = worker(workspace_tools("web_fetch"))
PAGE = "<script>hidden()</script><h1>Café</h1><p>See <a href='/more'>more</a>.</p>"
ANSWERS = {
    "/page": (200, {"Content-Type": "text/html; charset=latin-1"}, PAGE.encode("latin-1")),
    "/moved": (302, {"Location": "/page"}, b""),
    "/loop": (302, {"Location": "/loop"}, b""),
    "/data": (200, {"Content-Type": "application/json; charset=odd"}, b'{"a": 1}'),
    "/a.pdf": (200, {}, b"%PDF-1.4"),
    "/binary": (200, {}, b"\0\1"),
    "/missing": (404, {}, b"No such page"),
    "/bomb": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"a" * 10**6)),
}


@pytest.fixture
def site():
    with serve(lambda request: ANSWERS[request.path]) as server:
        yield server


@pytest.fixture
async def allowing(database):
    limits = Limits(workspace_text_bytes=10**5)
    async with App(database, allow_addresses=["127.0.0.1"], limits=limits) as app:
        yield app


async def test_it_gives_pages_as_markdown_and_says_what_it_cannot_give(allowing, site):
    session = await allowing.create_session(READER)
    assert await ok(session, "web_fetch", url=f"{site.url}/moved") == "# Café\n\nSee [more](/more)."
    assert await ok(session, "web_fetch", url=f"{site.url}/data") == '{"a": 1}'
    pdf = await use(session, "web_fetch", url=f"{site.url}/a.pdf")
    assert pdf.content == (Document(b"%PDF-1.4", "application/pdf", "a.pdf"),)
    for path, why in {
        "missing": "answered 404.\nNo such page",
        "loop": "more than 10 times",
        "binary": "cannot be shown",
        "bomb": "workspace_text_bytes",
    }.items():
        assert why in await refused(session, "web_fetch", url=f"{site.url}/{path}")
    assert not root_of(allowing, session).exists()


async def test_it_refuses_loopback_and_other_schemes(app, site, tmp_path):
    session = await app.create_session(READER)
    assert "Only the operator" in await refused(session, "web_fetch", url=f"{site.url}/page")
    assert site.paths == []
    (tmp_path / "secret").write_text("swordfish")
    assert "swordfish" not in await refused(session, "web_fetch", url=f"file://{tmp_path}/secret")


async def test_it_checks_again_after_a_redirect(allowing):
    with (
        serve(lambda request: ANSWERS["/page"], host="127.0.0.2") as private,
        serve(lambda request: (302, {"Location": private.url}, b"")) as public,
    ):
        session = await allowing.create_session(READER)
        assert "127.0.0.2 is a private" in await refused(session, "web_fetch", url=public.url)
    assert (public.paths, private.paths) == (["/"], [])
