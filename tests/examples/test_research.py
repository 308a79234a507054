import json
import sys
from pathlib import Path

from tests.cli.support import retinue
from tests.support.provider import MODELS, Call

TEAM = Path(__file__).parents[2] / "examples/research/team.yaml"


def spawn(expert, task):
    return Call("spawn_expert", {"expertId": expert, "task": task})


def wait(request):
    runs = [json.loads(result)["invocationId"] for result in request.results]
    return Call("wait_experts", {"invocationIds": runs})


def outputs(request):
    return " | ".join(run["output"] for run in json.loads(request.results[0])["completed"])


def answer(request):
    calls = request.of("call")
    last = calls[-1].name if calls else None
    if last == "spawn_expert":
        return wait(request)
    if last == "wait_experts":
        return outputs(request)
    if "search_notes" in request.tools:
        if last:
            return spawn("checker", json.loads(request.results[0])[0].partition(":")[0])
        return Call("search_notes", {"word": request.prompt})
    if "read_note" in request.tools:
        return request.results[0] if last else Call("read_note", {"name": request.prompt})
    return [spawn("researcher", "ENGINE"), spawn("researcher", "fog")]


def test_findings_from_the_notes_come_up_through_three_levels(provider, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    provider.script(answer)
    result = retinue("run", TEAM, "Why?", "--model", MODELS["chat"], "--db", tmp_path / "r.db")
    assert result.exit_code == 0
    assert "the cooling pump is replaced" in result.stdout
    assert "2 days of fog" in result.stdout
    assert len(provider.requests) == 3 + 2 * (4 + 2)
