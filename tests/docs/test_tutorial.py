"""The tutorial, followed as a reader would: save each file, and type each command."""

import os
import re
import subprocess

from tests.docs.pages import DOCS, fences


def test_each_command_prints_what_the_page_shows(tmp_path):
    keyless = {name: value for name, value in os.environ.items() if "API_KEY" not in name}
    typed = 0
    for fence in fences(DOCS / "tutorial.md"):
        if file := re.match(r'python title="(.+?)"', fence.info):
            (tmp_path / file[1]).write_text(fence.content, encoding="utf-8")
        elif fence.info == "console":
            for exchange in re.split(r"^\$ ", fence.content, flags=re.M)[1:]:
                command, _, shown = exchange.partition("\n")
                ran = subprocess.run(
                    command, shell=True, cwd=tmp_path, env=keyless, capture_output=True, text=True
                )
                assert (ran.stdout, ran.stderr) == (shown, ""), command
                typed += 1
    assert typed == 10
