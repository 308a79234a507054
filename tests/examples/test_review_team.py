from pathlib import Path

import pytest

from tests.cli.support import retinue
from tests.support.provider import MODELS, Call
from tests.workspace.servers import commit, git_backend, serve

TEAM = Path(__file__).parents[2] / "examples/review-team.yaml"
NOTE = "memory/review-notes/shop.md"


def reviewing(request):
    step = len(request.of("call"))
    if "Review the part" in request.instructions:
        looks = [Call("read_skill", {"name": "code-review"}), Call("grep", {"pattern": "eval"})]
        return " ".join(request.results) if step else looks
    if step == 0:
        return Call("spawn_expert", {"expertId": "reader", "task": "Review shop/"})
    if request.results:
        return "Waiting." if step == 1 else "One defect."
    return [
        Call("write", {"file_path": "outputs/review.md", "content": request.prompt}),
        Call("write_memory", {"path": NOTE, "content": "It calls eval."}),
    ]


@pytest.fixture
def private_repository(tmp_path, monkeypatch):
    commit(tmp_path / "shop", **{"cart.py": "total = eval(amount)\n"})
    monkeypatch.setenv("GIT_TOKEN", "open-sesame-0123")
    with serve(git_backend(tmp_path, "open-sesame-0123")) as server:
        yield f"{server.url}/shop"


def test_it_reviews_a_repository_and_the_next_review_remembers(
    provider, private_repository, tmp_path
):
    command = "run", TEAM, "Review it", "--repo", private_repository, "--model", MODELS["chat"]
    command += "--repo-token-env", "GIT_TOKEN"
    command += "--db", tmp_path / "r.db"

    provider.script(reviewing)
    result = retinue(*command, "--outputs", tmp_path / "out")
    assert (result.exit_code, result.stdout) == (0, "One defect.\n")
    report = (tmp_path / "out/review.md").read_text()
    assert "shop/cart.py:1:total = eval(amount)" in report
    assert "Input that is trusted too soon" in report

    provider.script(Call("read_memory", {"path": NOTE}), lambda request: request.results[0])
    assert "It calls eval." in retinue(*command).stdout
