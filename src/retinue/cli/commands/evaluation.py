"""Seeing an eval through. Whatever can be refused is refused before a model is paid."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer
from pydantic_evals import Dataset
from pydantic_evals.evaluators.llm_as_a_judge import set_default_judge_model
from pydantic_evals.reporting import EvaluationReportAdapter

from retinue import App, DefinitionError, InvalidInput, StorageError
from retinue.cli.setup.budgets import read_budget
from retinue.cli.setup.loading import load
from retinue.cli.setup.opening import DRAIN_TIMEOUT, command
from retinue.cli.setup.readiness import require_models
from retinue.cli.ui import display, scorecard
from retinue.cli.ui.exits import Exit
from retinue.definitions.suggestions import suggest
from retinue.definitions.team_file.references import is_reference, resolve
from retinue.evals import evaluate, read_dataset, regressions
from retinue.evals.scores import Report, means, passed


@dataclass(frozen=True)
class Plan:
    file: str
    cases: str
    database: str
    model: str | None
    only: Sequence[str]
    run: str | None
    repeat: int
    concurrency: int
    budget: str | None
    timeout: float | None


@dataclass(frozen=True)
class Reporting:
    baseline: Path | None
    tolerance: float
    save: Path | None
    json: bool


async def run_eval(plan: Plan, how: Reporting) -> Exit:
    with redirect_stdout(sys.stderr):  # What the user's own code prints is no part of the report.
        dataset = _dataset(plan.cases, plan.only)
        baseline = _baseline(how.baseline, dataset) if how.baseline else None
        if how.save and not os.access(how.save if how.save.exists() else how.save.parent, os.W_OK):
            raise InvalidInput(f"Cannot write to {how.save}. Check that its folder exists.")
        report = await _run(plan, dataset)
    worse = regressions(report, baseline, tolerance=how.tolerance) if baseline else []
    written = EvaluationReportAdapter.dump_python(report, mode="json", fallback=repr)
    if how.json:
        typer.echo(json.dumps({**written, "regressions": worse}))
    else:
        scorecard.show(report, [case.name or "" for case in dataset.cases], baseline, worse)
        reading = command(plan.database, "sessions", "show", "SESSION", "--all")
        display.say(display.terminal(), f"Read a case with: {reading}", "dim")
    if how.save:
        try:
            how.save.write_text(json.dumps(written, indent=2) + "\n", "utf-8")
        except OSError as error:
            advice = f"To have the report without paying again, add --run {report.name}."
            raise StorageError(f"Cannot write to {how.save}: {error.strerror}. {advice}") from None
    failed = worse if baseline else report.failures or not all(map(passed, report.cases))
    return Exit.FAILED if failed or report.report_evaluator_failures else Exit.SUCCEEDED


async def _run(plan: Plan, dataset: Dataset[Any, Any, Any]) -> Report:
    budget = {} if plan.budget is None else {"budget": read_budget(plan.budget)}
    loaded = await load(plan.file, plan.database, plan.model)
    await require_models(loaded)
    if loaded.model:  # Otherwise a judge that names no model sends the answers to OpenAI.
        set_default_judge_model(loaded.model)
    async with App(
        plan.database,
        model=loaded.model,
        on_restart="continue",
        drain_timeout=DRAIN_TIMEOUT,
        model_limits=loaded.model_limits,
    ) as app:
        return await evaluate(
            app,
            loaded.root,
            dataset,
            run=plan.run,
            concurrency=plan.concurrency,
            repeat=plan.repeat,
            timeout=plan.timeout,
            progress=sys.stderr.isatty(),
            session_options={**loaded.session_options, **budget},
        )


def _dataset(cases: str, only: Sequence[str]) -> Dataset[Any, Any, Any]:
    if cases.endswith(".py"):
        raise DefinitionError(f"Say which Dataset in {cases} to use, as {cases}:NAME.")
    is_code = is_reference(cases) and not Path(cases).exists()
    dataset = resolve(cases, Path()) if is_code else read_dataset(cases)
    if not isinstance(dataset, Dataset):
        raise DefinitionError(f"{cases} is {dataset!r:.80}, not a pydantic-evals Dataset.")
    for number, case in enumerate(dataset.cases, 1):
        case.name = case.name or f"Case {number}"
    names = [case.name or "" for case in dataset.cases]
    if unknown := [name for name in only if name not in names]:
        raise InvalidInput(f"{cases} has no case {unknown[0]!r:.80}. {suggest(unknown[0], names)}")
    chosen = [case for case in dataset.cases if not only or case.name in only]
    # Under another name, so that trying one case does not finish a run of them all.
    name = f"{dataset.name}: {', '.join(only)}" if only else dataset.name
    return dataset.model_copy(update={"cases": chosen, "name": name})


def _baseline(path: Path, dataset: Dataset[Any, Any, Any]) -> Report:
    try:
        report: Report = EvaluationReportAdapter.validate_python(json.loads(path.read_bytes()))
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise InvalidInput(f"{path} is not a report. Write one with --save.") from None
    if not means(report).keys() & {case.name for case in dataset.cases}:
        raise InvalidInput(f"{path} has none of these cases, so nothing could be compared.")
    return report
