"""What passed, and what has become worse."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from pydantic_evals.reporting import EvaluationReport, ReportCase

Report = EvaluationReport[Any, Any, Any]

_ROUNDING = 1e-9


def passed(case: ReportCase[Any, Any, Any]) -> bool:
    return not case.evaluator_failures and all(each.value for each in case.assertions.values())


def regressions(report: Report, baseline: Report, *, tolerance: float = 0) -> list[str]:
    """A line for each way in which a case that is in both reports has become worse.

    That is a fall of more than `tolerance` in a score, or in how often, from 0 to 1, the case
    passes, is scored without an error, or passes one assertion. Repeats of a case are averaged.
    """
    before, lines = means(baseline), []
    for case, measures in means(report).items():
        for measure, now in measures.items():
            was = before.get(case, {}).get(measure)
            if was is not None and was - now > tolerance + _ROUNDING:
                lines.append(f"{case}: {measure[1]} fell from {was:.3g} to {now:.3g}")
    return lines


def means(report: Report) -> dict[str, dict[tuple[str, str], float]]:
    """By case, and then by kind and name."""
    values = defaultdict[str, defaultdict[tuple[str, str], list[float]]](lambda: defaultdict(list))
    for case in report.cases:
        measures = values[case.source_case_name or case.name]
        measures["case", "passed"].append(passed(case))
        measures["case", "scored"].append(not case.evaluator_failures)
        for name, result in (case.assertions | case.scores).items():
            measures["evaluator", name].append(result.value)
    for failure in report.failures:
        for name in "passed", "scored":
            values[failure.source_case_name or failure.name]["case", name].append(False)
    return {case: {key: fmean(all) for key, all in found.items()} for case, found in values.items()}
