import os
import subprocess
import sys

import pytest

from tests.outcomes.support import grade
from tests.support.provider import Call
from tests.support.server import ROOT

NOTES = {"file_path": "/mnt/session/outputs/notes.md"}


@pytest.mark.sqlite
def test_the_example_revises_its_file_until_the_grader_is_satisfied(server, key):
    def by_the_file(request):
        if "--since" in request.results[0]:
            return grade("satisfied", "All met.")
        return grade("needs_revision", "No command.")

    script = []
    for content in "Exports stream.", "Exports stream. Use --since 0.":
        script += [Call("write", NOTES | {"content": content}), "Done."]
        script += [Call("read", NOTES), by_the_file]
    server.provider.script(*script)
    env = os.environ | {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": key}
    command = [sys.executable, ROOT / "examples/managed_agents/rubric.py"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "Draft 1: needs_revision. No command.",
        "Draft 2: satisfied. All met.",
        "",
        "notes.md:",
        "Exports stream. Use --since 0.",
    ]
