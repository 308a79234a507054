"""Retinue beside its peers: `uv run --group bench python -m benchmarks`.

It prints its figures as Markdown, and exits with 1 if Retinue misses a target.
"""

import json
import os
import platform
import sqlite3
import subprocess
import sys
from argparse import ArgumentParser
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks import alone, compared
from benchmarks.contenders import CONTENDERS
from benchmarks.report import tables
from benchmarks.targets import Figures, judge

WORKLOADS = [*compared.WORKLOADS, *alone.WORKLOADS]
PAGE = Path("docs/explanation/performance.md")
MARK = "<!-- Written by the benchmark. -->"


def measure(workloads: list[str], contenders: list[str], rounds: int) -> Figures:
    """Each in a new process. Contenders take turns, so that a change in load hits them all."""
    samples = defaultdict(lambda: defaultdict(list))
    for workload, round, contender in product(workloads, range(rounds), contenders):
        if workload in compared.WORKLOADS or contender == "retinue":
            print(f"{workload}, round {round + 1}: {contender}", file=sys.stderr)
            command = [sys.executable, "-m", "benchmarks.measure", workload, contender]
            for name, value in json.loads(subprocess.check_output(command)).items():
                samples[name][contender].append(value)
    return {name: {id: median(each) for id, each in row.items()} for name, row in samples.items()}


def publish(figures: Figures, report: str) -> None:
    from benchmarks.chart import draw

    draw(figures, PAGE.with_suffix(".svg"))
    before, _, after = PAGE.read_text(encoding="utf-8").split(MARK)
    PAGE.write_text(f"{before}{MARK}\n\n{report}\n\n{MARK}{after}", encoding="utf-8")


def main() -> bool:
    parser = ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--rounds", type=int, default=3, help="a figure is their median")
    parser.add_argument("--publish", action="store_true", help=f"rewrite the figures in {PAGE}")
    given = parser.parse_args()
    if given.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if given.publish and {*given.workloads, *given.contenders} != {*WORKLOADS, *CONTENDERS}:
        parser.error("--publish needs every workload and every contender")

    conditions = (
        f"{platform.system()} on {os.cpu_count()} {platform.machine()} cores with a load of "
        f"{os.getloadavg()[0]:.1f}, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}. Rounds: {given.rounds}."
    )
    figures = measure(given.workloads, given.contenders, given.rounds)
    verdicts = list(judge(figures))
    print(report := f"{conditions}\n\n{tables(figures, verdicts)}")
    if given.publish:
        publish(figures, report)
    return all(target.is_met_by(value) for target, value in verdicts)


if __name__ == "__main__":
    sys.exit(not main())
