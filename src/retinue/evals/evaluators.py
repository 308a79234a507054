"""Evaluators for what pydantic-evals' own cannot see."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext

from retinue.core.documents import marked_encoding
from retinue.core.run_tree import RunNode

_Context = EvaluatorContext[Any, Any, Any]


@dataclass(repr=False)
class ContainsExpected(Evaluator[Any, Any, Any]):
    """The answer holds the case's `expected_output`, in any letter case, if the case has one."""

    def evaluate(self, ctx: _Context) -> EvaluationReason | dict[str, bool]:
        if ctx.expected_output in (None, ""):
            return {}
        found = str(ctx.expected_output).casefold() in str(ctx.output).casefold()
        return verdict(found, f"The answer lacks {ctx.expected_output!r:.200}.")


@dataclass(repr=False)
class DelegatedTo(Evaluator[Any, Any, Any]):
    """In the last turn, exactly these experts were given tasks, at any depth. `[]` is nobody."""

    experts: list[str]

    def evaluate(self, ctx: _Context) -> EvaluationReason:
        given = sorted({run.expert_id for run in _below(ctx.attributes["run_tree"])})
        why = f"Tasks went to {', '.join(given) or 'nobody'}."
        return verdict(set(given) == set(self.experts), why)


@dataclass(repr=False)
class MaxCost(Evaluator[Any, Any, Any]):
    """The case cost at most this many dollars. An unknown cost fails."""

    usd: float

    def evaluate(self, ctx: _Context) -> EvaluationReason:
        if (cost := ctx.metrics.get("cost")) is None:
            return verdict(False, "The cost is unknown. Give the expert a `price`.")
        return verdict(cost <= self.usd, f"It cost ${cost:.6f}.")


@dataclass(repr=False)
class OutputFileContains(Evaluator[Any, Any, Any]):
    """There is a file at `path` under `outputs/`, and it holds `text`."""

    path: str
    text: str = ""

    def evaluate(self, ctx: _Context) -> EvaluationReason:
        if not (file := ctx.attributes["outputs"] / self.path).is_file():
            return verdict(False, f"There is no outputs/{self.path}.")
        data = file.read_bytes()
        found = self.text in data.decode(marked_encoding(data) or "utf-8", "replace")
        return verdict(found, f"outputs/{self.path} lacks {self.text!r:.200}.")


def verdict(passed: bool, otherwise: str) -> EvaluationReason:
    return EvaluationReason(passed, None if passed else otherwise)


def _below(run: RunNode) -> Iterator[RunNode]:
    for child in run.children:
        yield child
        yield from _below(child)
