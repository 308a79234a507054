import re
import tomllib
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import DOCS, PAGES, ROOT, inline, name, tokens

SOURCE = ROOT / "src/retinue"
FOLDERS = {each.name for top in (ROOT, SOURCE) for each in top.iterdir() if each.is_dir()}


def anchors(page):
    """As GitHub makes them from headings."""
    parsed = tokens(page)
    titles = [parsed[n + 1].content for n, each in enumerate(parsed) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_nowhere(page, link):
    url = urlsplit(link)
    if url.scheme:
        return False
    target = page.parent / unquote(url.path) if url.path else page
    if not target.exists():
        return True
    if url.fragment.startswith("retinue."):  # Generated, so the site's strict build checks it.
        return False
    return bool(url.fragment) and target.suffix == ".md" and url.fragment not in anchors(target)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_within_the_project_lead_somewhere(page):
    links = [each.attrs.get("href") or each.attrs.get("src") for each in inline(page)]
    assert [link for link in links if link and leads_nowhere(page, link)] == []


def is_project_path(page, text):
    """On the pages about the code, that is whatever looks like a source file or a folder."""
    if page.name in ("architecture.md", "contributing.md"):
        return re.fullmatch(r"[\w./]+(\.py|\.toml|/)|\.?\w+/[\w./]+", text)
    return re.fullmatch(r"\w+/[\w./-]*", text) and text.partition("/")[0] in FOLDERS


def test_every_path_of_the_project_that_is_named_exists():
    paths = {
        each.content
        for page in PAGES
        for each in inline(page)
        if each.type == "code_inline" and is_project_path(page, each.content)
    }
    assert {"engine/run_loop.py", "tests/simulation"} <= paths
    assert {p for p in paths if not (ROOT / p).exists() and not (SOURCE / p).exists()} == set()


def leaves(nav):
    if isinstance(nav, str):
        return [nav]
    return [
        leaf for each in (nav.values() if isinstance(nav, dict) else nav) for leaf in leaves(each)
    ]


def test_the_site_lists_every_page_once():
    nav = tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))["project"]["nav"]
    assert sorted(DOCS / leaf for leaf in leaves(nav)) == sorted(DOCS.rglob("*.md"))
