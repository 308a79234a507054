"""The tutorial, followed as a reader would: save each file, and type each command."""

import re
import subprocess

from tests.docs.pages import DOCS, fences


def follow_tutorial(folder, variables):
    """Checks that each command prints what the page shows, with the `python` that is on `PATH`."""
    keyless = {name: value for name, value in variables.items() if "API_KEY" not in name}
    typed = 0
    for fence in fences(DOCS / "tutorial.md"):
        if file := re.match(r'python title="(.+?)"', fence.info):
            (folder / file[1]).write_text(fence.content, encoding="utf-8")
        elif fence.info == "console":
            for exchange in re.split(r"^\$ ", fence.content, flags=re.M)[1:]:
                command, _, shown = exchange.partition("\n")
                ran = subprocess.run(
                    command, shell=True, cwd=folder, env=keyless, capture_output=True, text=True
                )
                assert (ran.stdout, ran.stderr) == (shown, ""), f"{command}\n{ran}"
                typed += 1
    assert typed == 10
