"""The guides' `py` blocks need a server, so they run here."""

import ast
import re

import pytest

from tests.support.server import ROOT


@pytest.mark.parametrize(("page", "blocks"), [("a2a", 2), ("mcp-server", 1)])
async def test_the_examples_run(server, model, monkeypatch, tmp_path, capsys, page, blocks):
    text = (
        (ROOT / f"docs/guides/{page}.md").read_text().replace("http://127.0.0.1:8420", server.url)
    )
    monkeypatch.setenv("RETINUE_API_KEY", server.key)
    monkeypatch.chdir(tmp_path)
    model.script(lambda _: "It is 3.")
    for block in re.findall(r"```py\n(.*?)```", text, re.DOTALL):
        await eval(compile(block, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {})
    assert capsys.readouterr().out == "It is 3.\n" * blocks
