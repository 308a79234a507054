"""Each page's Python blocks run in order, as one script in which `await` works at the top level."""

import ast
import asyncio
import inspect
import io
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from unittest import mock

import pytest

from tests.docs.pages import PAGES, fences, name
from tests.support.programs import require

NEEDS = {"inputs.md": ["bwrap"], "workspace.md": ["bwrap"]}
OUTPUT = 'text title="Output"'


def run(page):
    script = ModuleType("__main__")
    main, sys.modules["__main__"] = sys.modules["__main__"], script
    try:
        with asyncio.Runner() as runner, mock.patch.dict(os.environ):
            run_blocks(page, vars(script), runner)
            run_tests(vars(script), runner)
    finally:
        sys.modules["__main__"] = main


def run_blocks(page, names, runner):
    for fence in fences(page):
        if fence.info == "python":
            padded = "\n" * (fence.map[0] + 1) + fence.content  # For the page's line numbers.
            code = compile(padded, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            with redirect_stdout(io.StringIO()) as printed:
                if inspect.iscoroutine(pending := eval(code, names)):
                    runner.run(pending)
        elif fence.info == OUTPUT:
            assert printed.getvalue() == fence.content, f"{page}:{fence.map[0] + 1}"


def run_tests(names, runner):
    for key, test in list(names.items()):
        if key.startswith("test_") and callable(test):
            folder = Path(key).resolve()
            folder.mkdir()
            given = dict.fromkeys(inspect.signature(test).parameters, folder)  # tmp_path
            if inspect.iscoroutine(pending := test(**given)):
                runner.run(pending)


@pytest.fixture(autouse=True)
def newcomer(provider, tmp_path, monkeypatch):
    provider.script(lambda request: "A plain answer.")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(f.info == "python" for f in fences(page))], ids=name
)
def test_the_examples_run(page, provider):
    for program in NEEDS.get(page.name, ()):
        require(program)
    run(page)
    assert provider.refusals == []


@pytest.mark.parametrize(
    "mistake",
    [
        "python\nawait asyncio.sleep(0)\nassert answer == 2",
        "python\nasync def test_it(tmp_path): 1 / 0",
        f"{OUTPUT}\n2",
    ],
)
def test_a_mistake_in_a_later_block_is_found(tmp_path, mistake):
    page = tmp_path / "page.md"
    page.write_text(f"```python\nimport asyncio\nprint(answer := 1)\n```\n\n```{mistake}\n```\n")
    with pytest.raises((AssertionError, ZeroDivisionError)):
        run(page)
