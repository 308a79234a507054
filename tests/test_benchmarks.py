"""Retinue's side of the benchmarks runs, at a small size. Nothing here looks at a time."""

import os
from itertools import product

import pytest

from benchmarks import alone, compared
from benchmarks.contenders import CONTENDERS
from benchmarks.report import tables
from benchmarks.script import Script, exchanges
from benchmarks.targets import API_TURN, TARGETS, judge

SMALL = {
    "crowd": {"sessions": 3, "turns": 2},
    "fresh": {"sessions": 2},
    "long": {},
    "startup": {"times": 1},
    "openai-startup": {"times": 1},
    "openai": {"sizes": [4], "turns": 1},
    "anthropic": {"sizes": [4], "turns": 1},
    "openai-crowd": {"sessions": 3, "turns": 2},
    "anthropic-crowd": {"sessions": 3, "turns": 2},
    "function": {"sessions": 3, "turns": 2},
    "tuned": {"sessions": 3, "turns": 2},
    "growth": {"sizes": [4, 8], "turns": 1},
    "chunk": {"turns": 1},
    "commits": {"turns": 2},
    "command": {"times": 1},
    "cold": {"sizes": [1, 3], "samples": 1},
    "awaiting": {"sessions": 3, "rest": 0.001},
    "children": {"sizes": [2, 5], "samples": 1},
}


async def test_the_workloads_run_and_every_target_finds_its_figures(
    tmp_path_factory, monkeypatch, pytestconfig
):
    monkeypatch.chdir(pytestconfig.rootpath)
    before, figures = os.environ.copy(), {}
    for name, sizes in SMALL.items():
        workload = (compared.WORKLOADS | alone.WORKLOADS)[name]
        ours = await workload(CONTENDERS["retinue"], tmp_path_factory.mktemp(name), **sizes)
        figures |= {figure: dict.fromkeys(CONTENDERS, value) for figure, value in ours.items()}

    for title, size in product(("OpenAI", "Anthropic"), (400, 4000)):
        figures[API_TURN.format(title, size)] = figures[API_TURN.format(title, 4)]

    verdicts = list(judge(figures))
    assert len(verdicts) == len(TARGETS)
    assert "| A turn there at 4 messages | 1 | at most 0.7 | NO |" in tables(figures, verdicts)
    assert (
        figures["Database after 300 turns, MB"]["retinue"] <= 0.99
    )  # Random ids move it a page or two.
    assert os.environ == before


def test_the_script_notices_a_history_that_is_not_whole():
    history = [text for turn in exchanges("a", 3) for text in turn][:-1]
    script = Script()
    with pytest.raises(AssertionError, match="saw 7 messages"):
        script.read(history[4:], str)
    script.read([*history[:2], "clipped", *history[3:]], str)
    with pytest.raises(AssertionError, match="another history"):
        script.verify()
