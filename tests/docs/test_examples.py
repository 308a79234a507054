"""Each page's Python blocks run in order, as one script in which `await` works at the top level."""

import ast
import asyncio
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

import pytest
from markdown_it import MarkdownIt

from tests.support.programs import require

ROOT = Path(__file__).parents[2]


def blocks(page):
    """Each is padded, so that a traceback gives the line of the page."""
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    fences = [token for token in tokens if token.type == "fence" and token.info.strip() == "python"]
    return ["\n" * (fence.map[0] + 1) + fence.content for fence in fences]


def run(page):
    script = ModuleType("__main__")
    main, sys.modules["__main__"] = sys.modules["__main__"], script
    try:
        with asyncio.Runner() as runner, mock.patch.dict(os.environ):
            for block in blocks(page):
                code = compile(block, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                if inspect.iscoroutine(pending := eval(code, vars(script))):
                    runner.run(pending)
            for name, test in list(vars(script).items()):
                if name.startswith("test_") and callable(test):
                    folder = Path(name).resolve()
                    folder.mkdir()
                    given = dict.fromkeys(inspect.signature(test).parameters, folder)  # tmp_path
                    if inspect.iscoroutine(pending := test(**given)):
                        runner.run(pending)
    finally:
        sys.modules["__main__"] = main


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if blocks(page)]
NEEDS = {"inputs.md": ["bwrap"]}


@pytest.fixture(autouse=True)
def newcomer(provider, tmp_path, monkeypatch):
    provider.script(lambda request: "A plain answer.")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, provider):
    for program in NEEDS.get(page.name, ()):
        require(program)
    run(page)
    assert provider.refusals == []


@pytest.mark.parametrize(
    "mistake", ["await asyncio.sleep(0)\nassert answer == 2", "async def test_it(tmp_path): 1 / 0"]
)
def test_a_mistake_in_a_later_block_is_found(tmp_path, mistake):
    page = tmp_path / "page.md"
    page.write_text(f"```python\nimport asyncio\nanswer = 1\n```\n\n```python\n{mistake}\n```\n")
    with pytest.raises((AssertionError, ZeroDivisionError)):
        run(page)
