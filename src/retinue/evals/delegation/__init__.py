"""Thirty model-labelled tasks that show whether a model uses the six delegation tools well.

`team` is a shop's. Its coordinator is the model under test, and its members are scripts.
"""

from pathlib import Path

from retinue.evals.dataset import read_dataset
from retinue.evals.delegation.checks import CHECKS
from retinue.evals.delegation.shop import team

__all__ = ["dataset", "team"]

dataset = read_dataset(Path(__file__).with_name("cases.yaml"))
dataset.evaluators.extend(CHECKS)
