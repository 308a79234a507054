"""How an eval's report looks in a terminal."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from pydantic_evals.reporting import ReportCase, ReportCaseFailure, ScalarResult
from rich.text import Text

from retinue.cli.ui import display
from retinue.cli.ui.text import one_line
from retinue.core.usage import Usage
from retinue.evals.scores import Report, means, passed

_Result = ReportCase[Any, Any, Any] | ReportCaseFailure[Any, Any, Any]
_HEADS = ("CASE", "RESULT", "CHECKS", "SCORES", "TOKENS", "COST", "SECONDS", "SESSION")


def show(
    report: Report, names: Sequence[str], baseline: Report | None, worse: Sequence[str]
) -> None:
    """`names` are those of the cases, in the dataset's order."""
    console, sessions = display.terminal(), (report.experiment_metadata or {})["sessions"]
    order = {name: place for place, name in enumerate(names)}
    results: list[_Result] = [*report.cases, *report.failures]
    results.sort(key=lambda each: order[each.source_case_name or each.name])
    rows = [_row(each, sessions.get(each.name, {})) for each in results]
    used = [n for n in range(len(_HEADS)) if any(row[n] for row in rows)]
    display.print_table([_HEADS[n] for n in used], ([row[n] for n in used] for row in rows))
    for each in results:
        if reasons := list(_reasons(each)):
            display.say(console, f"\n{one_line(each.name)}", "bold")
            display.say(console, "\n".join(f"  {one_line(line, 600)}" for line in reasons))
    console.print()
    for line in _analyses(report):
        display.say(console, one_line(line, 600))
    spent = display.spent(sum(map(_usage, sessions.values()), Usage()))
    display.say(console, f"{_tally(report)} · {spent} · run {report.name}", "bold")
    if baseline:
        verdict = display.count(len(worse), "regression") if worse else "No regression"
        new = len(means(report).keys() - means(baseline).keys())
        unseen = f" It lacks {display.count(new, 'case')}." if new else ""
        line = f"{verdict} from the baseline, where {_tally(baseline)}.{unseen}"
        display.say(console, line, "red" if worse else "green")
        for line in worse:
            display.say(console, f"  {one_line(line, 600)}")


def _tally(report: Report) -> str:
    return f"{sum(map(passed, report.cases))} of {len(report.cases) + len(report.failures)} passed"


def _row(result: _Result, session: dict[str, Any]) -> list[str | Text]:
    usage, id = _usage(session), session.get("id", "")
    spent = [f"{usage.total_tokens:,}", "" if usage.cost is None else display.cost(usage)]
    if isinstance(result, ReportCaseFailure):
        return [result.name, Text("error", "red"), "", "", *spent, "", id]
    checks = [each.value for each in result.assertions.values()]
    checks += [False] * len(result.evaluator_failures)
    scores = [f"{name}={each.value:.3g}" for name, each in result.scores.items()]
    scores += [f"{name}={each.value}" for name, each in result.labels.items()]
    verdict = Text("passed", "green") if passed(result) else Text("failed", "red")
    scored = f"{sum(checks)}/{len(checks)}", " ".join(scores)
    return [result.name, verdict, *scored, *spent, f"{result.task_duration:.1f}", id]


def _usage(session: dict[str, Any]) -> Usage:
    counts = {key: session.get(key, 0) for key in ("requests", "input_tokens", "output_tokens")}
    return Usage(**counts, cost=Decimal(str(session["cost"])) if "cost" in session else None)


def _reasons(result: _Result) -> Iterator[str]:
    if isinstance(result, ReportCaseFailure):
        yield result.error_message.removeprefix("CaseFailed: ")
    elif not passed(result):
        for name, each in result.assertions.items():
            if not each.value:
                yield f"{name}: {each.reason or 'failed'}"
        for failure in result.evaluator_failures:
            yield f"{failure.name} raised {failure.error_message}"
        if result.expected_output is not None:
            yield f"expected: {result.expected_output!r}"
        yield f"answer: {result.output!r}"


def _analyses(report: Report) -> Iterator[str]:
    for each in report.analyses:
        value = f"{each.value:.3g}" if isinstance(each, ScalarResult) else "see --json"
        yield f"{each.title}: {value}"
    for failure in report.report_evaluator_failures:
        yield f"{failure.name} raised {failure.error_message}"
