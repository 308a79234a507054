"""Retinue's side of the benchmarks runs, at a small size. Nothing here looks at a time."""

import os

import pytest

from benchmarks import alone, compared
from benchmarks.contenders import CONTENDERS
from benchmarks.report import tables
from benchmarks.script import Script, exchanges
from benchmarks.targets import TARGETS, judge

# `anthropic` is `openai` with another SDK, which would take seconds to import.
SMALL = {
    "crowd": {"sessions": 3, "turns": 2},
    "fresh": {"sessions": 2},
    "long": {},
    "startup": {"times": 1},
    "openai": {"sizes": [8], "turns": 1},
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

    verdicts = list(judge(figures))
    assert len(verdicts) == len(TARGETS)
    assert "| Turns a second, against the best durable peer | 1 | at least 5 | NO |" in tables(
        figures, verdicts
    )
    assert figures["Database after 300 turns, MB"]["retinue"] <= 1
    assert os.environ == before


def test_the_script_notices_a_history_that_is_not_whole():
    history = [text for turn in exchanges("a", 3) for text in turn][:-1]
    script = Script()
    with pytest.raises(AssertionError, match="saw 7 messages"):
        script.read(history[4:], str)
    script.read([*history[:2], "clipped", *history[3:]], str)
    with pytest.raises(AssertionError, match="another history"):
        script.verify()
