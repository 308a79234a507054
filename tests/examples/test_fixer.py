import os
import subprocess
import sys

import pytest

from tests.docs.pages import ROOT
from tests.support.programs import require_in_sandbox
from tests.support.provider import MODELS, Call

FIX = {"old_string": "cents - percent_off", "new_string": "cents * (100 - percent_off) // 100"}
CURL = "curl -s --retry 30 --retry-connrefused --retry-delay 1"


@pytest.mark.needs("bwrap", "git")
def test_it_fixes_the_test_tries_the_server_and_leaves_a_patch(provider, tmp_path):
    require_in_sandbox("python3", "git", "curl")

    def run():
        env = os.environ | {"RETINUE_MODEL": MODELS["anthropic"]}
        command = [sys.executable, ROOT / "examples/fixer/fix.py"]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    provider.script(
        Call("bash", {"command": "cd shop; python3 -m unittest"}),
        Call("edit", {"file_path": "shop/app.py", **FIX}),
        Call("bash", {"command": "python3 app.py 2>/dev/null &"}),
        Call("bash", {"command": f"{CURL} 'localhost:8000/total?cents=2000&off=10'"}),
        Call("bash", {"command": "git diff > ../outputs/fix.patch"}),
        "It took the percentage for cents.",
    )
    assert run().stdout == "It took the percentage for cents.\nfix.patch\n"
    assert "975 != 750" in provider.requests[1].results[0]
    assert provider.requests[4].results == ['{"cents": 1800}']
    assert f"+    return {FIX['new_string']}" in (tmp_path / "fix.patch").read_text()

    provider.script("It is fixed.")
    assert "It is not fixed" in run().stderr
