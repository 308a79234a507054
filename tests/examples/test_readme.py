"""The README's library example, exactly as it is written."""

import json
import signal
import subprocess
import sys
import threading

import pytest

from tests.docs.pages import ROOT, fences
from tests.support.provider import Call


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM], ids=lambda stop: stop.name)
def test_stopped_after_the_refund_it_goes_on_from_there(provider, tmp_path, stop):
    [example] = [fence.content for fence in fences(ROOT / "README.md") if fence.info == "python"]
    (tmp_path / "support.py").write_text(example, encoding="utf-8")
    command = [sys.executable, "support.py"]
    refunded, stopped = threading.Event(), threading.Event()

    def answer(request):
        calls = [call.name for call in request.of("call")]
        if "refund" in request.tools and not calls:
            return Call("refund", {"order": "42", "cents": 900})
        if calls == ["refund"]:
            refunded.set()
            stopped.wait()
            return request.results[0]
        if not calls:
            return Call("spawn_expert", {"expertId": "billing", "task": "Refund order 42."})
        result = json.loads(request.results[0])
        if calls == ["spawn_expert"]:
            return Call("wait_experts", {"invocationIds": [result["invocationId"]]})
        return result["completed"][0]["output"]

    provider.script(answer)
    with subprocess.Popen(command, cwd=tmp_path) as old:
        reached = refunded.wait(100)
        old.send_signal(stop)
    stopped.set()
    assert reached
    new = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert (new.stdout, new.stderr) == ("Refunded 900 cents on 42.\n", "")
    assert sum(not request.of("call") for request in provider.requests) == 2  # One each.
