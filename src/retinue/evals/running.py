"""Running a dataset. A run is only its sessions, whose metadata says which run they belong to."""

import logging
import secrets
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import ValidationError
from pydantic_evals import Case, CaseLifecycle, Dataset
from pydantic_evals.evaluators import EvaluatorContext
from pydantic_evals.reporting import EvaluationReport, ReportCase, ReportCaseFailure

from retinue.app.app import App
from retinue.app.edge import wiring_of
from retinue.app.session import Session
from retinue.core.acceptance import accept_name
from retinue.core.errors import DefinitionError, InvalidInput
from retinue.definitions.expert import Expert
from retinue.definitions.team import Team
from retinue.evals import evidence
from retinue.evals.dataset import first_mistake
from retinue.evals.expected import checking, like
from retinue.evals.identity import digest, team_digest
from retinue.evals.inputs import Inputs
from retinue.evals.turns import take_turns
from retinue.evals.verdicts import Kept

_log = logging.getLogger("retinue")
_trial: ContextVar["_Trial"] = ContextVar("trial")  # A task is given only its case's inputs.


async def evaluate(
    app: App,
    expert: Expert[Any] | Team[Any],
    dataset: Dataset[Any, Any, Any],
    *,
    run: str | None = None,
    concurrency: int = 4,
    repeat: int = 1,
    timeout: float | None = None,
    progress: bool = False,
    session_options: Mapping[str, Any] | None = None,
) -> EvaluationReport[Any, Any, Any]:
    """Run each case in a session of its own, and score it.

    If the last run of this dataset on this expert did not finish, it goes on: no stored reply or
    verdict is paid for again. The report's `experiment_metadata` has the name of the `run` and, in
    `sessions`, each case's `id` and metrics.

    Args:
        run: The name of a run to begin or to take up again, even one that has finished.
        repeat: How many sessions each case gets.
        timeout: The seconds that a turn may take before its case fails.
        progress: Whether to show a progress bar.
        session_options: Arguments to `create_session`, such as a `budget` for each case.
    """
    cases = [_prepared(case, number, dataset) for number, case in enumerate(dataset.cases, 1)]
    if not cases or min(concurrency, repeat) < 1:
        raise InvalidInput("An eval needs a case, and a concurrency and a repeat of 1 or more.")
    options = dict(session_options or {})
    wiring = wiring_of(app)
    await (await wiring.loader.load(expert)).check_budget(options.get("budget"))
    setup = digest(dataset.name, team_digest(expert, wiring.options.model), options.get("budget"))
    name = await _run_name(app, run, setup)
    marks = {"eval": dataset.name, "eval_run": name, "eval_setup": setup}
    this = _Run(app, expert, marks, options, timeout)
    prepared = Dataset(name=dataset.name, cases=cases, report_evaluators=dataset.report_evaluators)
    report = await prepared.evaluate(
        _answer,
        name=name,
        task_name="cases",
        max_concurrency=concurrency,
        repeat=repeat,
        progress=progress,
        lifecycle=partial(_Trial, run=this),
        metadata={"run": name, "sessions": this.sessions},
    )
    for latest in await app.list_sessions(metadata={"eval_setup": setup}, limit=1):
        if latest.metadata["eval_run"] == name:
            await (await app.get_session(latest.id)).update(metadata={"eval_finished": True})
    return report


def _prepared(
    case: Case[Any, Any, Any], number: int, of: Dataset[Any, Any, Any]
) -> Case[Any, Any, Any]:
    name = case.name or f"Case {number}"
    try:
        Inputs.model_validate(case.inputs)
    except ValidationError as invalid:
        raise DefinitionError(f"{name}: {first_mistake(invalid, 'inputs')[1]}") from None
    seen: Counter[str] = Counter()
    evaluators = []
    for evaluator in checking(case.expected_output, [*case.evaluators, *of.evaluators]):
        seen[spec := digest(evaluator.as_spec())] += 1
        evaluators.append(Kept(evaluator, seen[spec]))
    return Case(
        name=name,
        inputs=case.inputs,
        metadata=case.metadata,
        expected_output=case.expected_output,
        evaluators=tuple(evaluators),
    )


async def _run_name(app: App, given: str | None, setup: str) -> str:
    """The newest session of a setup says whether its last run finished."""
    wanted = {"eval_run": accept_name(given, "run's name")} if given is not None else None
    for latest in await app.list_sessions(metadata=wanted or {"eval_setup": setup}, limit=1):
        name: str = latest.metadata["eval_run"]
        if latest.metadata["eval_setup"] != setup:
            _log.warning("Run %s had another dataset, expert or model. Its answers stand.", name)
        elif given is None and not latest.metadata.get("eval_finished"):
            _log.warning("Run %s did not finish, so it goes on. Name another to start anew.", name)
            return name
    return given or f"eval_{secrets.token_hex(4)}"


@dataclass
class _Run:
    app: App
    expert: Expert[Any] | Team[Any]
    marks: dict[str, str]
    options: dict[str, Any]
    timeout: float | None
    begun: Counter[str | None] = field(default_factory=Counter)
    sessions: dict[str, dict[str, Any]] = field(default_factory=dict)

    async def open(self, case: Case[Any, Any, Any]) -> Session[Any]:
        """A case whose inputs have changed gets a new session."""
        self.begun[case.name] += 1
        which = self.marks["eval_run"], self.expert.id, case.name, self.begun[case.name]
        metadata = {**self.options.get("metadata", {}), **self.marks, "eval_case": case.name}
        options = {**self.options, "metadata": metadata}
        return await self.app.open_session(
            self.expert, f"eval:{digest(*which, case.inputs)}", **options
        )


async def _answer(inputs: object) -> Any:
    trial = _trial.get()
    assert trial.session is not None
    return await take_turns(trial.session, Inputs.model_validate(inputs), trial.run.timeout)


class _Trial(CaseLifecycle[Any, Any, Any]):
    """One case in one session."""

    def __init__(self, case: Case[Any, Any, Any], run: _Run) -> None:
        super().__init__(case)
        self.run = run
        self.session: Session[Any] | None = None
        self._cleanup = ExitStack()

    async def setup(self) -> None:
        self.session = await self.run.open(self.case)
        _trial.set(self)

    async def prepare_context(
        self, ctx: EvaluatorContext[Any, Any, Any]
    ) -> EvaluatorContext[Any, Any, Any]:
        session = self.session
        assert session is not None
        facts, usage = await session.list_events(), await session.get_usage()
        calls = evidence.calls_in(facts)
        outputs = Path(self._cleanup.enter_context(TemporaryDirectory(prefix="retinue-eval-")))
        await session.save_outputs(outputs)
        tree = await (await session.list_turns())[-1].get_run_tree()
        return replace(
            ctx,
            expected_output=like(ctx.expected_output, ctx.output),
            duration=evidence.duration_of(facts),
            metrics=evidence.metrics_of(usage),
            attributes={"session": session, "calls": calls, "run_tree": tree, "outputs": outputs},
            _span_tree=evidence.spans_of(calls),
        )

    async def teardown(
        self, result: ReportCase[Any, Any, Any] | ReportCaseFailure[Any, Any, Any] | None
    ) -> None:
        self._cleanup.close()
        if result is None or self.session is None:
            return
        metrics = evidence.metrics_of(await self.session.get_usage())
        self.run.sessions[result.name] = {"id": self.session.id, **metrics}
        if isinstance(result, ReportCase):
            result.attributes = {"session_id": self.session.id}
