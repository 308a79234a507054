"""The README's library example, exactly as it is written."""

import subprocess
import sys
import threading

from tests.docs.test_examples import ROOT, blocks


def test_it_survives_being_killed_in_mid_turn(provider, tmp_path):
    [example] = blocks(ROOT / "README.md")
    (tmp_path / "support.py").write_text(example, encoding="utf-8")
    command = [sys.executable, "support.py"]
    asked, killed = threading.Event(), threading.Event()

    def answer(request):
        asked.set()
        killed.wait()
        return "Sorry about order 42."

    provider.script(answer)
    with subprocess.Popen(command, cwd=tmp_path) as first:
        reached = asked.wait(100)
        first.kill()
    killed.set()
    assert reached
    second = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert (second.stdout, second.stderr) == ("Sorry about order 42.\n", "")
