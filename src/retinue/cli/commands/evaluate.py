"""`retinue eval`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from retinue.cli.setup import options
from retinue.cli.ui.exits import Exit, complain, execute
from retinue.core.errors import needs_extra


def evaluate(
    file: options.File,
    cases: Annotated[
        str,
        typer.Argument(
            metavar="CASES",
            help="A .yaml, .json, .jsonl or .csv file, or a Dataset as module:attribute.",
        ),
    ],
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="REPORT", help="Fail only on what is worse than in this report."),
    ] = None,
    tolerance: Annotated[
        float,
        typer.Option(metavar="X", min=0, help="How far a score or a pass rate may fall from it."),
    ] = 0,
    save: Annotated[
        Path | None,
        typer.Option(metavar="REPORT", dir_okay=False, help="Write the report here, as JSON."),
    ] = None,
    run: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Begin this run, or take it up again."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option("--case", metavar="NAME", help="Run only this case. Repeatable."),
    ] = None,
    repeat: Annotated[int, typer.Option(metavar="N", min=1, help="Sessions for each case.")] = 1,
    concurrency: Annotated[int, typer.Option(metavar="N", min=1, help="Cases at once.")] = 4,
    budget: Annotated[
        str | None,
        typer.Option(metavar="AMOUNT", help="Cap each case: 0.50 (dollars), or 200k-tokens."),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, help="Fail a case if a turn takes longer."),
    ] = None,
    json: options.Json = False,
    model: options.Model = None,
    db: options.Database = options.DEFAULT_DATABASE,
) -> None:
    """Score an expert or a team on a dataset.

    If it is stopped, the same command goes on without paying for finished work again. Exits with
    1 if a case fails or, given a baseline, if one has become worse, and with 2 on misuse.
    """
    if find_spec("pydantic_evals") is None:
        complain(needs_extra("`retinue eval`", "evals"))
        raise typer.Exit(Exit.MISUSE)
    from retinue.cli.commands.evaluation import Plan, Reporting, run_eval

    plan = Plan(file, cases, db, model, only or (), run, repeat, concurrency, budget, timeout)
    try:
        execute(run_eval(plan, Reporting(baseline, tolerance, save, json)))
    except KeyboardInterrupt:
        typer.echo("Stopped. The same command goes on from here.", err=True)
        raise typer.Exit(Exit.INTERRUPTED) from None
