from pathlib import Path

from tests.cli.support import commit, retinue
from tests.support.provider import MODELS, Call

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


def test_it_reviews_a_repository_and_the_next_review_remembers(provider, tmp_path):
    commit(tmp_path / "shop", **{"cart.py": "total = eval(amount)\n"})
    command = "run", TEAM, "Review it", "--repo", tmp_path / "shop", "--model", MODELS["chat"]
    command += "--db", tmp_path / "r.db"

    provider.script(reviewing)
    result = retinue(*command, "--outputs", tmp_path / "out")
    assert (result.exit_code, result.stdout) == (0, "One defect.\n")
    report = (tmp_path / "out/review.md").read_text()
    assert "shop/cart.py:1:total = eval(amount)" in report
    assert "Input that is trusted too soon" in report

    provider.script(Call("read_memory", {"path": NOTE}), lambda request: request.results[0])
    assert "It calls eval." in retinue(*command).stdout
