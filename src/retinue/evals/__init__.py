"""Score an expert or a team on a dataset, with pydantic-evals. It needs the `evals` extra."""

from retinue.evals.dataset import read_dataset
from retinue.evals.evaluators import ContainsExpected, DelegatedTo, MaxCost, OutputFileContains
from retinue.evals.evidence import Call
from retinue.evals.running import evaluate
from retinue.evals.scores import regressions

__all__ = [
    "Call",
    "ContainsExpected",
    "DelegatedTo",
    "MaxCost",
    "OutputFileContains",
    "evaluate",
    "read_dataset",
    "regressions",
]
